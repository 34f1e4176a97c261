import re
import shutil
import subprocess
from base64 import b64decode
from html import unescape
from pathlib import Path
from xml.etree import ElementTree

import polars as pl
import pytest

from affstore import AffstoreError, Store, make_dataset

NAMES = ["<script>", "$x$", "a/b", "=1+1", "50%_\\", "боль", "痛み", "`q`"]
MOOD, DATASET = "<script>$x$ `50%_\\`", "<b>д/=1"


class Report:
    """A written report, with its tables as CSV."""

    def __init__(self, store, dataset, folder, **options):
        self.folder = folder / "r"
        shutil.rmtree(self.folder, ignore_errors=True)
        page = store.report(dataset, output=folder / "r.html", **{"tables": "csv"} | options)
        self.html = page.read_text("utf-8")
        self.tables = set(re.findall('id="table-(.*?)"', self.html))
        self.figures = dict(re.findall('id="figure-(.*?)".*?base64,(.*?)"', self.html))
        self.settings = re.findall("<h2.*?>Setting (.*?)<", self.html)

    def __getitem__(self, name):
        return pl.read_csv(self.folder / f"{name}.csv")

    def words(self, figure):
        return {text.strip() for text in ElementTree.fromstring(b64decode(self.figures[figure])).itertext()}


@pytest.fixture
def report(store, tmp_path):
    return lambda dataset="d", **options: Report(store, dataset, tmp_path, **options)


@pytest.fixture(scope="module")
def study(tmp_path_factory, _lab_template):
    """Odd names throughout, five levels with unlabelled stretches, and a dimension of two."""
    folder = tmp_path_factory.mktemp("study")
    store = Store(shutil.copytree(_lab_template, folder / "store"))
    table = make_dataset(sequences=1, units=60, features=4, mean_run=8)
    names = pl.col("subject").replace({f"S0{place + 1}": name for place, name in enumerate(NAMES)})
    level = (pl.col("arousal").rank("ordinal") % 481 // 97).replace_strict(dict(enumerate(NAMES)))
    mood = pl.when(pl.int_range(pl.len()) % 60 // 6 != 3).then(level).alias(MOOD)
    table = table.select(mood, "^f\\d$", "valence", subject=names, sequence=names)
    store.ingest(table, DATASET, label=[MOOD, "valence"])
    store.sweep(DATASET, k="3:6", cv=2)
    runs = store.train(DATASET, k="3:6", cv=2, system=["one-stage", "a", "b"])
    return Report(store, DATASET, folder, tables=["csv", "latex"]), runs


def test_a_study_has_every_figure_and_table(study):
    report, _ = study
    each = [f"{kind}-valence" for kind in ("confusions", "subjects", "emissions")]
    both = ["systems", "hmm-gain", "architectures", *each]
    figures = ["accuracy-against-k", "timelines-valence", *both]
    tables = ["paired-tests", "best-k", "anova", "ranking", "post-hoc", "one-tailed", *both]
    assert {"label-traces", "transitions", "label-run-lengths"} <= report.figures.keys()
    assert {"entropy-rates", "label-runs", "label-run-tests", "dimension-agreement"} <= report.tables
    assert {f"setting1-{name}" for name in figures} <= report.figures.keys()
    assert {f"setting1-{name}" for name in tables} <= report.tables
    assert not re.search(r'(src|href)="(?!data:|#)|>(nan|inf)<', report.html)


def test_tables_hold_the_scores_of_the_runs(study):
    report, runs = study
    for dimension in (MOOD, "valence"):
        ua = runs.filter(dimension=dimension)["ua"]
        assert report["scores"][f"UA: {dimension}"][:3].to_list() == ua.to_list()
        gains = report["setting1-hmm-gain"].filter(dimension=dimension)
        assert gains["UA gain"][:2].to_list() == (ua[1:] - ua[0]).to_list()
        entropy = report["entropy-rates"].filter(dimension=dimension)["entropy rate"].item()
        assert set(gains["entropy rate"]) == {entropy}
    assert len(report["all-results"]) == 2 * (4 * 4 + 3)


def test_names_stay_text(study):
    report, _ = study
    assert not re.search("<script|<b>д", report.html)
    assert all(name in unescape(report.html) for name in (*NAMES, MOOD, DATASET))
    assert {*NAMES[:5], MOOD} <= report.words("transitions")
    assert set(NAMES) <= report.words("setting1-subjects-valence")
    assert set(report["setting1-subjects-valence"]["subject"]) == {*NAMES, "'=1+1"} - {"=1+1"}
    latex = (report.folder / "setting1-subjects-valence.tex").read_text("utf-8")
    assert all(text in latex for text in (r"\$x\$", r"50\%\_\textbackslash{}", r"\textless{}script"))
    assert all(path.is_file() for path in report.folder.iterdir())


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed")
def test_latex_tables_compile(study, tmp_path):
    tables = "".join(path.read_text("utf-8") + r"\clearpage" for path in study[0].folder.glob("*.tex"))
    latin = re.sub("[а-я痛み]", "x", tables)  # noqa: RUF001  Other scripts need a document set up for them.
    start = r"\documentclass{article}\usepackage{booktabs,graphicx,longtable}\begin{document}"
    (tmp_path / "all.tex").write_text(start + latin + r"\end{document}", "utf-8")
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "-draftmode", "all.tex"], cwd=tmp_path, capture_output=True, input=b""
    )
    assert done.returncode == 0, done.stdout[-1000:]


