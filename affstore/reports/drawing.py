"""The look that all figures share, and the kinds of panel that several of them use."""

import io
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import font_manager, style
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from affstore.reports.parts import Figure, printable

Look = dict[str, Any]
WIDTH = 8.0  # inches
GREY = "#666666"
# Okabe and Ito's colours. Markers and dashes say the same again, for print in grey.
LOOKS: list[Look] = [
    {"color": "#000000", "marker": "o", "linestyle": ":"},
    {"color": "#E69F00", "marker": "s", "linestyle": "--"},
    {"color": "#0072B2", "marker": "^", "linestyle": "-"},
    {"color": "#009E73", "marker": "D", "linestyle": "-."},
    {"color": "#CC79A7", "marker": "v", "linestyle": "--"},
    {"color": "#D55E00", "marker": "*", "linestyle": "-"},
]
_STYLE = {
    "text.parse_math": False,  # a level may be called $x$
    "svg.fonttype": "none",  # text stays text, and the browser finds a font for any script
    "svg.hashsalt": "affstore",
    "pdf.fonttype": 42,  # journals refuse Type 3
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "lines.linewidth": 1.2,
    "lines.markersize": 4,
}
_WIDE_FONTS = ("Noto Sans CJK JP", "Noto Sans CJK SC", "Arial Unicode MS", "Microsoft YaHei", "Malgun Gothic")
_UNDATED: dict[str, Any] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}, "png": {}}
_MOST_TICKS = 12


class Drawn(NamedTuple):
    files: dict[str, bytes]  # by format
    lacks_glyphs: bool


class Lane(NamedTuple):
    """Levels over time. NaN is unlabelled."""

    name: str
    level_names: Sequence[str]
    levels: np.ndarray
    colour: str
    truth: np.ndarray | None = None  # shaded behind the line


def render(figure: Figure, formats: Sequence[str]) -> Drawn:
    installed = set(font_manager.get_font_names())
    fonts = ["DejaVu Sans", *(name for name in _WIDE_FONTS if name in installed), "sans-serif"]
    files = {}
    with (
        style.context(["default", _STYLE | {"font.family": fonts}]),
        warnings.catch_warnings(record=True) as caught,
    ):
        warnings.filterwarnings("always", "Glyph")
        layout = ConstrainedLayoutEngine()
        canvas = Canvas(layout=layout)
        figure.draw(canvas)
        # Lay it out once. Left to itself, matplotlib does so for each format, and draws each twice.
        layout.execute(canvas)
        canvas.set_layout_engine(None)
        for kind in formats:
            file = io.BytesIO()
            canvas.savefig(file, format=kind, dpi=150 if kind == "svg" else 300, metadata=_UNDATED[kind])
            files[kind] = file.getvalue()
    return Drawn(files, any("Glyph" in str(warning.message) for warning in caught))


def short(text: str, most: int = 24) -> str:
    text = printable(text)
    return (
        text if len(text) <= most else f"{text[: most // 2]}\N{HORIZONTAL ELLIPSIS}{text[-(most // 2 - 1) :]}"
    )


def panels(canvas: Canvas, count: int, columns: int, height: float, most_width: float = WIDTH) -> list[Axes]:
    """`count` panels in rows, each `height` inches high and at most `most_width` wide."""
    columns = min(columns, count)
    rows = -(-count // columns)
    canvas.set_size_inches(min(WIDTH, columns * most_width), rows * height + 0.35)
    return [canvas.add_subplot(rows, columns, place + 1) for place in range(count)]


def legend(canvas: Canvas, looks: Sequence[tuple[str, Look]]) -> None:
    handles = [Line2D([], [], **look) for _, look in looks]
    columns = len(looks) if len(looks) <= 5 else 4
    canvas.legend(handles, [name for name, _ in looks], loc="outside upper center", ncols=columns)


def heatmap(
    axes: Axes,
    shades: np.ndarray,
    rows: Sequence[str],
    columns: Sequence[str],
    texts: Sequence[Sequence[str]] | None,
) -> None:
    """Shade from white at 0 to dark at 1. Without `texts` to write in the cells, a scale is drawn."""
    image = axes.imshow(shades, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="none")
    for axis, names, most in ((axes.yaxis, rows, _MOST_TICKS), (axes.xaxis, columns, 2 * _MOST_TICKS)):
        places = range(0, len(names), -(-len(names) // most))
        axis.set_ticks(places, [short(names[place], 16) for place in places])
    labels = [label.get_text() for label in axes.get_xticklabels()]
    if max(map(len, labels)) > 2 and max(map(len, labels)) * len(labels) > 24:
        axes.tick_params("x", rotation=90)
    axes.spines[:].set_visible(False)
    if texts is None:
        axes.figure.colorbar(image, ax=axes, label="share of the row")
        return
    for (row, column), shade in np.ndenumerate(shades):
        colour = "white" if shade > 0.6 else "black"
        axes.text(
            column, row, texts[row][column], ha="center", va="center", color=colour, size=8, in_layout=False
        )


def timelines(canvas: Canvas, sequences: Sequence[tuple[str, Sequence[Lane]]]) -> None:
    """A panel for each titled sequence, with its lanes one above another."""
    height = max(sum(map(_lane_height, lanes)) for _, lanes in sequences)
    for axes, (title, lanes) in zip(
        panels(canvas, len(sequences), 1, 0.13 * height + 0.65), sequences, strict=True
    ):
        base, middles = 0.0, []
        ticks: dict[float, str] = {}
        for lane in reversed(lanes):
            top, last = _lane_height(lane) - 1.3, max(1, len(lane.level_names) - 1)
            if lane.truth is not None:
                units, levels = _steps(lane.truth)
                shade: Look = {
                    "step": "post",
                    "color": "#D9D9D9",
                    "linewidth": 0,
                    "rasterized": len(units) > 1000,
                }
                axes.fill_between(units, base - 0.25, base + levels * top / last, **shade)
            units, levels = _steps(lane.levels)
            line: Look = {
                "where": "post",
                "color": lane.colour,
                "linewidth": 1,
                "rasterized": len(units) > 1000,
            }
            axes.step(units, base + levels * top / last, **line)
            named = range(len(lane.level_names)) if last < 6 else (0, last // 2, last)
            ticks |= {base + level * top / last: short(lane.level_names[level], 16) for level in named}
            middles.append(base + top / 2)
            base += _lane_height(lane)
        axes.set(xlim=(0, len(lanes[0].levels)), ylim=(-0.6, base - 0.8), xlabel="unit")
        axes.set_title(title, loc="left")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
        axes.set_yticks(middles, [short(lane.name) for lane in reversed(lanes)])
        axes.tick_params("y", length=0)
        right = axes.secondary_yaxis("right")
        right.set_ticks(list(ticks), list(ticks.values()), size=7)
        right.set_ylabel("level")


def _lane_height(lane: Lane) -> float:
    return 1.8 + min(max(1, len(lane.level_names) - 1), 5)


def _steps(levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first unit and the end of each label run, so that one before a gap is drawn to its end."""
    starts = np.flatnonzero(np.diff(np.nan_to_num(levels, nan=-1), prepend=-2))
    return np.column_stack([starts, [*starts[1:], len(levels)]]).ravel(), levels[starts].repeat(2)
