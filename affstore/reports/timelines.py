"""A setting's held-out predictions beside the truth: levels or values, over time or for each sequence."""

from collections.abc import Iterator, Sequence
from functools import partial

import polars as pl

from affstore.experiments.results import Row, system_name
from affstore.reports import drawing, score_figures
from affstore.reports.parts import Figure, Note, Part
from affstore.reports.source import MOST_UNITS, Source, thirds

_NONE_HELD_OUT = Note("There is no timeline, because these runs held out none of the sequences to draw.")


def timelines(source: Source, dimension: str, rows: Sequence[Row]) -> Iterator[Part]:
    if rows[0]["target"] == "value":
        yield from _values(source, dimension, rows)
    elif dimension in source.changing or source.named:
        yield from _levels(source, dimension, rows)


def _levels(source: Source, dimension: str, rows: Sequence[Row]) -> Iterator[Part]:
    kept = [row for row in rows if row["command"] != "sweep"]
    if lacking := [row["system"] for row in rows if row["command"] == "sweep"]:
        yield Note(
            f"There is no timeline for {', '.join(lacking)}, because a sweep keeps no predictions. "
            "`affstore train` with the same options provides them."
        )
    if not kept:
        return
    held_out = source.queries.rows(
        "SELECT DISTINCT sequence FROM predictions WHERE run_id = ?", [kept[0]["run_id"]]
    )
    drawn, names = [], kept[0]["level_names"]
    for sequence in source.sequences_to_draw([dimension], set(held_out["sequence"])):
        runs = _units(source, kept, sequence)
        truth = runs[0]["level"].to_numpy()
        lanes = [drawing.Lane("truth", names, truth, drawing.GREY, truth)]
        for row, units in zip(kept, runs, strict=True):
            colour = score_figures.LOOK[row["system"]]["color"]
            lanes.append(drawing.Lane(system_name(row), names, units["predicted"].to_numpy(), colour, truth))
        drawn.append((f"{drawing.short(dimension)}, {source.title(sequence)}", lanes))
    caption = (
        f"Held-out predictions of {dimension} (lines) over the truth (grey), in {source.drawn_sequences}."
    )
    draw = partial(drawing.timelines, sequences=drawn)
    yield Figure(f"timelines-{dimension}", caption, draw) if drawn else _NONE_HELD_OUT


def _values(source: Source, dimension: str, rows: Sequence[Row]) -> Iterator[Part]:
    runs = [
        source.queries.rows(
            """SELECT sequence, avg(value) AS value, avg(expected_value) AS expected_value,
                max(value) > min(value) AS changes, stddev_pop(value)::FLOAT AS spread
            FROM predictions WHERE run_id = ? AND value IS NOT NULL GROUP BY ALL ORDER BY spread, sequence""",
            [row["run_id"]],
        )
        for row in rows
    ]
    yield Figure(
        f"sequences-{dimension}",
        f"Each held-out sequence's mean prediction of {dimension} against its mean rating. They are equal on "
        "the diagonal.",
        partial(score_figures.sequence_means, rows=rows, runs=runs),
    )
    changing = runs[0].filter("changes")["sequence"].to_list()
    if not changing and not source.named:
        return
    chosen = (
        [name for name in source.named if name in runs[0]["sequence"]] if source.named else thirds(changing)
    )
    drawn = [
        (f"{drawing.short(dimension)}, {source.title(name)}", _units(source, rows, name)) for name in chosen
    ]
    which = source.drawn_sequences if source.named else "sequences whose ratings have a typical spread"
    caption = f"The rating of {dimension} and its held-out predictions over time, in {which}."
    draw = partial(score_figures.traces, rows=rows, sequences=drawn)
    yield Figure(f"timelines-{dimension}", caption, draw) if drawn else _NONE_HELD_OUT


def _units(source: Source, rows: Sequence[Row], sequence: str) -> list[pl.DataFrame]:
    """Each run's predictions of the sequence, as far as it is drawn."""
    units = source.queries.rows(
        """SELECT run_id, unit, level::DOUBLE AS level, predicted::DOUBLE AS predicted, value, expected_value
        FROM predictions WHERE list_contains(?, run_id) AND sequence = ? AND unit < ? ORDER BY unit""",
        [[row["run_id"] for row in rows], sequence, MOST_UNITS],
    )
    return [units.filter(run_id=row["run_id"]) for row in rows]