def test_with_no_runs_it_describes_the_labels_and_exports_figures(lab, cli, tmp_path):
    page = tmp_path / "r.html"
    words = ["-o", page, "--figures", "pdf", "--figures", "png", "--dimension", "arousal"]
    assert cli("report", "d", *words).stdout.strip() == str(page)
    html = page.read_text("utf-8")
    assert "no runs yet" in html and "valence" not in re.sub("base64,.*", "", html)
    for kind, start in (("pdf", b"%PDF"), ("png", b"\x89PNG")):
        assert [path.read_bytes()[:4] for path in tmp_path.glob(f"r/*.{kind}")] == [start] * 3


def test_a_dataset_with_no_labels(store, table, report):
    store.ingest(table.drop("arousal", "valence"), "d")
    assert "has no labels" in report().html


def test_one_subject_has_no_interval_and_is_said_to_be_on_both_sides(lab, table, report):
    lab.ingest(table.filter(subject="S01").drop("valence"), "one", label="arousal")
    lab.train("one", group_by="sequence", system="one-stage")
    written = report("one")
    assert "too few subjects" in written.html and "both fitted on and scored" in written.html
    assert written.settings == ["1: cv=3 group_by=sequence"]  # not the default's 5 folds
    assert "UA low" not in written["setting1-systems"].columns
    assert "setting1-paired-tests" not in written.tables


def test_a_report_overwrites_only_what_an_earlier_report_wrote(lab, cli, tmp_path):
    (page := tmp_path / "paper.html").write_text("mine")
    words = ("report", "d", "--dimension", "arousal", "-o", page)
    assert "--replace" in cli(*words, code=1).stderr
    assert page.read_text() == "mine"
    cli(*words, "--replace", "--tables", "csv")
    table = min((tmp_path / "paper").iterdir())
    (own := table.with_suffix(".tex")).write_text("mine")
    assert own.name in cli(*words, "--tables", "latex", code=1).stderr
    assert own.read_text() == "mine"
    cli(*words)
    cli(*words, "--tables", "csv")


def test_other_kinds_of_run_have_settings_of_their_own(lab, table, report):
    rows = table.filter(pl.col("subject") < "S06").drop("split", "valence")
    rows = rows.with_columns(pl.when(pl.col("subject") != "S04").then("arousal"))  # S04 is unlabelled
    keys = ["subject", "sequence", "time"]
    lab.ingest(rows.select(*keys, "f0", "f1", "arousal"), "e", label="arousal", set="audio")
    lab.ingest(rows.select(*keys, "f2", "f3"), "e", set="video")
    some = {"where": "subject <> 'S05'"}
    logistic = lab.train("e", classifier="logistic", system="b", **some)["run_id"][0]
    lab.train("e", fuse="late", system=["a", "auto"], **some)
    lab.score(logistic, "e")
    written = report("e")
    assert [name[0] for name in written.settings] == ["3", "2", "1"]
    assert written["settings"]["options"][0] == "where=subject <> 'S05' cv=4 classifier=logistic"
    assert written["scores"].select("group", "system", "k").rows()[:3] == [
        (1, "b", ""),  # k plays no part without neighbours
        (1, "a", "9"),
        (1, "auto", ""),
    ]
    assert written["scores"]["group"][3] == 2
    assert written["setting2-subjects-arousal"]["subject"].to_list() == ["S01", "S02", "S03"]
    assert written["setting3-subjects-arousal"]["subject"].to_list() == ["S05"]


def test_run_chooses_what_is_shown_until_the_levels_change(lab, report):
    one = {"dimension": "arousal", "system": "one-stage"}
    first = lab.train("d", k="3:20", **one)["run_id"][0]
    lab.train("d", k="5:20", **one)
    lab.train("d", scale="none", **one)
    written = report(run=first[:8], dimension="arousal", sequence="S08_1")
    assert written.settings == ["1: cv=split"] and written["setting1-systems"]["k"].to_list() == [3]
    assert "arousal, sequence S08_1" in written.words("setting1-timelines-arousal")
    with pytest.raises(AffstoreError, match="this report's dataset and dimensions"):
        report(run=first, dimension="valence")
    lab.levels("d", "arousal", "0.5")
    written = report(dimension="arousal")
    assert not written.settings and "scores" not in written.tables and len(written["earlier-scores"]) == 3
    with pytest.raises(AffstoreError, match="predates"):
        report(run=first)
    with pytest.raises(AffstoreError, match=r"same units.*its levels"):
        lab.compare(first, lab.train("d", **one)["run_id"][0])


