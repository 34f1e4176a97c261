"""A run's pictures. Pillow draws one in milliseconds, and `train` logs three for every run."""

import math
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

_PALE, _DEEP = np.array([247, 251, 255]), np.array([8, 69, 148])  # one hue, so colour vision plays no part
_MARGIN, _LINE = 16, 26
_MOST_ACROSS, _MOST_DOWN = 21, 70  # cells that have their value written in them
_COLOURS = ("#000000", "#E69F00", "#0072B2", "#009E73")  # Okabe and Ito's, as in the report
_PANEL_WIDTH, _PANEL_HEIGHT = 420, 220


class Curves(NamedTuple):
    title: str
    x_title: str
    xs: list[int]
    panels: dict[str, dict[str, list[float]]]  # by panel and by line


class Matrix(NamedTuple):
    title: str
    row_title: str
    column_title: str
    rows: list[str]
    columns: list[str]
    values: list[list[float]]


def draw_matrix(matrix: Matrix, path: Path) -> None:
    """Shade each cell by its share of its row's largest value. A long matrix is drawn down the page."""
    font, values = _font(), np.array(matrix.values)
    shades = values / np.maximum(values.max(axis=1, keepdims=True), 1e-300)
    if len(matrix.columns) > max(_MOST_ACROSS // 2, len(matrix.rows)):
        values, shades = values.T, shades.T
        matrix = Matrix(matrix.title, matrix.column_title, matrix.row_title, matrix.columns, matrix.rows, [])
    rows, columns = ([label[:24] for label in labels] for labels in (matrix.rows, matrix.columns))
    room = int(max(map(font.getlength, [*columns, "0.000" if values.max() <= 1 else str(values.max())]))) + 12
    written = len(columns) <= _MOST_ACROSS and len(rows) <= _MOST_DOWN
    width = room if len(columns) <= _MOST_ACROSS else max(1, 1000 // len(columns))
    height = max(1, min(44 if len(rows) <= 10 else 20, 20 * _MOST_DOWN // len(rows)))
    left, top = int(max(map(font.getlength, [*rows, matrix.row_title]))) + 2 * _MARGIN, _MARGIN + 3 * _LINE
    span = max(
        width * len(columns),
        int(font.getlength(matrix.column_title)),
        int(font.getlength(matrix.title)) - left,
    )
    picture = Image.new("RGB", (left + span + 2 * _MARGIN, top + height * len(rows) + _MARGIN), "white")
    cells = Image.fromarray((_PALE + shades[..., None] * (_DEEP - _PALE)).astype(np.uint8))
    picture.paste(
        cells.resize((width * len(columns), height * len(rows)), Image.Resampling.NEAREST), (left, top)
    )
    draw = ImageDraw.Draw(picture)
    draw.text((_MARGIN, _MARGIN), matrix.title, "black", font)
    draw.text((left, _MARGIN + _LINE + 4), matrix.column_title, "dimgrey", font)
    draw.text((left - 8, top - 12), matrix.row_title, "dimgrey", font, "rm")
    for row in range(0, len(rows), math.ceil(20 / height)):
        draw.text((left - 8, top + (row + 0.5) * height), rows[row], "black", font, "rm")
    for column in range(0, len(columns), math.ceil(room / width)):
        draw.text((left + (column + 0.5) * width, top - 12), columns[column], "black", font, "mm")
    if written:
        for (row, column), value in np.ndenumerate(values):
            centre = (left + (column + 0.5) * width, top + (row + 0.5) * height)
            text = f"{value:.3f}" if values.dtype.kind == "f" else str(value)
            draw.text(centre, text, "white" if shades[row, column] > 0.55 else "black", font, "mm")
    picture.save(path, compress_level=1)


def draw_curves(curves: Curves, path: Path) -> None:
    """The panels go two abreast, under one legend."""
    font, across = _font(), min(2, len(curves.panels))
    cell_width, cell_height, top = _PANEL_WIDTH + 90, _PANEL_HEIGHT + 3 * _LINE, _MARGIN + 2 * _LINE
    size = (across * cell_width, top + math.ceil(len(curves.panels) / across) * cell_height)
    picture = Image.new("RGB", size, "white")
    draw, left = ImageDraw.Draw(picture), float(_MARGIN)
    draw.text((_MARGIN, _MARGIN), curves.title, "black", font)
    for name, colour in zip(next(iter(curves.panels.values())), _COLOURS, strict=False):
        draw.text((left, _MARGIN + _LINE), f"— {name}", colour, font)
        left += font.getlength(f"— {name}") + _MARGIN
    for place, name in enumerate(curves.panels):
        row, column = divmod(place, across)
        _draw_panel(draw, curves, name, 66 + column * cell_width, top + _LINE + row * cell_height)
    picture.save(path, compress_level=1)


def _draw_panel(draw: ImageDraw.ImageDraw, curves: Curves, name: str, left: int, top: int) -> None:
    font, lines, bottom = _font(), np.array(list(curves.panels[name].values())), top + _PANEL_HEIGHT
    low, high = lines.min() - 0.005, lines.max() + 0.005
    xs = np.linspace(left + 10, left + _PANEL_WIDTH - 10, len(curves.xs)).tolist()
    draw.text((left, top - 6), name[:50], "black", font, "lb")
    draw.text((left + _PANEL_WIDTH / 2, bottom + _LINE), curves.x_title, "dimgrey", font, "mt")
    for value, y in zip(np.linspace(low, high, 5), np.linspace(bottom, top, 5), strict=True):
        draw.line([(left, y), (left + _PANEL_WIDTH, y)], "gainsboro")
        draw.text((left - 6, y), f"{value:.3f}", "black", font, "rm")
    for place in range(0, len(xs), math.ceil(len(xs) / 10)):
        draw.text((xs[place], bottom + 6), str(curves.xs[place]), "black", font, "mt")
    for values, colour in zip(lines, _COLOURS, strict=False):
        points = list(zip(xs, np.interp(values, [low, high], [bottom, top]).tolist(), strict=True))
        draw.line(points, colour, 2)
        for point in points:
            draw.circle(point, 3, colour)


@cache
def _font() -> ImageFont.FreeTypeFont:
    """Matplotlib's own font, which covers many scripts, found without importing Matplotlib."""
    home = Path(find_spec("matplotlib").origin).parent  # type: ignore[arg-type, union-attr]
    return ImageFont.truetype(
        home / "mpl-data/fonts/ttf/DejaVuSans.ttf", 14, layout_engine=ImageFont.Layout.BASIC
    )
