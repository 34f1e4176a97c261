"""Histograms of uniform local binary patterns in 10 x 10 blocks of a face: the papers' 5,900 values."""

from collections.abc import Iterator

import numpy as np
from PIL import Image

from affstore.compiled import compiled
from affstore.errors import InputError, OptionError
from affstore.extraction.cascade import between
from affstore.extraction.extractors import Matrix, Rows
from affstore.extraction.faces import Follower, cut_out
from affstore.extraction.recordings import Picture, Recording

BLOCKS, BINS = 10, 59
# In pixels. The outermost ones are only neighbours.
SIDE = BLOCKS * 10 + 2
NAMES = [f"lbp_{row}_{column}_{code}" for row, column, code in np.ndindex(BLOCKS, BLOCKS, BINS)]

# A diagonal neighbour's distance each way. With scikit-image's rounding, ties fall as they do there.
_DIAGONAL = 0.70711


def _bins() -> np.ndarray:
    """Number the patterns as scikit-image's `nri_uniform` does: by their run of ones, and then its turn."""
    bins = np.full(256, BINS - 1, np.uint8)
    bins[0], bins[255] = 0, BINS - 2
    for ones in range(1, 8):
        for turn in range(8):
            pattern = sum(1 << (bit - turn) % 8 for bit in range(ones))
            bins[pattern] = 1 + 8 * (ones - 1) + turn
    return bins


_BIN_OF = _bins()


def rows(recording: Recording, fps: float | None, choice: str | None) -> Iterator[Rows]:
    if not (choice is None or choice == "best" or choice.isdecimal()):
        raise OptionError(f"--face is best, or a number from 0 at the left, not {choice!r}.")
    follower, nothing = Follower(recording.path, choice), np.full(len(NAMES), np.nan, np.float32)
    for number, time, pixels in recording.pictures(fps):
        picture = Image.fromarray(np.ascontiguousarray(pixels))
        face = follower.find(picture, time)
        recording.notes["{count} [frame has|frames have] no face, and so no features."] += face is None
        values = nothing if face is None else histograms(cut_out(picture, face, SIDE))
        yield Rows(np.array([time]), values[None], np.array([number]))
    if follower.last is None and follower.most:
        raise InputError(f"{recording.path} has no face {choice}, as it shows only {follower.most}.")
    recording.notes["{count} [recording shows|recordings show] no face at all."] += follower.last is None


@compiled()
def histograms(face: Picture) -> Matrix:
    """Each block's share of pixels with each pattern, row by row."""
    block = (len(face) - 2) // BLOCKS
    counts = np.zeros((BLOCKS, BLOCKS, BINS), np.float32)
    for y in range(1, len(face) - 1):
        for x in range(1, len(face) - 1):
            # Anticlockwise from the right.
            neighbours = (
                float(face[y, x + 1]),
                between(face, y - _DIAGONAL, x + _DIAGONAL),
                float(face[y - 1, x]),
                between(face, y - _DIAGONAL, x - _DIAGONAL),
                float(face[y, x - 1]),
                between(face, y + _DIAGONAL, x - _DIAGONAL),
                float(face[y + 1, x]),
                between(face, y + _DIAGONAL, x + _DIAGONAL),
            )
            pattern = 0
            for bit in range(8):
                pattern |= (neighbours[bit] >= face[y, x]) << bit
            counts[(y - 1) // block, (x - 1) // block, _BIN_OF[pattern]] += 1
    return counts.ravel() / np.float32(block * block)
