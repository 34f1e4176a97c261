"""Figures of the labels alone. `described` holds rows of `stats`."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas
from matplotlib.patches import Circle, FancyArrowPatch
from matplotlib.ticker import MaxNLocator

from affstore.experiments.results import Row
from affstore.reports.drawing import GREY, LOOKS, Look, heatmap, panels, short

MOST_IN_A_DIAGRAM = 3
MOST_CURVES = len(LOOKS)
_RADIUS = 0.36


def transitions(canvas: Canvas, described: Sequence[Row]) -> None:
    height = 1.5 if all(len(row["levels"]) <= 2 for row in described) else 3.2
    for axes, row in zip(panels(canvas, len(described), 2, height, 4.5), described, strict=True):
        table, names = np.array(row["transitions"]), row["levels"]
        axes.set_title(short(row["dimension"], 40))
        if len(names) <= MOST_IN_A_DIAGRAM:
            _diagram(axes, table, names)
        else:
            texts = (
                [[_probability(p) if p else "" for p in line] for line in table] if len(names) <= 6 else None
            )
            heatmap(axes, table, names, names, texts)
            axes.set(xlabel="to level", ylabel="from level")


def _diagram(axes: Axes, table: np.ndarray, names: Sequence[str]) -> None:
    centres = np.array([[-1, 0], [1, 0], [0, 1.73]])[: len(names)]
    written: Look = {"ha": "center", "va": "center", "bbox": {"color": "white", "pad": 1}}
    for level, centre in enumerate(centres):
        axes.add_patch(Circle(centre, _RADIUS, facecolor="#DEEBF7", edgecolor=LOOKS[2]["color"]))
        axes.text(
            centre[0],
            centre[1],
            short(names[level], 14),
            ha="center",
            va="center",
            size=10 if len(names[level]) < 6 else 7,
        )
    for (source, target), probability in np.ndenumerate(table):
        if not probability:
            continue
        start, end = centres[source], centres[target]
        if source == target:  # a loop on the side that faces away from the other levels
            along = np.array([0, 1] if source == 2 else [start[0], 0])
            across = np.array([along[1], -along[0]])
            ends, bend = [start + _RADIUS * (0.75 * along + side * 0.66 * across) for side in (1, -1)], 1.6
            label = start + along * (0.85 if source == 2 else 1.05)
        else:
            along = (end - start) / 2
            across = np.array([along[1], -along[0]])
            shift, reach = 0.4 * _RADIUS * across, 0.92 * _RADIUS * along
            ends, bend = [start + reach + shift, end - reach + shift], 0.15
            label = (start + end) / 2 + 0.27 * across
            label -= 0.15 * along * (len(names) == 3)  # or the inner labels would meet
        arrow: Look = {"connectionstyle": f"arc3,rad={bend}", "arrowstyle": "-|>", "mutation_scale": 10}
        axes.add_patch(FancyArrowPatch(*ends, color=GREY, shrinkA=0, shrinkB=0, **arrow))
        axes.text(label[0], label[1], _probability(probability), size=8, **written)
    axes.set(xlim=(-2.4, 2.4), ylim=(-0.55, 0.55 if len(names) < 3 else 2.75), aspect="equal")
    axes.set_axis_off()


def _probability(value: float) -> str:
    """With enough decimals to tell a slow chain from one that never moves."""
    nearest = min(value, 1 - value)
    return f"{value:.{3 if nearest <= 0 else max(3, 1 - int(np.floor(np.log10(nearest))))}f}"


def survival(canvas: Canvas, described: Sequence[Row], curves: pl.DataFrame) -> None:
    for axes, row in zip(panels(canvas, len(described), 2, 2.5, 5), described, strict=True):
        handles, names = [], []
        commonest = sorted(np.argsort(row["shares"], kind="stable")[::-1][:MOST_CURVES])
        for level, look in zip(commonest, [*LOOKS[1:], LOOKS[0]], strict=False):
            curve = curves.filter(dimension=row["dimension"], level=level)
            if curve.is_empty():
                continue
            lengths, shares = [0, *curve["length"]], [1, *curve["survival"]]
            marks = {"marker": look["marker"], "markevery": max(1, len(lengths) // 8)}
            handles += axes.step(lengths, shares, where="post", color=look["color"], **marks)
            names.append(f"level {short(row['levels'][level], 16)}")
            grid = np.linspace(0, lengths[-1], 200)
            axes.plot(grid, curve["stay"][0] ** grid, color=look["color"], linestyle="--", linewidth=0.9)
        handles += axes.plot([], [], color=GREY, linestyle="--", linewidth=0.9)
        axes.legend(handles, [*names, "first-order chain"], fontsize=8)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        axes.set(title=short(row["dimension"], 40), xlabel="length (units)", ylabel="share that last longer")
        axes.set(ylim=(0, 1.03), xlim=(0, None))
