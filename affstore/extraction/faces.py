"""Finds a face, follows it, steadies it, and cuts it out upright."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from affstore.compiled import compiled
from affstore.errors import InputError
from affstore.extraction.cascade import STAGES, WINDOW, between, detect
from affstore.extraction.recordings import Picture

# A frame is searched with about this many pixels on its shorter side, for faces from this share of it up.
_SEARCHED_SIDE, _SMALLEST, _SIZES = 240, 0.1, 13
# Between such searches, in seconds, the face is only looked for near where it was.
_SEARCH_EVERY = 1.0
# A close look shows the face at this many pixels, amid this many.
_CLOSE_FACE, _CLOSE_SIDE = 40, 60
_CLOSE_SIZES = _CLOSE_FACE * 1.1 ** np.arange(-3, 4)
# The windows that must pass the cascade for a large face, and for a small or a further one.
_TO_START, _TO_COUNT = 3, 10
_LARGE = 0.25  # of the shorter side
# A further face has at least these shares of the clearest one's size, and of its size times its windows.
_AS_LARGE, _AS_CLEAR = 0.5, 0.4
# A grimace fails the last stages, so these are enough to follow a face, for this many seconds.
_LIKELY_STAGES, _DOUBT_SECONDS = 12, 3.0
# Movements last longer than this many seconds, or go further than this share of the face. The rest is jitter.
_STEADY_SECONDS, _STEADY_SHARE = 0.3, 0.15
# The tilts in radians, and sideways shifts in shares of the face, at which symmetry is tried.
_TILTS, _SHIFTS = np.radians(np.arange(-24, 25, 4)), np.arange(-3, 4) / _CLOSE_FACE


class Face(NamedTuple):
    """A square in pixels, by its centre. A positive tilt is clockwise, in radians."""

    x: float
    y: float
    size: float
    tilt: float = 0.0

    def distance(self, other: "Face") -> float:
        """In shares of this face's size."""
        return float(np.hypot(self.x - other.x, self.y - other.y) / self.size)

    def differs_by(self, other: "Face") -> float:
        """How far the centre or an edge has moved, in shares of this face's size."""
        return max(self.distance(other), abs(other.size / self.size - 1) / 2)

    def overlaps(self, other: "Face") -> bool:
        return min(self.distance(other), other.distance(self)) < 0.6


class Follower:
    """Follows one face through a recording. `choice` is "best" for the largest, or a place from the left."""

    def __init__(self, path: Path, choice: str | None) -> None:
        self._path, self._choice = path, choice
        self.most = 0  # faces in one frame
        self.last: Face | None = None
        self._seen = self._sure = self._searched = -np.inf

    def find(self, picture: Image.Image, time: float) -> Face | None:
        found, support = _look_closely(picture, self.last) if self.last else (None, 0)
        if support >= _TO_START:
            self._sure = time
        elif time - self._sure > _DOUBT_SECONDS:
            found = None
        if found is None or time - self._searched >= _SEARCH_EVERY:
            faces, self._searched = _search(picture, found), time
            # Beside other people, the followed face is kept even if it has turned faint or small.
            followed = found if found in faces or self.most > 1 else None
            found = self._choose(faces, followed, time)
            self._sure = time if found and not followed else self._sure
        if found is None:
            return None
        if self.last:
            moved = self.last.differs_by(found)
            trust = min(1, 1 - np.exp((self._seen - time) / _STEADY_SECONDS) + (moved / _STEADY_SHARE) ** 2)
            found = Face(*(old + trust * (new - old) for old, new in zip(self.last, found, strict=True)))
        self.last, self._seen = found, time
        return found

    def _choose(self, faces: list[Face], followed: Face | None, time: float) -> Face | None:
        """While someone is out of sight, the others' places and sizes do not say who is who."""
        where = f"{self._path}, at {time:.2f} s"
        if len(faces) > 1 and self._choice is None:
            raise InputError(
                f"{where}: a frame has {len(faces)} faces. Choose one with --face ID, counting from 0 at the "
                "left, or the largest with --face best."
            )
        are_more, self.most = len(faces) > self.most, max(self.most, len(faces))
        if not faces or (not are_more and (followed or len(faces) < self.most)):
            return followed
        if self._choice in (None, "best"):
            return max(faces, key=lambda face: face.size)
        place = int(self._choice or 0)
        chosen = sorted(faces)[place] if place < len(faces) else None
        if followed and chosen != followed:
            raise InputError(
                f"{where}: a further face appears, so face {place} is now someone else. Cut the recording "
                "there, or crop it to one person."
            )
        return chosen


def cut_out(picture: Image.Image, face: Face, side: int) -> Picture:
    """The face, upright, in so many pixels each way."""
    # Shrinking comes first, because it averages the pixels and turning does not.
    around = _square(picture, face, side, round(1.4 * side))
    return _turned(around, face.tilt, side)


def _search(picture: Image.Image, followed: Face | None) -> list[Face]:
    """The clearest face, and those that are nearly as clear and as large. Cloth is full of others."""
    supports = _candidates(picture, followed)
    faces: list[Face] = []
    for face in sorted(supports, key=lambda face: -supports[face] * face.size**2):
        if faces:
            size, support = face.size / faces[0].size, supports[face] / supports[faces[0]]
            is_faint = supports[face] < _TO_COUNT or size * support < _AS_CLEAR
            if size < _AS_LARGE or (is_faint and face != followed):
                continue
        if not any(map(face.overlaps, faces)):
            faces.append(face)
    return [followed if followed and face.differs_by(followed) < 0.25 else face for face in faces]


