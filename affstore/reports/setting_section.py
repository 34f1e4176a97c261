"""One setting in detail: its systems compared over subjects, its sweep, and then each dimension."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import combinations

import numpy as np

from affstore.experiments.observations import observation_names
from affstore.experiments.results import Row, add_counts, k_text, system_name
from affstore.experiments.significance import SCORES, caveats, holm, interval, paired
from affstore.options.training import PAPER_SYSTEMS
from affstore.reports import drawing, score_figures
from affstore.reports.parts import Figure, Heading, Note, Part, Table
from affstore.reports.settings import Setting
from affstore.reports.source import MOST_UNITS, Source
from affstore.reports.sweep_section import sweep_section


def setting_section(source: Source, setting: Setting) -> Iterator[Part]:
    yield Heading(f"Setting {setting.number}: {setting.description}", 2)
    add_counts(source.queries, [row for rows in setting.shown.values() for row in rows])
    yield from map(Note, setting.warnings())
    parts = [*_over_subjects(setting), *_gains(source, setting), *sweep_section(setting)]
    for dimension, rows in setting.shown.items():
        parts += [Heading(f"Dimension {dimension}"), *_timelines(source, dimension, rows)]
        parts += [*_confusions(dimension, rows), *_subjects(dimension, rows), *_emissions(dimension, rows)]
    for part in parts:
        if isinstance(part, Table | Figure):
            part.name = f"setting{setting.number}-{part.name}"
        yield part


def _over_subjects(setting: Setting) -> Iterator[Part]:
    yield Heading("Systems compared over subjects")
    notes: dict[str, list[str]] = {}
    for dimension, rows in setting.shown.items():
        for note in caveats(rows[0]["tally"]):
            notes.setdefault(note, []).append(dimension)
    for note, names in notes.items():
        yield Note(note if len(names) == len(setting.shown) else f"For {', '.join(names)}: {note}")
    points = []
    for row in (row for rows in setting.shown.values() for row in rows):
        point = {"dimension": row["dimension"], "system": row["system"], "k": k_text(row)}
        for score, name in zip(SCORES, map(str.upper, SCORES), strict=True):
            low, high = interval(row["tally"], score)
            point |= {name: row[score], f"{name} low": low, f"{name} high": high}
        known = sum(subject is not None for subject in row["tally"].subjects)
        points.append(
            point | {"majority WA": row["majority_wa"], "units": row["units"], "subjects": known or None}
        )
    bounded = any(point["WA low"] is not None for point in points)
    caption = "Held-out scores" + (", with 95% intervals over subjects." if bounded else ".")
    systems = "; ".join(dict.fromkeys(system_name(row) for rows in setting.shown.values() for row in rows))
    yield Figure(
        "systems",
        f"{caption} Systems: {systems}. The dashed line is the score of always answering the commonest "
        "level.",
        partial(score_figures.architectures, points=points, shown=setting.shown, measure=""),
    )
    filled = [name for name in points[0] if any(point[name] is not None for point in points)]
    yield Table("systems", caption, [{name: point[name] for name in filled} for point in points])
    yield Table(
        "paired-tests",
        "Each system minus another, with a 95% interval and a two-sided paired test over subjects. Both "
        "allow for cross-validation where it was used. Holm's correction is over the pairs of one "
        "dimension and score. Better and worse count subjects.",
        [test for rows in setting.shown.values() if rows[0]["tally"].enough for test in _paired_tests(rows)],
    )


def _paired_tests(rows: Sequence[Row]) -> Iterator[Row]:
    pairs = list(combinations(rows, 2))
    for score in SCORES:
        tests = [paired(row["tally"], other["tally"], score) for other, row in pairs]
        for (other, row), test, corrected in zip(
            pairs, tests, holm([test["p"] for test in tests]), strict=True
        ):
            yield (
                {"dimension": row["dimension"], "score": score.upper()}
                | {"system": system_name(row), "other": system_name(other)}
                | {name: test[name] for name in ("difference", "low", "high", "p")}
                | {"p (Holm)": corrected, "better": test["better"], "worse": test["worse"]}
            )


def _gains(source: Source, setting: Setting) -> Iterator[Part]:
    gains = [
        {"dimension": dimension, "entropy rate": entropy, "system": row["system"], "k": k_text(row)}
        | {f"{score.upper()} gain": row[score] - first[score] for score in SCORES}
        for dimension, (first, *later) in setting.shown.items()
        if first["system"] == "one-stage"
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


def _timelines(source: Source, dimension: str, rows: Sequence[Row]) -> Iterator[Part]:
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
        units = source.queries.rows(
            """SELECT run_id, level::DOUBLE AS level, predicted::DOUBLE AS predicted FROM predictions
            WHERE list_contains(?, run_id) AND sequence = ? AND unit < ? ORDER BY unit""",
            [[row["run_id"] for row in kept], sequence, MOST_UNITS],
        )
        truth = units.filter(run_id=kept[0]["run_id"])["level"].to_numpy()
        lanes = [drawing.Lane("truth", names, truth, drawing.GREY, truth)]
        for row in kept:
            predicted, colour = (
                units.filter(run_id=row["run_id"])["predicted"],
                score_figures.LOOK[row["system"]]["color"],
            )
            lanes.append(drawing.Lane(system_name(row), names, predicted.to_numpy(), colour, truth))
        drawn.append((f"{drawing.short(dimension)}, {source.title(sequence)}", lanes))
    if not drawn:
        yield Note("There is no timeline, because these runs held out none of the sequences to draw.")
        return
    caption = (
        f"Held-out predictions of {dimension} (lines) over the truth (grey), in {source.drawn_sequences}."
    )
    yield Figure(f"timelines-{dimension}", caption, partial(drawing.timelines, sequences=drawn))


def _confusions(dimension: str, rows: Sequence[Row]) -> Iterator[Part]:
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
    caption = (
        f"Scores of each subject on {dimension}. A subject's UA is over the levels that the subject shows."
    )
    yield Figure(f"subjects-{dimension}", caption, partial(score_figures.subjects, rows=rows))
    own = {f"{score.upper()}: {row['system']}": row["tally"].own(score) for row in rows for score in SCORES}
    scores = [
        {"subject": subject, "units": int(units.sum()), "levels": int(np.count_nonzero(units))}
        | {name: values[place] for name, values in own.items()}
        for place, (subject, units) in enumerate(zip(tally.subjects, tally.units, strict=True))
    ]
    yield Table(f"subjects-{dimension}", caption, scores, folded=True)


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
