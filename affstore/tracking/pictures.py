"""A labelled matrix as a picture. Pillow draws one in milliseconds, and `train` logs three for every run."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

_PALE, _DEEP = np.array([247, 251, 255]), np.array([8, 69, 148])  # one hue, so colour vision plays no part
_MARGIN, _LINE, _MOST_WRITTEN = 16, 26, 45


class Matrix(NamedTuple):
    title: str
    row_title: str
    column_title: str
    rows: list[str]
    columns: list[str]
    values: list[list[float]]


def draw_matrix(matrix: Matrix, path: Path) -> None:
    """Shade each cell by its share of its row's largest value."""
    font, values = _font(), np.array(matrix.values)
    shades = values / np.maximum(values.max(axis=1, keepdims=True), 1e-300)
    rows, columns = ([label[:24] for label in labels] for labels in (matrix.rows, matrix.columns))
    room = int(max(map(font.getlength, [*columns, "0.000" if values.max() <= 1 else str(values.max())]))) + 12
    written = len(columns) <= _MOST_WRITTEN
    width, height = (room, 44) if written else (max(1, 1800 // len(columns)), 20)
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
    for row, label in enumerate(rows):
        draw.text((left - 8, top + (row + 0.5) * height), label, "black", font, "rm")
    for column in range(0, len(columns), -(-room // width)):
        draw.text((left + (column + 0.5) * width, top - 12), columns[column], "black", font, "mm")
    for (row, column), value in np.ndenumerate(values) if written else ():
        centre = (left + (column + 0.5) * width, top + (row + 0.5) * height)
        text = f"{value:.3f}" if values.dtype.kind == "f" else str(value)
        draw.text(centre, text, "white" if shades[row, column] > 0.55 else "black", font, "mm")
    picture.save(path, compress_level=1)


@cache
def _font() -> ImageFont.FreeTypeFont:
    """Matplotlib's own font, which covers many scripts, found without importing Matplotlib."""
    home = Path(find_spec("matplotlib").origin).parent  # type: ignore[arg-type, union-attr]
    return ImageFont.truetype(
        home / "mpl-data/fonts/ttf/DejaVuSans.ttf", 14, layout_engine=ImageFont.Layout.BASIC
    )
