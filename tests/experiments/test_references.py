import pytest

from affstore import NotFoundError, OptionError


def test_every_command_takes_every_way_of_naming_a_run(lab, cli, tmp_path):
    other = lab.train("d", dimension="arousal", system="a")["run_id"][0]
    (row,) = lab.train("d", dimension="arousal", system="b", register="m").to_dicts()
    run = row["run_id"]
    expected = lab.predict(run, dataset="d")
    for name in (run[:12], "m@champion", "m/1"):
        assert lab.predict(name, dataset="d").equals(expected)
        assert cli("score", name, "d", "--json").rows[0]["ua"] == row["ua"]
        assert cli("retrain", name, "--if-changed", "--json").rows[0]["previous_run_id"] == run
        assert cli("compare", name, other, "--json").rows[1]["run"] == row["ua"]
    page = lab.report("d", run="m/1", dimension="arousal", output=tmp_path / "r.html").read_text("utf-8")
    assert page.count(">Setting ") == 2  # one heading, and its link
    lab.rm("d", results=True)
    assert lab.predict(run[:12].upper(), dataset="d").equals(expected)


def test_a_name_that_is_no_run_or_several_is_refused(lab):
    ids = [*lab.train("d")["run_id"], *lab.train("d")["run_id"], *lab.train("d", system="a")["run_id"]]
    starts = [run[0] for run in ids]
    with pytest.raises(OptionError, match="Several run ids"):
        lab.model(max(starts, key=starts.count))  # 18 ids share 16 first digits
    for name, message in (
        ("m/1", "No registered"),
        ("data/x.csv", "No run"),
        ("0" * 20, "No run"),
        ("%", "No run"),
    ):
        with pytest.raises(NotFoundError, match=message):
            lab.model(name)
