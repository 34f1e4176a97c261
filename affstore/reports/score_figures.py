"""Figures of scores. WA is never drawn without UA."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from matplotlib.figure import Figure as Canvas
from matplotlib.ticker import MaxNLocator

from affstore.experiments.results import Row, system_name
from affstore.experiments.tallies import NAMES, LevelTally
from affstore.options.training import SYSTEMS
from affstore.reports.drawing import GREY, LOOKS, WIDTH, Look, heatmap, legend, panels, short

LOOK = dict(zip(SYSTEMS, LOOKS, strict=True))
# By target: the two scores that are drawn, the one that orders the subjects, and the best constant answer.
_DRAWN = {"level": ("wa", "ua"), "value": ("ccc", "rmse")}
_MAIN = {"level": "ua", "value": "ccc"}
CONSTANT = {"level": "commonest level", "value": "mean rating"}
_BASELINE: Look = {"color": GREY, "linewidth": 0.8, "linestyle": (0, (6, 3))}
_MOST_NAMED_SUBJECTS = 50
ByDimension = Mapping[str, Sequence[Row]]


class Emissions(NamedTuple):
    system: str
    heading: str
    observations: list[str]
    levels: list[str]
    probabilities: np.ndarray


def _dots(system: str) -> Look:
    return LOOK[system] | {"linestyle": "none", "markersize": 8 if system == "auto" else 5}


def _dot_legend(canvas: Canvas, systems: set[str], *more: tuple[str, Look]) -> None:
    legend(canvas, [*((system, _dots(system)) for system in SYSTEMS if system in systems), *more])


def architectures(canvas: Canvas, points: Sequence[Row], shown: ByDimension, measure: str) -> None:
    """Each point has a `dimension`, a `system`, and `WA`, `WA low`, `WA high` and so on for each score."""
    dimensions = list(dict.fromkeys(point["dimension"] for point in points))
    systems = [system for system in SYSTEMS if any(point["system"] == system for point in points)]
    target, grid = shown[dimensions[0]][0]["target"], panels(canvas, 2, 2 if len(dimensions) <= 4 else 1, 2.7)
    for axes, score in zip(grid, _DRAWN[target], strict=True):
        name = NAMES[score]
        for point in points:
            x = dimensions.index(point["dimension"]) + 0.15 * (
                systems.index(point["system"]) - (len(systems) - 1) / 2
            )
            if point[f"{name} low"] is not None:
                axes.vlines(x, point[f"{name} low"], point[f"{name} high"], LOOK[point["system"]]["color"])
            axes.plot(x, np.array(point[name], float), **_dots(point["system"]))
        for x, dimension in enumerate(dimensions):
            axes.plot([x - 0.42, x + 0.42], [shown[dimension][0]["tally"].baseline(score)] * 2, **_BASELINE)
        names = [short(dimension, 16) for dimension in dimensions]
        crowded = max(map(len, names)) * len(names) > (44 if len(names) <= 4 else 90)
        axes.set_xticks(range(len(names)), names, rotation=45 * crowded, ha="right" if crowded else "center")
        axes.set(ylabel=measure + name, xlim=(-0.6, len(names) - 0.4))
        axes.grid(axis="y", alpha=0.25)
    _dot_legend(canvas, set(systems), (CONSTANT[target], _BASELINE))


def against_k(canvas: Canvas, swept: Mapping[str, Mapping[str, Sequence[Row]]], shown: ByDimension) -> None:
    """`swept` holds each dimension's and system's rows, in the order of k."""
    grid = iter(panels(canvas, 2 * len(swept), 2, 2.1))
    for dimension, systems in swept.items():
        for score, axes in zip(LevelTally.scores, grid, strict=False):
            for system, rows in systems.items():
                axes.plot([row["k_min"] for row in rows], [row[score] for row in rows], ms=3, **LOOK[system])
            axes.axhline(shown[dimension][0]["tally"].baseline(score), **_BASELINE)
            axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
            axes.set(
                title=short(dimension, 40), xlabel="k (for b and c, the smallest k)", ylabel=score.upper()
            )
    present = [system for system in SYSTEMS if any(system in systems for systems in swept.values())]
    legend(canvas, [*((system, LOOK[system]) for system in present), (CONSTANT["level"], _BASELINE)])


def gains(canvas: Canvas, rows: Sequence[Row]) -> None:
    entropy = {row["dimension"]: row["entropy rate"] for row in rows}
    order = sorted(entropy, key=entropy.__getitem__)
    grid = panels(canvas, 2, 2, 0.4 * len(order) + 0.7)
    systems = [system for system in SYSTEMS if any(row["system"] == system for row in rows)]
    for axes, score in zip(grid, LevelTally.scores, strict=True):
        for row in rows:
            y = order.index(row["dimension"]) + 0.2 * (systems.index(row["system"]) - (len(systems) - 1) / 2)
            axes.plot(row[f"{score.upper()} gain"], y, **_dots(row["system"]))
        axes.axvline(0, color=GREY, linewidth=0.8)
        axes.xaxis.set_major_locator(MaxNLocator(5))
        axes.set(xlabel=f"{score.upper()} gain over one-stage", ylim=(len(order) - 0.5, -0.5), yticks=[])
    grid[0].set_yticks(
        range(len(order)), [f"{short(name)}\n{entropy[name]:.3f} bits a unit" for name in order]
    )
    _dot_legend(canvas, set(systems))


def subjects(canvas: Canvas, rows: Sequence[Row]) -> None:
    names = ["(unknown)" if name is None else short(name, 14) for name in rows[0]["tally"].subjects]
    target = rows[0]["target"]
    order = np.argsort(np.mean([row["tally"].own(_MAIN[target]) for row in rows], axis=0), kind="stable")
    named = len(names) <= _MOST_NAMED_SUBJECTS
    grid = panels(canvas, 2, 1, 1.9)
    for axes, score in zip(grid, _DRAWN[target], strict=True):
        for place, row in enumerate(rows):
            x = np.arange(len(names)) + 0.13 * (place - (len(rows) - 1) / 2)
            look: Look = _dots(row["system"]) | ({} if named else {"markersize": 2, "rasterized": True})
            axes.plot(x, row["tally"].own(score)[order], **look)
        axes.set(ylabel=score.upper(), xticks=range(len(names)) if named else [], xticklabels=[])
        axes.grid(alpha=0.25)
    if named:
        upright = max(map(len, names)) * len(names) > 80
        grid[1].set_xticklabels([names[place] for place in order], rotation=90 * upright, size=8)
    grid[1].set_xlabel(f"subject, in order of mean {NAMES[_MAIN[target]]}")
    legend(canvas, [(system_name(row), _dots(row["system"])) for row in rows])


def traces(canvas: Canvas, rows: Sequence[Row], sequences: Sequence[tuple[str, list[pl.DataFrame]]]) -> None:
    """A panel for each titled sequence, which has a table of units for each row."""
    looks: list[tuple[str, Look]] = [("rating", {"color": "#BBBBBB", "linewidth": 3})]
    for row in rows:
        looks.append((system_name(row), {key: LOOK[row["system"]][key] for key in ("color", "linestyle")}))
    for axes, (title, runs) in zip(panels(canvas, len(sequences), 1, 2.0), sequences, strict=True):
        lines = [runs[0]["value"], *(units["expected_value"] for units in runs)]
        for line, (_, look) in zip(lines, looks, strict=True):
            axes.stairs(line.to_numpy(), baseline=None, rasterized=len(line) > 1000, **look)
        axes.set_title(title, loc="left")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
        axes.set(xlim=(0, len(lines[0])), xlabel="unit", ylabel="value")
    legend(canvas, looks)


def sequence_means(canvas: Canvas, rows: Sequence[Row], runs: Sequence[pl.DataFrame]) -> None:
    for axes, row, means in zip(panels(canvas, len(rows), 3, 2.5, 3), rows, runs, strict=True):
        look: Look = _dots(row["system"]) | {"markersize": 3, "alpha": 0.5, "rasterized": len(means) > 1000}
        axes.plot(means["value"], means["expected_value"], **look)
        ends = [min(axes.get_xlim() + axes.get_ylim()), max(axes.get_xlim() + axes.get_ylim())]
        axes.plot(ends, ends, color=GREY, linewidth=0.8)
        axes.set(title=system_name(row), xlabel="rating", ylabel="prediction", xlim=ends, ylim=ends)


def confusions(canvas: Canvas, rows: Sequence[Row]) -> None:
    names = rows[0]["level_names"]
    small = len(names) == 2 and max(map(len, names)) <= 8
    columns = (3 if len(rows) > 4 else 4) if small else 2
    grid = panels(
        canvas, len(rows), columns, 1.6 if small else min(3.0, 0.5 + 0.6 * len(names)), WIDTH / columns
    )
    for axes, row in zip(grid, rows, strict=True):
        counts = np.array(row["confusion"])
        texts = [[f"{count:,}" for count in line] for line in counts] if len(names) <= 6 else None
        heatmap(axes, counts / np.maximum(counts.sum(axis=1, keepdims=True), 1), names, names, texts)
        axes.set(title=system_name(row), xlabel="predicted level", ylabel="true level")


def emissions(canvas: Canvas, tables: Sequence[Emissions]) -> None:
    levels = len(tables[0].levels)
    height = 0.8 + 0.22 * min(levels, 8) + (0.8 if levels > 2 else 0)
    for axes, table in zip(panels(canvas, len(tables), 1, height), tables, strict=True):
        written = len(table.observations) <= 24 and levels <= 8
        texts = [[f"{p:.2f}" for p in line] for line in table.probabilities] if written else None
        heatmap(axes, table.probabilities, table.levels, table.observations, texts)
        axes.set(title=table.system, xlabel=short(table.heading, 60), ylabel="true level")
