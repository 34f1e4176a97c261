"""The demo, and every `sh` and `python` block of the docs, which run in the store that the demo makes."""

import json
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from affstore_cli.main import main
from click.testing import CliRunner

from affstore import Store

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page):
    return re.findall(r"^```(sh|python|toml)\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


def run(line):
    program, *words = shlex.split(line, comments=True)
    assert program == "affstore", line
    result = CliRunner().invoke(main, words, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    return folder, run(f"affstore --store {shlex.quote(str(folder))} demo")


@pytest.fixture
def in_demo(demo, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(demo[0], tmp_path / "demo"))
    yield
    if mlflow := sys.modules.get("mlflow"):  # a snippet sets it, as a user's program may
        mlflow.set_tracking_uri(None)


def test_the_demo_says_what_it_is_and_is_far_from_perfect(demo):
    folder, result = demo
    assert "synthetic" in result.stdout
    assert "affstore ui" in result.stderr
    assert Store(folder).ls()["dataset"].to_list() == ["demo-audio", "demo-pain"]
    scores = Store(folder).sql("select system, avg(ua) from results group by all").rows()
    assert 0.52 < dict(scores)["one-stage"] < dict(scores)["b"] < 0.8


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page) and page.stem != "tutorial"], ids=lambda page: page.stem
)
def test_examples_run(in_demo, page):
    names = {}
    for language, text in blocks(page):
        if language == "python":
            exec(text, names)
        elif language == "toml":
            Path("example.toml").write_text(text)
            run("affstore train --config example.toml")
        else:
            for command in re.split(r"\n(?=affstore )", text.replace("\\\n", " ").strip()):
                run(command)


@pytest.mark.skipif(sys.platform == "win32", reason="needs sh")
def test_the_tutorial_runs_in_a_shell(tmp_path):
    script = "".join(text for _, text in blocks(ROOT / "docs/tutorial.md"))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    script += "sh refresh.sh > again.json"
    subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=os.environ | {"PATH": path}, check=True)
    assert_the_tutorial_was_followed(tmp_path)


def test_the_tutorials_commands_run_without_a_shell(tmp_path, program, monkeypatch):
    script = "".join(text for _, text in blocks(ROOT / "docs/tutorial.md"))
    make, ingest, train, again, retrain, predict = [
        re.search(r"python - <<'END'\n(.*?)^END", script, re.S | re.M)[1],
        *re.findall(r"^affstore (.*?)(?: >.*)?$", script, re.M),
    ]

    def affstore(line):
        return subprocess.check_output([*program("affstore"), *shlex.split(line)])

    monkeypatch.chdir(tmp_path)
    for name in ("raw", "later"):
        Path(name).mkdir()
    exec(make, {})
    affstore(ingest)
    affstore(train)
    monkeypatch.setenv("AFFSTORE_STORE", str(Path("lab").rename(tmp_path / "shared-lab")))
    for path in list(Path("later").iterdir()):
        path.rename(Path("raw", path.name))
    for name in ("refresh.json", "again.json"):
        affstore(again)
        Path(name).write_bytes(affstore(retrain))
    Path("visitor-segments.csv").write_bytes(affstore(predict))
    assert_the_tutorial_was_followed(tmp_path)


def assert_the_tutorial_was_followed(tmp_path):
    (refreshed,) = json.loads((tmp_path / "refresh.json").read_text())
    assert (refreshed["added"], refreshed["version"]) == (["S01_1", "S01_2", "S01_3"], 2)
    assert json.loads((tmp_path / "again.json").read_text())[0]["status"] == "unchanged"
    assert "UA on devel" in refreshed["reason"]
    assert (tmp_path / "visitor-segments.csv").read_text().splitlines()[1].startswith("visitor,")
    assert not (tmp_path / "lab").exists()


def test_the_command_reference_is_current():
    current = runpy.run_path(str(ROOT / "docs/write_commands.py"))["page"]()
    assert (ROOT / "docs/commands.md").read_text(encoding="utf-8") == current, "run docs/write_commands.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
