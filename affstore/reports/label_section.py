"""The report's section on the labels. The statistics themselves are in `sql/`."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import combinations

import numpy as np
import polars as pl

from affstore.experiments.paper_statistics import FEWEST_LABEL_RUNS, mann_whitney
from affstore.experiments.results import Row
from affstore.experiments.significance import holm
from affstore.reports import drawing, label_figures
from affstore.reports.parts import Figure, Heading, Note, Part, Table
from affstore.reports.source import MOST_UNITS, Source


def label_section(source: Source) -> Iterator[Part]:
    yield Heading("Labels", 2)
    described = [row for row in source.described.values() if row["units"]]
    if not described:
        yield Note("This dataset has no labels. Ingest some with --label.")
        return
    yield Table(
        "entropy-rates",
        "Entropy rate of each dimension, in bits a unit. The lower it is, the more a unit's level tells of "
        "the next.",
        [
            {
                "dimension": row["dimension"],
                "level rule": row["rule"],
                "threshold": row["threshold"],
                "levels": len(row["levels"]),
                "labelled units": row["units"],
                "entropy rate": row["entropy_rate"],
            }
            for row in source.described.values()
        ],
    )
    changing = [row for row in described if row["dimension"] in source.changing]
    yield _clip_levels(source, [row for row in described if row["dimension"] not in source.changing])
    if changing:
        yield _traces(source, changing)
        yield from _transitions(changing)
        yield from _run_lengths(source, changing)
    if len(described) > 1:
        yield from _between_dimensions(source, described)


def _clip_levels(source: Source, described: Sequence[Row]) -> Table:
    return Table(
        "sequence-levels",
        "Dimensions on which no sequence changes its level, so that there are no transitions to show.",
        [
            {
                "dimension": row["dimension"],
                "level": name,
                "sequences": source.runs.filter(dimension=row["dimension"], level=level)[
                    "sequence"
                ].n_unique(),
                "share of units": row["shares"][level],
            }
            for row in described
            for level, name in enumerate(row["levels"])
        ],
    )


def _traces(source: Source, described: Sequence[Row]) -> Figure:
    drawn = []
    for sequence in source.sequences_to_draw([row["dimension"] for row in described]):
        units = source.queries.rows(
            "SELECT dimension, level FROM label_rows WHERE sequence = ? AND unit < ? ORDER BY unit",
            [sequence, MOST_UNITS],
        )
        lanes = []
        for row in described:
            levels = units.filter(dimension=row["dimension"])["level"].cast(float).to_numpy()
            levels = levels if len(levels) else np.full(source.drawn_units(sequence), np.nan)
            lanes.append(
                drawing.Lane(row["dimension"], row["levels"], levels, drawing.LOOKS[2]["color"], levels)
            )
        drawn.append((source.title(sequence), lanes))
    caption = f"Levels over time in {source.drawn_sequences}. A gap is unlabelled."
    return Figure("label-traces", caption, partial(drawing.timelines, sequences=drawn))


def _transitions(described: Sequence[Row]) -> Iterator[Part]:
    yield Heading("Transitions")
    yield Figure(
        "transitions",
        "The probability of each level, given that of the unit before. Transitions that never happen have "
        "no arrow or number.",
        partial(label_figures.transitions, described=described),
    )
    rows = [
        {
            "dimension": row["dimension"],
            "from": row["levels"][source],
            "to": row["levels"][target],
            "pairs": int(count),
            "probability": row["transitions"][source][target],
        }
        for row in described
        for (source, target), count in np.ndenumerate(row["transition_counts"])
        if count
    ]
    yield Table("transitions", "Transitions between adjacent labelled units.", rows, folded=True)


def _run_lengths(source: Source, described: Sequence[Row]) -> Iterator[Part]:
    yield Heading("Label runs")
    distances = source.queries.rows("SELECT dimension, level, distance FROM geometric_distance")
    distance = {(dimension, level): value for dimension, level, value in distances.rows()}
    rows = [
        {
            "dimension": row["dimension"],
            "level": row["levels"][runs["level"]],
            "share of units": row["shares"][runs["level"]],
            "label runs": runs["runs"],
            "mean length": runs["mean_length"],
            "SD of length": runs["sd_length"],
            "distance from geometric": distance.get((row["dimension"], runs["level"])),
        }
        for row in described
        for runs in row["run_lengths"]
    ]
    caption = (
        "Lengths of label runs, in units. The distance, from 0 to 1, is the largest gap between their "
        "survival curve and the geometric one of a first-order chain. It needs 10 label runs, and with few "
        "it is large by chance."
    )
    yield Table("label-runs", caption, rows, folded=len(rows) > 40)
    yield Figure(
        "label-run-lengths",
        "How long label runs last (solid), and how long they would in a first-order chain (dashed), for at "
        f"most the {label_figures.MOST_CURVES} commonest levels. A label run that a gap or the end of its "
        "sequence cuts short counts for as long as it was seen (Kaplan-Meier).",
        partial(label_figures.survival, described=described, curves=source.queries.rows("FROM run_survival")),
    )


def _between_dimensions(source: Source, described: Sequence[Row]) -> Iterator[Part]:
    yield Heading("Between dimensions")
    sizes = {row["dimension"]: len(row["levels"]) for row in described}
    runs = {name: source.runs.filter(dimension=name) for name in sizes if name in source.changing}
    rows: list[Row] = []
    for pair in combinations(runs, 2):
        binary = all(sizes[name] == 2 for name in pair)
        lengths = [
            runs[name].filter(pl.col("level") == 1 if binary else True)["length"].to_numpy() for name in pair
        ]
        if all(map(len, lengths)):
            row: Row = {
                "dimension": pair[0],
                "other": pair[1],
                "label runs": "higher level" if binary else "all levels",
            }
            rows.append(row | mann_whitney(*lengths))
    for row, p in zip(rows, holm([row["p"] for row in rows]), strict=True):
        row["p (Holm)"] = p
    yield Table(
        "label-run-tests",
        "Two-sided Mann-Whitney tests of label-run lengths between dimensions. They take label runs as "
        "independent, which those of one subject are not, so p is optimistic. It needs "
        f"{FEWEST_LABEL_RUNS} label runs on each side.",
        rows,
        folded=len(rows) > 40,
    )
    agreements = [
        row | ({} if sizes[row["dimension"]] == sizes[row["other"]] else {"agreement": None, "kappa": None})
        for row in source.queries.rows("SELECT * EXCLUDE dataset FROM dimension_agreement").to_dicts()
        if {row["dimension"], row["other"]} <= sizes.keys()
    ]
    yield Table(
        "dimension-agreement",
        "Agreement where both dimensions are labelled: the share of units at the same level and Cohen's "
        "kappa, if they have as many levels, and Pearson's correlation of the values.",
        agreements,
        folded=len(agreements) > 40,
    )
