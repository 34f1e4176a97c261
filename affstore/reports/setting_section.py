"""One setting in detail: its systems compared over subjects, its sweep, and then each dimension."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import combinations

import numpy as np
import polars as pl

from affstore.experiments.observations import observation_names
from affstore.experiments.results import Row, add_counts, k_text, system_name
from affstore.experiments.significance import caveats, enough, holm, interval, paired
from affstore.experiments.tallies import NAMES, LevelTally
from affstore.options.training import PAPER_SYSTEMS
from affstore.reports import score_figures
from affstore.reports.parts import Figure, Heading, Note, Part, Table, filled
from affstore.reports.settings import Setting
from affstore.reports.source import Source
from affstore.reports.sweep_section import sweep_section
from affstore.reports.timelines import timelines


def setting_section(source: Source, setting: Setting) -> Iterator[Part]:
    yield Heading(f"Setting {setting.number}: {setting.description}", 2)
    add_counts(source.queries, [row for rows in setting.shown.values() for row in rows])
    yield from map(Note, setting.warnings())
    parts = [*_over_subjects(setting), *_gains(source, setting), *sweep_section(setting)]
    for dimension, rows in setting.shown.items():
        parts += [Heading(f"Dimension {dimension}"), *timelines(source, dimension, rows)]
        parts += [*_confusions(dimension, rows), *_subjects(dimension, rows), *_emissions(dimension, rows)]
    for part in parts:
        if isinstance(part, Table | Figure):
            part.name = f"setting{setting.number}-{part.name}"
        yield part


def with_interval(row: Row, score: str) -> Row:
    """A table's cells for one score of a row that has its `tally`."""
    name, (low, high) = NAMES[score], interval(row["tally"], score)
    return {name: row[score], f"{name} low": low, f"{name} high": high}


def _over_subjects(setting: Setting) -> Iterator[Part]:
    yield Heading("Systems compared over subjects")
    notes: dict[str, list[str]] = {}
    for dimension, rows in setting.shown.items():
        for note in dict.fromkeys(note for row in rows for note in caveats(row["tally"])):
            notes.setdefault(note, []).append(dimension)
    for note, names in notes.items():
        yield Note(note if len(names) == len(setting.shown) else f"For {', '.join(names)}: {note}")
    points = []
    for row in (row for rows in setting.shown.values() for row in rows):
        point = {"dimension": row["dimension"], "system": row["system"], "k": k_text(row)}
        for score in row["tally"].scores:
            point |= with_interval(row, score)
        point |= {
            NAMES[score]: row[score] for score in ("majority_wa", "macro_f1", "sequence_wa", "sequence_ua")
        }
        known = sum(subject is not None for subject in row["tally"].subjects)
        points.append(point | {"units": row["units"], "subjects": known or None})
    bounded = any(name.endswith(" low") for name in filled(points)[0])
    caption = "Held-out scores" + (", with 95% intervals over subjects." if bounded else ".")
    systems = "; ".join(dict.fromkeys(system_name(row) for rows in setting.shown.values() for row in rows))
    yield Figure(
        "systems",
        f"{caption} Systems: {systems}. The dashed line is the score of always answering the "
        f"{score_figures.CONSTANT[setting.target]}.",
        partial(score_figures.architectures, points=points, shown=setting.shown, measure=""),
    )
    yield Table("systems", caption, filled(points))
    yield Table(
        "paired-tests",
        "Each system minus another, with a 95% interval and a two-sided paired test over subjects. Both "
        "allow for cross-validation where it was used. Holm's correction is over the pairs of one "
        "dimension and score. Better and worse count subjects.",
        [test for rows in setting.shown.values() if enough(rows[0]["tally"]) for test in _paired_tests(rows)],
    )


