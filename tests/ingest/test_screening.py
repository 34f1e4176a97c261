"""Columns are judged by their content, on synthetic tables."""

import numpy as np
import polars as pl
import pytest

from affstore.ingest.labels import far_values

ROWS, PEOPLE = 600, 4
row = pl.int_range(pl.len()).over("sequence")
person = pl.col("sequence").cast(int)


def noise(seed, kind="normal"):
    return pl.lit(pl.Series(getattr(np.random.default_rng(seed), kind)(size=ROWS * PEOPLE)))


@pytest.fixture
def study(recording):
    table = pl.concat(recording(ROWS, seed=n).with_columns(sequence=pl.lit(str(n))) for n in range(PEOPLE))
    rating = noise(9).rolling_mean(20, min_samples=1)
    return table.with_columns(r=rating, kind=pl.lit(pl.Series(["b", "c", "a"])).gather(row // 70 % 3))


LEFT_OUT = {
    "a multiple": (pl.col("y") * 7.5, "the label 'y'"),
    "a reversal": (1 - pl.col("y"), "the label 'y'"),
    "a code for text": (pl.col("kind").replace_strict({"a": 5, "b": 1, "c": 3}), "the label 'kind'"),
    "one of its classes": ((pl.col("kind") == "c").cast(int), "the label 'kind'"),
    "a curve": (pl.col("r").exp(), "the label 'r'"),
    "a rounding": (pl.col("r").round(1), "the label 'r'"),
    "a threshold": ((pl.col("r") > 0.1).cast(int), "the label 'r'"),
    "each person's z-score": (
        (pl.col("r") - pl.col("r").mean().over("sequence")) * (person + 1),
        "the label 'r'",
    ),
    "a copy with holes": (pl.when(row % 3 > 0).then(pl.col("r")), "the label 'r'"),
    "what it was cut from": (noise(1).abs() * (2 * pl.col("y") - 1), "the label 'y'"),
    "a copy with a few corrections": (
        pl.when(row == 5).then(1 - pl.col("y")).otherwise("y"),
        "the label 'y'",
    ),
    "a copy with a marker": (pl.when(row % 50 == 0).then(-999).otherwise("r"), "the label 'r'"),
    "MATLAB's days": (738000.5 + row / 86400, "ids or dates"),
    ".NET's ticks": (6.38e17 + row * 4e5, "ids or dates"),
    "a counter": (row + 5, "counters or clocks"),
    "a countdown": (-row / 25, "counters or clocks"),
    "a counter that wraps": (row % 128, "counters or clocks"),
    "a clock that jitters": ((30 + noise(2) * 3).cum_sum(), "counters or clocks"),
    "a coarse clock": (row // 25, "counters or clocks"),
    "Unix time": (1.7e9 + row, "counters or clocks"),
    "an id": (person * 17 + 100, "ids or dates"),
    "a date": (pl.lit(20250102), "ids or dates"),
}
KEPT = {
    "a strong feature": pl.col("y") * 30 + noise(1),
    "a feature that nearly separates": pl.col("y") * 6 + noise(1),
    "a close correlate": pl.col("r") + noise(2) * 0.01,
    "a drift": row / 100 + noise(3) * 0.02,
    "a rise and fall": -(row - 300).abs(),
    "a running total": noise(4, "exponential").cum_sum(),
    "a count of steps": pl.lit(pl.Series(np.random.default_rng(6).poisson(20, ROWS * PEOPLE))).cum_sum(),
    "a distance": (1.4 + noise(7) * 0.2).cum_sum(),
    "a good detector": pl.when(noise(8) > 1.7).then(1 - pl.col("y")).otherwise("y"),
    "a rare flag": (noise(5) > 2.5).cast(int),
    "a constant": pl.lit(3),
    "a flag of each sequence": person % 2,
    "a measured baseline": person * 1.3 + 60.2,
}
LABELS = ["y", "r", "kind"]


@pytest.mark.parametrize("case", LEFT_OUT)
def test_a_clock_an_id_or_a_copy_of_a_label_is_left_out(store, stored, study, notes, case):
    column, reason = LEFT_OUT[case]
    with_it = store.ingest(study.select(pl.all().exclude("g"), q=column, g="g"), "d", label=LABELS)
    assert stored().names == {"features": ["f", "g"]}
    (warning,) = [text for text in notes.messages if text.startswith("Left out")]
    assert reason in warning and ": q. To keep one" in warning
    assert "2 features: f, g" in notes.text
    assert with_it["fingerprint"][0] == store.ingest(study, "clean", label=LABELS)["fingerprint"][0]


@pytest.mark.parametrize("case", KEPT)
def test_a_real_feature_stays(store, stored, study, case):
    store.ingest(study.with_columns(q=KEPT[case]), "d", label=LABELS)
    assert stored().names == {"features": ["f", "g", "q"]}


def test_columns_keeps_one_now_and_later(store, stored, study):
    study = study.with_columns(q=pl.col("y") * 7, n=row)
    store.ingest(study.filter(person < 2), "d", label=LABELS, columns=["*", "q"])
    store.ingest(study.filter(person >= 2), "d")
    assert (stored("3").names, stored().sequences) == ({"features": ["f", "g", "q"]}, ["0", "1", "2", "3"])


def test_the_verdict_is_the_same_for_one_table_and_for_many_files(store, study, tmp_path):
    # One file alone cannot show that `song` is an id, and in the first, `q` looks like a counter.
    study = study.with_columns(song=person + 40, q=pl.when(person == 0).then(row).otherwise(noise(1)))
    (tmp_path / "many").mkdir()
    for (name,), rows in study.group_by("sequence"):
        rows.write_parquet(tmp_path / f"many/{name}.parquet")
    one, many = (
        store.ingest(source, key, label=LABELS) for key, source in (("a", study), ("b", tmp_path / "many"))
    )
    assert (one["fingerprint"][0], many["features"][0]) == (many["fingerprint"][0], 3)


@pytest.mark.parametrize("units", ["features", 1])
def test_a_copy_is_found_where_labels_have_their_own_file(paired, recording, units):
    table = recording(900)
    features = table.select("time", "f", code=pl.col("y") + 1).write_csv()
    assert paired(features, table.select("time", "y").write_csv(), units=units).names == {"features": ["f"]}


def test_a_copy_is_found_among_clips_of_one_row(store, stored):
    random = np.random.default_rng(0)
    emotion = random.integers(0, 4, 40)
    clips = {"sequence": np.arange(40), "f": random.normal(size=40), "count": random.integers(0, 30, 40)}
    store.ingest(pl.DataFrame(clips | {"q": emotion * 3 % 4, "y": emotion}), "d", label="y")
    assert stored().names == {"features": ["f", "count"]}


def test_a_few_rows_prove_nothing(store, stored):
    store.ingest(pl.DataFrame({"f": [1, 2, 3, 4], "g": [0, 0, 7, 7], "y": [0, 0, 1, 1]}), "d", label="y")
    assert stored().names == {"features": ["f", "g"]}


def test_a_name_alone_does_not_make_an_id(store, stored, recording):
    table = recording().with_columns(index=pl.col("f") ** 2, input=pl.col("g") ** 2, musicId=4, success=0)
    store.ingest(table.with_columns(pl.col("f").abs().alias("Valence(mean)")), "d", label="y")
    assert stored().names == {"features": ["f", "g", "index", "input", "success"]}


@pytest.fixture
def keeps(store, stored):
    def ingest(column, **others):
        noise = np.random.default_rng(0).normal(size=len(column))
        table = pl.DataFrame({"f": noise, "q": column, **others})
        store.ingest(table, "d", label="y" if "y" in others else ())
        return "q" in stored().names["features"]

    return ingest


FEW = np.arange(20)


@pytest.mark.parametrize(
    "clock", [(FEW * 1000 / 30).round(), (FEW / 30).round(3), (FEW / 30).round(2), 8.6e10 + FEW * 1000]
)
def test_a_rounded_clock_shows_in_a_few_rows(keeps, clock):
    assert not keeps(clock)


@pytest.mark.parametrize(("count", "kept"), [(4, True), (6, False), (8, False)])
def test_a_copy_of_a_label_of_whole_sequences(keeps, count, kept):
    sequence = np.repeat(np.arange(count), 50)
    assert keeps(sequence % 2, sequence=sequence, y=np.array(["calm", "stress"])[sequence % 2]) == kept


@pytest.mark.parametrize(
    ("column", "kept"),
    [(20240101 + FEW % 9, False), (FEW * 7 % 20 + 100, False), (FEW**2, True), (1.1e9 + FEW**2 * 2e6, True)],
    ids=["a date", "an id", "a count", "a power"],
)
def test_ids_and_dates_with_a_row_for_each_sequence(keeps, column, kept):
    assert keeps(column, sequence=FEW) == kept


def test_a_rising_signal_does_not_give_away_two_phases(keeps):
    rises = np.random.default_rng(1).exponential(0.01, 400)
    assert keeps(2 + rises.cumsum(), y=np.repeat([0, 1], 200))


def test_one_change_beside_a_short_drifting_rating_is_no_copy(keeps):
    assert keeps(np.repeat([1, 0.8], [9, 6]), y=np.linspace(5, 6, 15))


def test_a_feature_that_rests_while_a_short_rating_rests_is_no_copy(keeps):
    assert keeps([0.0] * 9 + [0.3, 0.2, 0.2, 0, 0, 0], y=[5.0] * 9 + [4.9, 4.2, 4.4, 4.6, 4.3, 5])


@pytest.mark.parametrize(
    ("ordinary", "far"),
    [
        (range(1, 6), [888]),
        (range(1, 8), [98, 99]),
        (np.linspace(1, 7, 50), [-999, -998, -997, -996]),
        ([0, 1], [255]),
        ([0], [-999]),
        (range(101), [999]),
        ([5, 8.85, 8.9, 8.95], []),
        ([1, 1.1, 1.2, 9], []),
        ([1, 11, 12], []),
        ([-3, 0, 1], []),
        ([0, 255], []),
    ],
)
def test_a_far_label_is_many_times_the_size_of_the_others(ordinary, far):
    assert far_values(np.sort(np.array([*ordinary, *far], float))) == far
