import csv
import io
import json
import os
import signal
import subprocess
import sys

import polars as pl
import pytest
from affstore_cli.main import main
from click.testing import CliRunner


@pytest.mark.parametrize("name", main.commands)
def test_every_command_has_an_example(name):
    assert f"affstore {name}" in CliRunner().invoke(main, [name, "--help"]).output.partition("Example")[2]


@pytest.mark.parametrize(
    ("words", "unneeded"),
    [
        (["--help"], {"numpy", "polars"}),
        (["ls"], {"duckdb", "mlflow"}),
        (["stats", "d"], {"mlflow", "numba", "sklearn"}),
    ],
)
def test_heavy_libraries_load_only_where_they_are_used(lab, words, unneeded):
    script = "import sys; from affstore_cli.main import main\n"
    script += f"main({words}, standalone_mode=False); print(*sys.modules)"
    loaded = subprocess.check_output(
        [sys.executable, "-c", script], env=os.environ | {"AFFSTORE_STORE": str(lab.path)}, text=True
    )
    assert "click" in loaded.split()
    assert not unneeded & set(loaded.split())


def test_the_store_is_the_option_else_the_variable_else_the_current_folder(lab, tmp_path, monkeypatch):
    def finds(*words):
        return CliRunner().invoke(main, [*words, "ls", "d"]).exit_code == 0

    monkeypatch.chdir(lab.path)
    assert finds()
    monkeypatch.setenv("AFFSTORE_STORE", str(tmp_path / "elsewhere"))
    assert not finds()
    assert finds("--store", ".")


def test_json_is_strict_and_csv_is_safe_in_a_spreadsheet(lab, cli, tmp_path):
    (query := tmp_path / "q.sql").write_text(
        """select 'nan'::double as x, sum(2) as n, [1.5, 2]::double[] as v, '=1+1' as "@t",
        -3 as m, '001' as id, 'a\x1b[2J' as e""",
        encoding="utf-8-sig",
    )
    assert cli("sql", "-f", query, "--json").rows == [
        {"x": None, "n": 2, "v": [1.5, 2], "@t": "=1+1", "m": -3, "id": "001", "e": "a\x1b[2J"}
    ]
    (row,) = csv.DictReader(io.StringIO(cli("sql", "-f", query, "--csv").stdout))
    assert (row["'@t"], row["m"], row["id"], json.loads(row["v"])) == ("'=1+1", "-3", "001", [1.5, 2])
    assert r"a\x1b[2J" in cli("sql", "-f", query).stdout
    assert cli("sql", "from results", "--json").rows == []
    assert cli("sql", "select dataset from results", "--csv").stdout == "dataset\n"


def test_tables_show_levels_by_name_and_whole_run_ids(lab, cli, table):
    lab.ingest(
        table.with_columns(
            mood=pl.when(pl.col("arousal") > 0).then(pl.lit("tense")).otherwise(pl.lit("calm"))
        ),
        "e",
        label="mood",
    )
    assert "tense" in cli("stats", "e").stdout
    assert len(cli("stats", "e", "--csv").stdout.splitlines()) == 2
    shown = cli("train", "e", "--system", "a").stdout
    assert lab.sql("select run_id from results").item() in shown


def test_a_closed_pipe_ends_quietly(lab, spawn):
    process = spawn("sql", "from labels, range(20)", "--csv")
    assert process.stdout.readline().startswith("dataset,")
    process.stdout.close()
    assert process.stderr.read() == ""


@pytest.mark.parametrize("code_page", ["cp1252", "cp932", "ascii"])
def test_redirected_output_is_utf8_whatever_the_code_page(store, table, spawn, code_page):
    store.ingest(table.head(80), "痛み é", label="arousal")

    def printed(*words):
        environment = os.environ | {"PYTHONIOENCODING": code_page}
        return [part.decode() for part in spawn(*words, env=environment, encoding=None).communicate()]

    query = "select distinct dataset, e'a\\nb' as lines from labels"
    assert printed("sql", query, "--csv") == ['dataset,lines\n痛み é,"a\nb"\n', ""]
    assert printed("sql", query, "--json") == ['[{"dataset": "痛み é", "lines": "a\\nb"}]\n', ""]
    assert "痛み é" in printed("ls")[0]
    assert "痛み é" in printed("stats", "other")[1]


def test_a_pattern_is_not_expanded_to_the_files_that_fit_it(store, table, spawn, tmp_path):
    for (name,), rows in table.head(160).group_by("sequence"):
        rows.write_csv(tmp_path / f"{name}.csv")
    words = ("ingest", ".", "--dataset", "d", "--label", "arousal", "--feature-files", "*.csv")
    process = spawn(*words, cwd=tmp_path)
    message = process.communicate()[1]
    assert process.returncode == 0, message
    assert len(store.ls("d")) == 2


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send SIGINT to one process")
def test_ctrl_c_ends_cleanly(lab, spawn):
    process = spawn("train", "d", "--system", "auto", "--cv", "subject")
    while "Fitting" not in (line := process.stderr.readline()):
        assert line
    process.send_signal(signal.SIGINT)
    assert process.communicate()[1].strip() == "Aborted!"
    assert process.returncode == 1
    assert lab.sql("from results").is_empty()
    assert [path.name for path in (lab.path / "warehouse/.work").iterdir()] == ["commit.lock"]