def test_runs_on_values_have_their_own_table_tests_and_figures(lab, report):
    runs = lab.train("d", dimension="arousal", system=["one-stage", "a"], cv=2, target="value")
    written = report(dimension="arousal")
    assert written.settings == ["1: cv=2 target=value"] and "scores" not in written.tables
    assert not re.search("affstore sweep|>(nan|inf)<", written.html)
    scores, compared = written["value-scores"], lab.compare(*runs["run_id"][::-1])
    assert scores.select("CCC", "Pearson", "RMSE").rows() == runs.select("ccc", "pearson", "rmse").rows()
    assert scores.select("CCC low", "CCC high").row(1) == compared.select("run_low", "run_high").row(0)
    assert (
        written["setting1-paired-tests"].select("difference", "p").equals(compared.select("difference", "p"))
    )
    own = lab.sql("select ccc from subject_scores where system = 'a' order by subject")["ccc"]
    assert written["setting1-subjects-arousal"]["CCC: a"].to_list() == pytest.approx(own.to_list())
    assert {"rating", "a, k=9", "unit"} <= written.words("setting1-timelines-arousal")
    lab.levels("d", "arousal", "0.5")
    lab.retrain(runs["run_id"][0])
    assert report(dimension="arousal")["settings"].select("data", "runs").rows() == [("current", 3)]


def test_runs_of_0_1_0_share_a_setting_with_new_ones_and_values_have_another(store, report):
    shutil.unpack_archive(Path(__file__).parents[1] / "warehouse/store-v1.zip", store.path)
    old = store.sql("from results where command = 'train' order by finished").row(0, named=True)
    assert (old["target"], old["macro_f1"]) == ("level", None)
    new = store.retrain(old["run_id"]).row(0, named=True)
    values = store.retrain(old["run_id"], target="value")["run_id"][0]
    written = report("study", dimension=old["dimension"], run=[new["run_id"], values])
    rows = {row["run"]: row for row in written["all-results"].to_dicts()}
    before, after, apart = (rows[run[:12]] for run in (old["run_id"], new["run_id"], values))
    assert before["setting"] == after["setting"] != apart["setting"]
    assert (before["macro F1"], after["macro F1"]) == (None, new["macro_f1"])
    assert written["value-scores"]["setting"].to_list() == [apart["setting"]]
    assert apart["setting"] not in written["scores"]["setting"]


@pytest.mark.parametrize("units", [1, 5])
def test_clips_are_scored_by_sequence_and_nothing_is_drawn_over_time(lab, table, report, units):
    clips = table.drop("valence").group_by("sequence", maintain_order=True).head(units)
    lab.ingest(clips.with_columns(pl.col("arousal").first().over("sequence")), "e", label="arousal")
    run = lab.train("e", system="one-stage", k=3, cv=2).row(0, named=True)
    lab.train("e", system="one-stage", k=3, cv=2, target="value")
    written = report("e")
    assert not [name for name in written.figures if re.search("timelines|traces|transitions|label-run", name)]
    assert "setting2-sequences-arousal" in written.figures
    assert written["sequence-levels"]["sequences"].sum() == 24
    assert written["scores"]["sequence UA: arousal"].item() == run["sequence_ua"]
    assert written["setting1-systems"]["macro F1"].item() == run["macro_f1"]


def test_five_real_levels(shared, store, report):
    reading = {"label": "phase", "time_unit": "ms", "map": ["Preparação=Preparation"]}
    store.ingest(
        shared / "data/gesture-phase", "d", feature_files="raw/{subject:1}{story}_raw.csv", **reading
    )
    written = report()
    assert {"Hold", "Preparation", "Rest", "Retraction", "Stroke"} <= written.words("transitions")
    assert {"level Hold", "level Rest"} <= written.words("label-run-lengths")
    # The Kinect dropped frames. Its usual step is 31 or 33 ms, and 47 or 50 ms is still no gap.
    files = (shared / "data/gesture-phase/raw").glob("*.csv")
    steps = [pl.read_csv(path, columns=["timestamp"]).to_series().diff() for path in files]
    gaps = sum((one > {31: 47, 33: 50}[one.median()]).sum() for one in steps)
    assert gaps > 0
    assert written["transitions"]["pairs"].sum() == 9901 - 7 - gaps
