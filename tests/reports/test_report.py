import polars as pl
import pytest

from affstore import AffstoreError, make_dataset


def test_report_and_compare_follow_a_study(store, cli, tmp_path):
    name = "<script>$x$ a/b"
    table = make_dataset(sequences=1, units=60, features=4, dimensions=("mood",))
    store.ingest(table.drop("split").rename({"mood": name}), "d", label=name)
    page = tmp_path / "r.html"
    assert "no runs yet" in store.report("d", output=page).read_text("utf-8")
    runs = store.train("d", system=["one-stage", "a"])
    store.sweep("d", k="17:20")
    assert cli("report", "d", "-o", page, "--tables", "csv", "--tables", "latex").stdout.strip() == str(page)
    html = page.read_text("utf-8")
    assert "<script>" not in html and "figure-setting1-accuracy-against-k" in html
    assert r"\$x\$" in (tmp_path / "r/scores.tex").read_text("utf-8")
    assert pl.read_csv(tmp_path / "r/scores.csv")[f"UA: {name}"][:2].to_list() == runs["ua"].to_list()
    rows = cli("compare", *runs["run_id"], "--json").rows
    assert rows[1]["difference"] == pytest.approx(runs["ua"][0] - runs["ua"][1])
    store.levels("d", name, "0.5")
    assert "since changed" in store.report("d", output=page).read_text("utf-8")
    with pytest.raises(AffstoreError, match="same units"):
        store.compare(runs["run_id"][0], store.train("d", system="a")["run_id"][0])
