"""The report's section on all runs, which also chooses the settings to show in detail."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from affstore.errors import OptionError
from affstore.experiments.references import Runs
from affstore.experiments.results import Row, add_counts, find_row, k_text, result_rows
from affstore.experiments.tallies import NAMES, LevelTally
from affstore.options.training import SYSTEMS
from affstore.reports.parts import Heading, Note, Part, Table, filled
from affstore.reports.setting_section import setting_section, with_interval
from affstore.reports.settings import Setting, settings_of
from affstore.reports.source import Source

_MOST_IN_DETAIL = 3


def runs_section(source: Source, runs: Runs, named: Sequence[str]) -> Iterator[Part]:
    yield Heading("Runs", 2)
    rows = [row for row in result_rows(source.queries) if row["dimension"] in source.described]
    settings = settings_of(source.dataset, rows)
    detailed = _asked_for(settings, rows, runs, named) if named else _latest(settings)
    if not rows:
        yield Note(
            "There are no runs yet. `affstore train` or `affstore sweep` makes some; then write this "
            "report again."
        )
        return
    groups = _unit_groups(settings)
    yield Table(
        "settings",
        "A setting is a set of runs on the same data, with the same folds and options. Options that are "
        "not listed have their defaults. Only settings in the same group were scored on the same units and "
        "labels.",
        [
            {
                "setting": setting.number,
                "options": setting.description,
                "data": "current" if setting.current else "since changed",
                "group": groups[setting.number],
                "runs": len({row["run_id"] for row in setting.rows}),
                "latest (UTC)": f"{setting.rows[-1]['finished']:%Y-%m-%d %H:%M}",
            }
            for setting in settings
        ],
    )
    current, earlier = ([setting for setting in settings if setting.current == now] for now in (True, False))
    yield Table(
        "scores",
        "Held-out scores. WA is the share of units that are right, and UA the mean recall of the levels. A "
        "sweep is shown at a k that its scores did not choose. Compare rows only within a group.",
        _side_by_side(current, groups),
    )
    yield Table(
        "value-scores",
        "Held-out scores of the runs on values. CCC is Lin's concordance, with a 95% interval over subjects "
        "where there are enough, and RMSE is in the ratings' units. Compare rows only within a group.",
        _value_scores(source, current, groups),
    )
    if earlier:
        yield Note(
            f"{len(earlier)} setting(s) predate a change to the data or its levels. They have tables of "
            "their own and are in no figure. `affstore retrain RUN` repeats a run on today's data."
        )
        caption = "Scores from before the data or its levels changed."
        yield Table("earlier-scores", caption, _side_by_side(earlier, groups), folded=True)
        caption = "Scores of runs on values from before the data changed."
        yield Table("earlier-value-scores", caption, _value_scores(source, earlier, groups), folded=True)
    every = [
        {"setting": setting.number, "dimension": row["dimension"], "system": row["system"], "k": k_text(row)}
        | {name: row[score] for score, name in NAMES.items()}
        | {"units": row["units"], "command": row["command"], "run": row["run_id"][:12]}
        for setting in reversed(settings)
        for row in setting.rows
    ]
    yield Table("all-results", "Every result, with the start of its run id.", filled(every), folded=True)
    if len(detailed) < len(current):
        yield Note(
            f"{len(detailed)} of {len(current)} current settings follow in detail. `--run RUN` chooses "
            "others."
        )
    for setting in detailed:
        yield from setting_section(source, setting)


def _latest(settings: Sequence[Setting]) -> list[Setting]:
    """The latest sweep's setting, and then the latest others."""
    current = [setting for setting in settings if setting.current]
    current.sort(key=lambda setting: setting.rows[-1]["finished"], reverse=True)
    swept = [setting for setting in current if setting.swept][:1]
    return [*swept, *(setting for setting in current if not swept or setting is not swept[0])][
        :_MOST_IN_DETAIL
    ]


def _asked_for(
    settings: Sequence[Setting], rows: Sequence[Row], runs: Runs, named: Sequence[str]
) -> list[Setting]:
    for reference in named:
        row = find_row(rows, runs, reference, "on this report's dataset and dimensions")
        setting = next(setting for setting in settings if row in setting.rows)
        if not setting.current:
            raise OptionError(
                f"Run {row['run_id']} predates a change to the data or its levels, so it cannot be drawn "
                "beside today's labels. Repeat it with `affstore retrain`."
            )
        if any(
            one is not row and all(one[key] == row[key] for key in ("dimension", "system"))
            for one in setting.pinned
        ):
            raise OptionError(
                f"A report shows one run of system {row['system']} on {row['dimension']!r} for each setting. "
                "`affstore compare` tests two against each other."
            )
        setting.pinned.append(row)
    return [setting for setting in settings if setting.pinned]


def _unit_groups(settings: Sequence[Setting]) -> dict[int, int]:
    """Number settings alike if they scored the same units and levels on the dimensions they share."""
    groups: list[dict[str, str]] = []
    numbers = {}
    for setting in settings:
        scored = {row["dimension"]: row["scored"] for row in setting.rows}
        same = (
            {scored[name] == group[name] for name in scored.keys() & group.keys()} == {True}
            for group in groups
        )
        place = next((place for place, fits in enumerate(same) if fits), len(groups))
        if place == len(groups):
            groups.append({})
        groups[place] |= scored
        numbers[setting.number] = place + 1
    return numbers


def _value_scores(source: Source, settings: Sequence[Setting], groups: dict[int, int]) -> list[Row]:
    listed = [(one.number, row) for one in settings if one.target == "value" for row in one.listed]
    listed.sort(
        key=lambda pair: (groups[pair[0]], pair[1]["dimension"], pair[0], SYSTEMS.index(pair[1]["system"]))
    )
    if listed:
        add_counts(source.queries, [row for _, row in listed])
    return [
        {"group": groups[number], "dimension": row["dimension"], "setting": number}
        | {"system": row["system"], "k": k_text(row)}
        | with_interval(row, "ccc")
        | {NAMES[score]: row[score] for score in ("pearson", "rmse")}
        for number, row in listed
    ]


def _side_by_side(settings: Sequence[Setting], groups: dict[int, int]) -> list[Row]:
    settings = [setting for setting in settings if setting.target == "level"]
    dimensions = sorted({name for setting in settings for name in setting.shown})
    table = []
    for setting in sorted(settings, key=lambda setting: groups[setting.number]):
        lines: dict[tuple[int, int], dict[str, Row]] = {}
        for row in setting.listed:
            lines.setdefault((SYSTEMS.index(row["system"]), row["k_min"]), {})[row["dimension"]] = row
        for _, found in sorted(lines.items()):
            one = next(iter(found.values()))
            line = {
                "group": groups[setting.number],
                "setting": setting.number,
                "system": one["system"],
                "k": k_text(one),
            }
            line |= {
                f"{NAMES[score]}: {name}": found.get(name, {}).get(score)
                for name in dimensions
                for score in (*LevelTally.scores, "sequence_wa", "sequence_ua")
            }
            for score in LevelTally.scores if len(dimensions) > 1 else ():
                whole = len(found) == len(dimensions)
                line[f"mean {NAMES[score]}"] = fmean(row[score] for row in found.values()) if whole else None
            table.append(line)
    return filled(table)
