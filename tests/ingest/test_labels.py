import numpy as np
import polars as pl
import pytest

from affstore import InputError

RATINGS = np.array([[0.1, 0.2, 0.9], [0.4, 0.5, 0.3], [0.9, 0.7, 0.1], [0.2, 0.1, 0.8]])
FEATURES = ["x", 4, 1, 3, 2]


def test_raters_are_fused_by_their_mean_and_their_agreement_is_reported(paired, notes):
    found = paired(FEATURES, [("r1", "r2", "r3"), *RATINGS], label="joy=r*")
    assert found.values["joy"] == pytest.approx(RATINGS.mean(axis=1))
    agreement = np.corrcoef(RATINGS.T)[np.triu_indices(3, 1)].mean()
    assert f"within a sequence, is {agreement:.2f}" in notes.text


def test_a_rater_who_disagrees_has_no_weight(store, raw, stored):
    files = {f"s_joy_{rater}.txt": trace for rater, trace in enumerate(RATINGS.T)} | {"s.csv": FEATURES}
    patterns = {"feature_files": "{sequence}.csv", "label_files": "{sequence}_{dimension}_{rater}.txt"}
    store.ingest(raw(files), "d", **patterns, raters="weighted")
    weights = np.corrcoef(RATINGS.T, RATINGS.mean(axis=1))[3, :3]
    assert weights[2] < 0 < weights[1]
    assert stored().values["joy"] == pytest.approx(np.average(RATINGS[:, :2], axis=1, weights=weights[:2]))


def test_raters_of_classes_vote(paired, notes):
    found = paired(FEATURES, "a,b,c\nx,x,y\ny,x,y\n,y,\nx,x,x\n", label="kind=*")
    assert found.values == {"kind": ["x", "y", "y", "x"]}
    assert "agree on a share of 0.56" in notes.text


def test_a_label_file_is_not_renamed_or_fused_by_guesswork(paired):
    with pytest.raises(InputError, match="--label arousal matches nothing"):
        paired(FEATURES, ["valence", 1, 0, 1, 0], label="arousal")
    with pytest.raises(InputError, match=r"--label y=2.*--label-time-column"):
        paired(FEATURES, [(row / 2, 1) for row in range(4)], label="y")
    found = paired(FEATURES, [(row / 2, 1) for row in range(4)], label="y", label_time_column=1)
    assert (found.time, found.values) == ([0, 0.5, 1, 1.5], {"y": [1] * 4})


def test_a_first_class_that_may_be_a_header(paired):
    labels = ["Start", "Rest", "Hold", "Rest"]
    with pytest.raises(InputError, match=r"line 1 .* could be a header or data.*--label-header none"):
        paired(FEATURES, labels, label="phase")
    assert paired(FEATURES, labels, label="phase", label_header="none").values == {"phase": labels}


def test_markers_become_unlabelled_before_anything_is_averaged(paired):
    found = paired(
        ["x", 4, 1], ["y", -5, 0.5, "skip", "-5.0"], missing=[-5, "skip"], feature_rate=1, label_rate=2
    )
    assert found.values == {"y": [0.5, None]}


def test_map_respells_merges_and_unlabels(paired, notes):
    labels = "phase,code\nRest,1\nrest,2\nHold,3\nOther,1\n"
    found = paired(FEATURES, labels, map=["rest=Rest", "Other=", "code:3=2", "Wave=Hold"])
    assert found.values == {"phase": ["Rest", "Rest", "Hold", None], "code": [1, 2, 2, 1]}
    assert "--map Wave=Hold matched no label" in notes.text


def test_map_can_name_numbers(paired):
    assert paired(FEATURES, ["y", 0, 1, 1, 0], map={0: "calm", 1: "tense"}).values["y"][:2] == [
        "calm",
        "tense",
    ]


def test_classes_that_look_like_numbers(paired):
    labels = ["y", "01", "1", "1a", "1"]
    with pytest.raises(InputError, match=r"line 4: '1a'.*--classes"):
        paired(FEATURES, labels)
    assert paired(FEATURES, labels, classes="y").values == {"y": labels[1:]}


def test_level_rules_for_all_dimensions_and_for_one(paired):
    found = paired(FEATURES, "a,b\n0,0\n1,1\n3,3\n8,8\n", levels=["mean", "b=0,2"])
    assert found.levels == {"a": [0, 0, 0, 1], "b": [0, 1, 2, 2]}


def test_rare_classes_and_flat_traces_are_pointed_out(paired, notes):
    paired(["x", *[1] * 300], [("phase", "y"), ("Rset", 0.5), *[("Rest", 0.5)] * 299])
    assert "very rare classes, among 300 labels: 'Rset' (1)" in notes.text
    assert "'y' is flat" in notes.text


def test_classes_that_differ_only_in_case_are_pointed_out(store, raw, notes):
    store.ingest(raw({"t.csv": "x,y\n1,Low\n2,low\n3,high\n"}), "d", label="y")
    assert "differ only in case: Low, low." in notes.text


@pytest.fixture
def rated(store, raw, stored):
    def ingest(ratings, **options):
        folder = raw({"s.csv": ["x", *np.arange(12) * 7 % 5], "s_joy.txt": ratings})
        store.ingest(
            folder, "d", feature_files="{sequence}.csv", label_files="{sequence}_{dimension}.txt", **options
        )
        return stored().values["joy"]

    return ingest


TRACES = np.random.default_rng(0).random((12, 2))