def _candidates(picture: Image.Image, followed: Face | None) -> dict[Face, float]:
    """Whatever in a frame may be a face, with the windows that support it."""
    shrink = max(1, min(picture.size) // _SEARCHED_SIDE)
    small = np.array(picture.reduce(shrink))
    sizes = np.geomspace(max(WINDOW, min(small.shape) * _SMALLEST), max(WINDOW, min(small.shape)), _SIZES)
    windows, tried = detect(small, sizes, 2, _LIKELY_STAGES), list[Face]()
    supports: dict[Face, float] = {}
    if followed:  # however faint it is just now, nobody else may take its place unnoticed
        supports[followed] = max(_TO_COUNT, _look_closely(picture, followed)[1])
    for x, y, size in windows[np.argsort(-windows[:, 3], kind="stable"), :3] * shrink:
        guess, plain = Face(x, y, size), [face for face in supports if supports[face] >= _TO_COUNT]
        is_known = any(guess.overlaps(face) and size < 2 * face.size for face in plain)
        if not is_known and all(guess.differs_by(old) > 0.2 for old in tried):
            tried.append(guess)
            face, support = _confirmed(picture, guess)
            if support >= (_TO_START if face.size >= _LARGE * min(picture.size) else _TO_COUNT):
                supports[face] = support
    return supports


def _confirmed(picture: Image.Image, face: Face) -> tuple[Face, float]:
    """The first look settles on the face. A fluke seldom survives two more."""
    supports = []
    for _ in range(3):
        found, support = _look_closely(picture, face)
        if not (found and support):
            return face, 0
        face = found
        supports.append(support)
    return face, sum(supports[1:]) / 2


def _look_closely(picture: Image.Image, guess: Face) -> tuple[Face | None, int]:
    """Find the face again near a guess, and centre and tilt it so that its halves mirror each other.

    Also returns how many windows pass the whole cascade.
    """
    close = _turned(_square(picture, guess, _CLOSE_FACE, _CLOSE_SIDE), guess.tilt, _CLOSE_SIDE)
    windows = detect(close, _CLOSE_SIZES, 1, _LIKELY_STAGES)
    if len(windows) < _TO_START:
        return None, 0
    x, y, size = np.average(windows[:, :3], axis=0, weights=windows[:, 3] - _LIKELY_STAGES + 1)
    offset = complex(x - _CLOSE_SIDE / 2, y - _CLOSE_SIDE / 2) * np.exp(1j * guess.tilt)
    scale = guess.size / _CLOSE_FACE
    face = Face(guess.x + offset.real * scale, guess.y + offset.imag * scale, size * scale)
    fits = _symmetry(_square(picture, face, _CLOSE_FACE, _CLOSE_SIDE))
    # A mean of the best fits moves smoothly, where the very best would jump from step to step.
    weights = np.exp(30 * (fits - fits.max()))
    tilt, shift = np.average(_TILTS, weights=weights.sum(1)), np.average(_SHIFTS, weights=weights.sum(0))
    face = face._replace(x=face.x + float(shift) * face.size, tilt=float(tilt))
    return face, int(np.count_nonzero(windows[:, 3] == STAGES))


def _square(picture: Image.Image, face: Face, size: int, side: int) -> Picture:
    """A square of `side` pixels in whose middle the face takes `size`. Beyond the frame it is black."""
    half = face.size * side / size / 2
    left, top, width = int(np.floor(face.x - half)), int(np.floor(face.y - half)), int(2 * half) + 2
    box = (face.x - half - left, face.y - half - top, face.x + half - left, face.y + half - top)
    region = picture.crop((left, top, left + width, top + width))
    return np.array(region.resize((side, side), Image.Resampling.BILINEAR, box))


@compiled()
def _turned(pixels: Picture, tilt: float, side: int) -> Picture:
    """Sample a tilted square around the middle. Edges are continued."""
    turned, last = np.empty((side, side), np.uint8), len(pixels) - 1
    cos, sin, middle = np.cos(tilt), np.sin(tilt), (side - 1) / 2
    for row in range(side):
        for column in range(side):
            x = last / 2 + (column - middle) * cos - (row - middle) * sin
            y = last / 2 + (column - middle) * sin + (row - middle) * cos
            y, x = min(max(y, 0), last - 1e-6), min(max(x, 0), last - 1e-6)
            turned[row, column] = int(between(pixels, y, x) + 0.5)
    return turned


@compiled()
def _symmetry(pixels: Picture) -> np.ndarray:
    """How alike the halves are at each tilt and shift, from -1 to 1.

    They are compared by their vertical gradients, which brows, eyes and lips have, and side light has not.
    """
    fits, side = np.empty((len(_TILTS), len(_SHIFTS))), _CLOSE_FACE
    edges, most = np.empty((side - 2, side), np.int32), len(_SHIFTS) // 2
    for turn, tilt in enumerate(_TILTS):
        face = _turned(pixels, tilt, side)
        for row in range(side - 2):
            for column in range(side):
                edges[row, column] = np.int32(face[row + 2, column]) - np.int32(face[row, column])
        for place in range(len(_SHIFTS)):
            middle, products, squares = side // 2 + place - most, 0, 1
            for line in edges:
                for step in range(side // 2 - most - 2):
                    left, right = line[middle - 1 - step], line[middle + step]
                    products += 2 * left * right
                    squares += left * left + right * right
            fits[turn, place] = products / squares
    return fits