def _paired_tests(rows: Sequence[Row]) -> Iterator[Row]:
    pairs = list(combinations(rows, 2))
    for score in rows[0]["tally"].scores:
        tests = [paired(row["tally"], other["tally"], score) for other, row in pairs]
        for (other, row), test, corrected in zip(
            pairs, tests, holm([test["p"] for test in tests]), strict=True
        ):
            yield (
                {"dimension": row["dimension"], "score": NAMES[score]}
                | {"system": system_name(row), "other": system_name(other)}
                | {name: test[name] for name in ("difference", "low", "high", "p")}
                | {"p (Holm)": corrected, "better": test["better"], "worse": test["worse"]}
            )


def _gains(source: Source, setting: Setting) -> Iterator[Part]:
    gains = [
        {"dimension": dimension, "entropy rate": entropy, "system": row["system"], "k": k_text(row)}
        | {f"{score.upper()} gain": row[score] - first[score] for score in LevelTally.scores}
        for dimension, (first, *later) in setting.shown.items()
        if setting.target == "level"
        and first["system"] == "one-stage"
        and (entropy := source.described[dimension]["entropy_rate"]) is not None
        # Any other pair differs in more than the HMM.
        for row in later
        if row["system"] in PAPER_SYSTEMS and row["k_min"] == first["k_min"]
    ]
    if gains:
        yield Heading("Gain from the HMM")
        caption = "Each system's gain over one-stage at the same k, beside the dimension's entropy rate."
        yield Figure("hmm-gain", caption, partial(score_figures.gains, rows=gains))
        yield Table("hmm-gain", caption, gains, folded=True)


def _confusions(dimension: str, rows: Sequence[Row]) -> Iterator[Part]:
    if rows[0]["target"] == "value":
        return
    caption = f"Confusion matrices for {dimension}, in held-out units."
    draw = partial(score_figures.confusions, rows=rows)
    yield Figure(f"confusions-{dimension}", f"{caption} The shade is the share of the true level.", draw)
    counts = [
        {"system": system_name(row), "true level": level}
        | {f"predicted {name}": count for name, count in zip(row["level_names"], line, strict=True)}
        for row in rows
        for level, line in zip(row["level_names"], row["confusion"], strict=True)
    ]
    yield Table(f"confusions-{dimension}", caption, counts, folded=True)


def _subjects(dimension: str, rows: Sequence[Row]) -> Iterator[Part]:
    tally = rows[0]["tally"]
    if tally.subjects == [None]:
        return
    columns = {"units": tally.sizes}
    if isinstance(tally, LevelTally):
        columns["levels"] = np.count_nonzero(tally.units, axis=1)
        remark = "A subject's UA is over the levels that the subject shows."
    else:
        remark = "A subject whose ratings are flat has a CCC of 0, and no Pearson's r."
    caption = f"Scores of each subject on {dimension}. {remark}"
    yield Figure(f"subjects-{dimension}", caption, partial(score_figures.subjects, rows=rows))
    for row in rows:
        columns |= {f"{NAMES[score]}: {row['system']}": row["tally"].own(score) for score in tally.scores}
    scores = pl.DataFrame({"subject": tally.subjects, **columns}).fill_nan(None)
    yield Table(f"subjects-{dimension}", caption, scores.to_dicts(), folded=True)


def _emissions(dimension: str, rows: Sequence[Row]) -> Iterator[Part]:
    tables = []
    for row in rows:
        if row["emissions"]:
            probabilities, levels = np.array(row["emissions"]), row["level_names"]
            heading, names = observation_names(probabilities.shape[1], row["system"], levels)
            whose = "first fold's model" if row["command"] == "sweep" else "saved model"
            tables.append(
                score_figures.Emissions(
                    f"{system_name(row)} ({whose})", heading, names, levels, probabilities
                )
            )
    if not tables:
        return
    caption = f"Emissions of each system's last HMM for {dimension}: p(observation | level)."
    yield Figure(f"emissions-{dimension}", caption, partial(score_figures.emissions, tables=tables))
    cells = [
        {
            "system": table.system,
            "level": table.levels[level],
            "observation": table.observations[seen],
            "probability": p,
        }
        for table in tables
        for (level, seen), p in np.ndenumerate(table.probabilities)
    ]
    yield Table(f"emissions-{dimension}", caption, cells, folded=True)