def test_columns_are_fused_only_when_asked(rated):
    with pytest.raises(InputError, match=r"several columns for 'joy': ann, bob.*--raters mean"):
        rated([("ann", "bob"), *TRACES])
    assert rated([("ann", "bob"), *TRACES], raters="mean") == pytest.approx(TRACES.mean(axis=1))


def test_a_clock_is_never_a_rater(rated):
    with pytest.raises(InputError, match="'Tick' rises as a clock does"):
        rated([("Tick", "ann", "bob"), *((n, *row) for n, row in enumerate(TRACES))], raters="mean")
    assert rated([("Second", "Rating"), *enumerate(TRACES[:, 0])]) == TRACES[:, 0].tolist()


def test_raters_in_rows_are_fused_only_when_asked(rated):
    rows = [
        (n, name, row[place]) for n, row in enumerate(TRACES) for place, name in enumerate(["ann", "bob"])
    ]
    with pytest.raises(InputError, match=r"raters ann and bob\. Pass --raters mean"):
        rated([("time", "rater", "value"), *rows], feature_rate=1)
    with pytest.raises(InputError, match="most times stand in several rows"):
        rated([("time", "who", "joy"), *rows], feature_rate=1)
    fused = rated([("time", "rater", "value"), *rows], feature_rate=1, raters="mean")
    assert fused == pytest.approx(TRACES.mean(axis=1))


def test_a_class_named_na(paired, notes):
    labels = "mood,other\nPA,1\nNA,2\nNA,1\n,2\n"
    assert paired(FEATURES, labels).values["mood"] == ["PA", None, None, None]
    assert (
        "2 cells of 'mood' hold NA, and so are unlabelled. If NA is a class, pass --classes mood"
        in notes.text
    )
    assert "1 cell of 'mood' is empty" in notes.text
    assert paired(FEATURES, labels, classes="mood").values["mood"] == ["PA", "NA", "NA", None]


def test_every_cell_that_loses_its_value_is_counted(paired, notes):
    paired("x\n-1\nNA\n1e39\n2\n", "y\n-5\n-5\nnan\n7\n", missing=-5, feature_missing=-1, map="7=")
    for count in ("2 cells of 'y' hold -5", "1 cell of 'y' is empty, marked", "--map left 1 cell of 'y'"):
        assert count in notes.text
    for count in (
        "1 feature cell holds -1",
        "1 feature cell is empty or marked",
        "1 feature cell is infinite",
    ):
        assert count in notes.text


def with_labels(labels):
    return pl.DataFrame(
        {"x": np.random.default_rng(1).normal(size=len(labels)), "y": np.array(labels, float)}
    )


SLIDER = np.random.default_rng(0).uniform(-1, 1, 60).tolist()


@pytest.mark.parametrize(
    ("labels", "marker"),
    [
        ([*SLIDER, -999], -999),
        ([*SLIDER, -5, -5], -5),
        ([*SLIDER, 999, -999], -999),
        ([1, 2, 3, 2, 99], 99),
        ([*(np.array(SLIDER) / 10 + 3), -1], -1),
    ],
)
def test_a_label_far_from_the_others_is_asked_about(store, labels, marker):
    with pytest.raises(InputError, match=f"far from its other values.*--missing={marker}"):
        store.ingest(with_labels(labels), "d", label="y")
    store.ingest(with_labels(labels), "d", label="y", missing=[marker, 999])
    assert store.sql("select min(value) > -2 and max(value) < 4 from labels").item()


def test_a_far_label_is_asked_about_in_a_later_ingest_and_can_be_vouched_for(store):
    store.ingest(with_labels(SLIDER), "d", label="y", sequence="a")
    with pytest.raises(InputError, match="--map=40=40"):
        store.ingest(with_labels([40, 0.5]), "d", sequence="b")
    store.ingest(with_labels([40, 0.5]), "d", sequence="b", map="40=40", levels="keep")
    assert store.sql("select max(value) from labels").item() == 40


@pytest.mark.parametrize(
    "labels",
    [
        [0, 100, 0, 100],
        [0, 45, 47, 49],
        [-1, 0, 1],
        [0] * 50 + [1, 2, 3, 5, 15],
        np.exp(np.array(SLIDER) * 5),
    ],
    ids=["two codes", "stimulus levels", "a sign", "rare pain", "a long tail"],
)
def test_ordinary_labels_are_not_asked_about(store, labels):
    assert store.ingest(with_labels(labels), "d", label="y")["unlabelled"][0] == 0


def test_the_first_file_does_not_fix_the_mean_in_silence(store):
    low, high = with_labels(np.array(SLIDER) - 1), with_labels(np.array(SLIDER) + 1)
    store.ingest(low, "d", label="y", sequence="a")
    with pytest.raises(InputError, match=r"--levels keep.*--levels refit"):
        store.ingest(high, "d", sequence="b")
    store.ingest(high, "d", sequence="b", levels="refit")
    assert store.stats("d")["threshold"][0] == pytest.approx(np.mean(SLIDER))


def test_a_far_label_is_found_before_averaging_hides_it(paired):
    slider = np.random.default_rng(0).uniform(0, 100, 100)
    slider[37] = -999
    with pytest.raises(InputError, match="--missing=-999"):
        paired(FEATURES, ["y", *slider], feature_rate=1, label_rate=25)
    found = paired(FEATURES, ["y", *slider], feature_rate=1, label_rate=25, missing=-999)
    assert found.values["y"][1] == pytest.approx(np.delete(slider[25:50], 12).mean())


def test_cut_points_need_no_question(store):
    store.ingest(with_labels([*SLIDER, -999]), "d", label="y", levels="-500,0")
    assert store.stats("d")["shares"][0][0] == pytest.approx(1 / 61)
