"""Viola and Jones's detector, with the frontal-face cascade that comes with scikit-image.

scikit-image's own code for it rounds each face to whole pixels, and is too slow to run on every frame.
"""

from functools import cache
from importlib.resources import files
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
import skimage

from affstore.compiled import compiled

WINDOW, STAGES = 24, 20  # pixels; tests that a face passes one after another


class _Cascade(NamedTuple):
    # For each stage: where its stumps end, and the score that passes it.
    ends: np.ndarray
    thresholds: np.ndarray
    # For each stump: the x, y, width and height of the first of its 3 x 3 cells, and each pattern's score.
    cells: np.ndarray
    scores: np.ndarray


@cache
def _cascade() -> _Cascade:
    # Read where the wheel has it, as scikit-image's own function may turn to a download.
    tree = ElementTree.fromstring((files(skimage) / "data/lbpcascade_frontalface_opencv.xml").read_bytes())

    def numbers(tag: str) -> np.ndarray:
        return np.array([str(node.text).split() for node in tree.iter(tag)], float)

    stumps, leaves = numbers("internalNodes").astype("<i4"), numbers("leafValues")
    takes_first = np.unpackbits(stumps[:, 3:].copy().view(np.uint8), axis=1, bitorder="little")
    return _Cascade(
        np.cumsum([len(stage) for stage in tree.iter("weakClassifiers")]),
        numbers("stageThreshold").ravel() - 1e-5,
        numbers("rect").astype(np.int64)[stumps[:, 2]],
        np.where(takes_first, leaves[:, :1], leaves[:, 1:]),
    )


def detect(pixels: np.ndarray, sizes: np.ndarray, step: int, stages: int) -> np.ndarray:
    """For each window that passes so many stages: its centre's x and y, its size, and all that it passes."""
    return np.array(_windows(pixels, sizes, step, stages, _cascade())).reshape(-1, 4)


@compiled()
def _windows(pixels: np.ndarray, sizes: np.ndarray, step: int, stages: int, cascade: _Cascade) -> list[float]:
    ends, thresholds, cells, scores = cascade
    found, whole = [], _integral(pixels)
    for size in sizes:
        scale = size / WINDOW
        integral = _integral(_shrunk(whole, scale))
        sums, (height, width) = integral.ravel(), integral.shape
        for y in range(0, height - WINDOW, step):
            for x in range(0, width - WINDOW, step):
                stump = stage = 0
                while stage < len(ends):
                    score = 0.0
                    while stump < ends[stage]:
                        corner = (y + cells[stump, 1]) * width + x + cells[stump, 0]
                        score += scores[
                            stump, _pattern(sums, corner, cells[stump, 2], cells[stump, 3] * width)
                        ]
                        stump += 1
                    if score < thresholds[stage]:
                        break
                    stage += 1
                if stage >= stages:
                    found.extend([x * scale + size / 2, y * scale + size / 2, size, float(stage)])
    return found


@compiled()
def _integral(pixels: np.ndarray) -> np.ndarray:
    """At each corner between pixels, the sum of all those above and to the left."""
    integral = np.zeros((pixels.shape[0] + 1, pixels.shape[1] + 1), np.int32)
    for y in range(pixels.shape[0]):
        total = 0
        for x in range(pixels.shape[1]):
            total += pixels[y, x]
            integral[y + 1, x + 1] = integral[y, x + 1] + total
    return integral


@compiled()
def _shrunk(integral: np.ndarray, scale: float) -> np.ndarray:
    """The picture of this integral, in which each pixel is the mean of `scale` by `scale`."""
    height, width = int((integral.shape[0] - 1.001) / scale), int((integral.shape[1] - 1.001) / scale)
    corners, pixels = np.empty((height + 1, width + 1)), np.empty((height, width), np.uint8)
    share = 1 / scale**2
    for y in range(height + 1):
        for x in range(width + 1):
            corners[y, x] = between(integral, y * scale, x * scale)
    for y in range(height):
        for x in range(width):
            total = corners[y + 1, x + 1] - corners[y + 1, x] - corners[y, x + 1] + corners[y, x]
            pixels[y, x] = int(total * share + 0.5)
    return pixels


@compiled(inline="always")
def _pattern(sums: np.ndarray, corner: int, across: int, down: int) -> int:
    """A bit for each outer cell that is as bright as the middle one, clockwise from the top left."""

    def cell(row: int, column: int) -> int:
        at = corner + row * down + column * across
        upper = sums[np.uintp(at + across)] - sums[np.uintp(at)]
        return sums[np.uintp(at + down + across)] - sums[np.uintp(at + down)] - upper

    middle = cell(1, 1)
    upper = (cell(0, 0) >= middle) << 7 | (cell(0, 1) >= middle) << 6 | (cell(0, 2) >= middle) << 5
    lower = (cell(2, 2) >= middle) << 3 | (cell(2, 1) >= middle) << 2 | (cell(2, 0) >= middle) << 1
    return upper | (cell(1, 2) >= middle) << 4 | lower | (cell(1, 0) >= middle)


@compiled(inline="always")
def between(pixels: np.ndarray, y: float, x: float) -> float:
    """Interpolate bilinearly, at a point that has pixels below it and to its right."""
    row, column = np.uintp(y), np.uintp(x)
    down, right, one = y - row, x - column, np.uintp(1)
    upper = (1 - right) * pixels[row, column] + right * pixels[row, column + one]
    lower = (1 - right) * pixels[row + one, column] + right * pixels[row + one, column + one]
    return (1 - down) * upper + down * lower
