"""What a saved model does with input that is unlike its training data. All the data is synthetic."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from affstore import InputError


@pytest.fixture(scope="module")
def clips(people):
    """Nine people who differ far more than their levels do. Each has 24 clips of one level."""
    return people(9, 24, 10, offset=6, stay=1)


@pytest.fixture
def by_subject(store, clips):
    store.ingest(clips.filter(pl.col("subject") != "P08"), "d", label="y")
    return store.train("d", system="b", scale="subject", cv=2, track=False)["model"][0]


def accuracy(rows, table):
    return (rows["predicted"] == table["y"]).mean()


def test_too_little_of_a_new_person_is_refused_at_every_door(store, clips, by_subject):
    clip = clips.filter(sequence="P08_00")
    store.ingest(clip, "e", label="y")
    for predict in (
        lambda: store.predict(by_subject, clip),
        lambda: store.predict(by_subject, clip.drop("subject").head(1)),
        lambda: store.predict(by_subject, dataset="e"),
        lambda: store.score(by_subject, "e", track=False),
        lambda: by_subject.predict(clip),
        lambda: by_subject.predict(clip.select("^f.$").to_numpy()),
        lambda: by_subject.online().predict(clip.head(1)),
    ):
        with pytest.raises(InputError, match="--calibration"):
            predict()


def test_calibration_gives_the_answers_of_the_whole_person(lab, cli, clips, tmp_path):
    lab.ingest(clips.filter(pl.col("subject") != "P08"), "e", label="y")
    run, person = lab.train("e", system="b", scale="subject", cv=2)["run_id"][0], clips.filter(subject="P08")
    whole = lab.predict(run, person)
    assert accuracy(whole, person) > 0.95
    clip, rest = person.head(10), person.tail(-10)
    clip.drop("subject").write_csv(tmp_path / "clip.csv")
    rest.drop("subject").write_csv(tmp_path / "rest.csv")
    found = cli("predict", run, tmp_path / "clip.csv", "--calibration", tmp_path / "rest.csv", "--json").rows
    expected = pytest.approx(whole["p_1"].head(10).to_list())
    assert [row["p_1"] for row in found] == expected
    assert (
        lab.model(run).predict(clip.drop("subject"), calibration=rest).probabilities[:, 1].tolist()
        == expected
    )
    with pytest.raises(InputError, match="needs 120 units"):
        lab.predict(run, clip, calibration=rest.head(20))
    with pytest.raises(InputError, match="calibration is of P07, but"):
        lab.predict(run, clip, calibration=clips.filter(subject="P07"))


def test_a_calibration_that_adds_nothing_or_is_in_other_units_does_not_pass(clips, by_subject, caplog):
    person = clips.filter(subject="P08")
    some, features = person.head(100), pl.col("^f.$")
    for calibration in (some, person.tail(100).with_columns(features * np.nan)):
        with pytest.raises(InputError, match="needs 120 units"):
            by_subject.predict(some, calibration=calibration)
    by_subject.predict(some, calibration=person.tail(100))
    assert not caplog.messages
    by_subject.predict(some, calibration=person.tail(100).with_columns(features * 1000))
    assert "far outside their calibration range: f1" in caplog.text


def test_train_says_when_it_scored_too_little_of_a_person(store, clips):
    store.ingest(clips.head(-230), "d", label="y")
    (warnings,) = store.train("d", system="a", scale="subject", track=False)["warnings"].to_list()
    assert "1 held-out sequence(s) were scaled by too few units" in warnings[0]


def test_a_known_subject_is_scaled_as_in_training(store, clips, by_subject):
    person = clips.filter(subject="P03")
    whole = store.predict(by_subject, person.with_columns(subject=pl.lit("someone")))
    for clip in ("P03_00", "P03_01"):
        alone = store.predict(by_subject, person.filter(sequence=clip))
        np.testing.assert_allclose(alone["p_1"], whole.filter(sequence=clip)["p_1"])
    assert accuracy(store.predict(by_subject, person.filter(y=0)), person.filter(y=0)) > 0.95


def test_a_calibration_replaces_the_statistics_stored_for_a_known_subject(store, clips, by_subject):
    """A training subject comes back, and is recorded with another gain and offset."""
    person = clips.filter(subject="P03").with_columns(pl.col("^f.$") * 3 + 20)
    whole = store.predict(by_subject, person.with_columns(subject=pl.lit("someone")))
    found = store.predict(by_subject, person.head(20), calibration=person.tail(-20))
    np.testing.assert_allclose(found["p_1"], whole["p_1"].head(20))
    assert accuracy(found, person.head(20)) > 0.9


def test_a_namesake_in_an_unrelated_dataset_is_a_new_person(store, people, by_subject):
    others = people(3, 24, 10, offset=6, stay=1, seed=7)
    store.ingest(others, "e", label="y")
    assert accuracy(store.predict(by_subject, dataset="e"), others) > 0.95


def test_score_leaves_out_only_the_person_of_whom_there_is_too_little(store, people, by_subject):
    others = people(3, 24, 10, offset=6, stay=1, seed=7, prefix="N").head(2 * 240 + 10)
    store.ingest(others, "e", label="y")
    (row,) = store.score(by_subject, "e", track=False).to_dicts()
    assert (row["units"], "N02_00" in row["warnings"][0]) == (480, True)


def test_a_stream_scales_by_the_sequence_so_far_and_not_by_the_subject(clips, by_subject):
    rows = clips.filter(subject="P03").select("^f.$").to_numpy()
    changed = np.vstack([rows[:100], rows[100:] * 5])
    online = by_subject.online(2)
    before, after = (online.predict(one, subjects=["P08"]).probabilities for one in (rows, changed))
    assert np.array_equal(before[:98], after[:98])
    stream = by_subject.stream(2)
    np.testing.assert_allclose(
        [answer.probabilities for answer in stream.push(rows) + stream.close()], before
    )


@pytest.fixture
def timed(store, people):
    """A model whose f0 is a reaction time in milliseconds, and a new person for it."""
    table = people(5, offset=0.5).with_columns(f0=(pl.col("f0") / 2 + 6).exp())
    store.ingest(table.filter(pl.col("subject") != "P04"), "d", label="y")
    return store.train("d", system="b", track=False)["model"][0], table.filter(subject="P04")


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (pl.col("f0"), None),
        (pl.col("f0") / 1000, "f0 ("),
        (pl.col("f1") * 1000, "f1 ("),
        (pl.col("f2") + 100, "f2 ("),
    ],
)
def test_features_far_outside_the_training_range_are_named(store, timed, caplog, change, named):
    model, person = timed
    person = person.with_columns(change)
    for predict in (
        lambda: store.predict(model, person),
        lambda: model.predict(person.head(1)),
        lambda: model.stream().push(person),
    ):
        caplog.clear()
        predict()
        assert [(named in text, text.count(" to ")) for text in caplog.messages] == (
            [(True, 1)] if named else []
        )


def test_sequences_that_come_in_any_order_keep_their_own_answers_in_name_order(store, people):
    store.ingest(people(4, units=80), "d", label="y")
    (model,) = store.train("d", system="b", track=False)["model"]
    parts = [people(1, units=units, seed=units, prefix=f"N{units}") for units in (10, 20, 30)]
    found = store.predict(model, pl.concat([parts[2], parts[0], parts[1]]))
    assert found.select("sequence", "time").rows() == pl.concat(parts).select("sequence", "time").rows()
    alone = [model.predict(part).probabilities[:, 1] for part in parts]
    np.testing.assert_allclose(found["p_1"], np.concatenate(alone))


def test_a_model_with_no_spec_still_takes_its_marker_in_a_file_for_missing(store, people, tmp_path):
    """Models of format 1 have no spec, so the file readers know nothing of the marker."""
    blank = people(5, units=80).with_columns(f0=pl.when(pl.int_range(pl.len()) % 5 > 0).then("f0"))
    marked = blank.fill_null(-999)
    store.ingest(marked.filter(pl.col("subject") != "P04"), "d", label="y", feature_missing=-999)
    (model,) = store.train("d", system="b", track=False)["model"]
    marked.filter(subject="P04").write_csv(tmp_path / "new.csv")
    found = store.predict(replace(model, inputs=replace(model.inputs, spec=None)), tmp_path / "new.csv")
    np.testing.assert_allclose(found["p_1"], model.predict(blank.filter(subject="P04")).probabilities[:, 1])


def test_a_frame_gets_the_same_gaps_and_rate_check_as_a_file(store, people):
    table = people(5, signal=0.6).with_columns(pl.col("time") * 1000).filter(pl.int_range(pl.len()) % 20 > 2)
    store.ingest(table.filter(pl.col("subject") != "P04"), "d", label="y", time_unit="ms")
    model, person = store.train("d", system="b", track=False)["model"][0], table.filter(subject="P04")
    expected = store.predict(model, person)["p_1"]
    np.testing.assert_allclose(model.predict(person).probabilities[:, 1], expected)
    assert not np.allclose(model.predict(person.drop("time")).probabilities[:, 1], expected)
    with pytest.raises(InputError, match=r"units of 0\.1 s .* units of 1 s"):
        model.predict(person.with_columns(pl.col("time") * 10))
    with pytest.raises(InputError, match="goes back"):
        model.predict(person.reverse())


@pytest.mark.parametrize("other", [{"units": 1, "window": 4}, {"units": 1}, {"units": "sequence"}])
def test_a_dataset_that_was_summarised_in_another_way_is_refused(store, people, tmp_path, other):
    table, options = people(4, 2, stay=1), {"label": "y", "functionals": "mean,sd"}
    store.ingest(table, "d", units=1, window=2, **options)
    store.ingest(table, "other", **options | other)
    (model,) = store.train("d", system="a", track=False)["model"]
    with pytest.raises(InputError, match=r"made with .*(--window 2|--units 1).*, and those of 'other' with"):
        store.predict(model, dataset="other")
    store.export("d", tmp_path / "d.parquet")
    store.ingest(tmp_path / "d.parquet", "copy")
    assert store.predict(model, dataset="copy").equals(store.predict(model, dataset="d"))
