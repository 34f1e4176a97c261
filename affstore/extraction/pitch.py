"""Pitch by Boersma's autocorrelation method (1993), and how much one cycle differs from the next."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from affstore.compiled import compiled
from affstore.extraction.recordings import RATE

LOWEST_HZ, HIGHEST_HZ = 60, 800
WIDTH = 3 * RATE // LOWEST_HZ  # samples; three of the longest periods
# A row's pitch depends on this many rows to either side, and no more, so blocks can be cut anywhere.
_LEVEL_ROWS, _PATH_ROWS = 50, 6
REACH = _LEVEL_ROWS + _PATH_ROWS

_SIZE, _CANDIDATES = 1152, 4
_SHORTEST, _LONGEST = RATE // HIGHEST_HZ, RATE // LOWEST_HZ + 1
# Praat's defaults, apart from the octave cost. That is higher because the path here is short.
_VOICING, _OCTAVE_COST, _JUMP_COST, _SWITCH_COST = 0.45, 0.03, 0.35, 0.14
# In dB: a row is not voiced this far below its loudest neighbour, nor below the floor.
_QUIETER, _FLOOR = 30, -80

_WINDOW = np.hanning(WIDTH + 2)[1:-1].astype(np.float32)
_HZ = fft.rfftfreq(_SIZE, 1 / RATE)
# Rumble correlates at every lag, and high harmonics make peaks too narrow to interpolate.
_BAND = (np.interp(_HZ, [30, LOWEST_HZ, 2000, 4000], [0, 1, 1, 0])).astype(np.float32)


def _autocorrelation(power: np.ndarray) -> np.ndarray:
    lags = fft.irfft(power, _SIZE)[..., : _LONGEST + 2]
    return lags / np.maximum(lags[..., :1], np.float32(1e-20))


_TAPER = _autocorrelation(np.abs(fft.rfft(_WINDOW, _SIZE)) ** 2)


def track(frames: np.ndarray, energy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each frame's pitch in Hz, or NaN if it is not voiced, and its periodicity from 0 to 1.

    `frames` has shape (rows, WIDTH), and `energy` is in dB.
    """
    spectra = fft.rfft((frames - frames.mean(axis=1, keepdims=True)) * _WINDOW, _SIZE)
    lags, heights = _peaks(_autocorrelation((spectra.real**2 + spectra.imag**2) * _BAND) / _TAPER)
    loudest = sliding_window_view(np.pad(energy, _LEVEL_ROWS, "edge"), 2 * _LEVEL_ROWS + 1).max(axis=1)
    audible = energy > np.maximum(loudest - _QUIETER, _FLOOR)
    octaves = np.log2(lags / _LONGEST)
    scores = np.where(audible[:, None], heights - _OCTAVE_COST * octaves, -1)
    choice = _best_path(scores, octaves)
    rows, voiced = np.arange(len(frames)), choice < _CANDIDATES
    choice = np.where(voiced, choice, 0)
    return np.where(voiced, RATE / lags[rows, choice], np.nan), np.clip(heights[rows, choice], 0, 1)


@compiled()
def _peaks(correlations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lags and heights of each row's best maxima, best first. A missing one has the height -1."""
    shape = (len(correlations), _CANDIDATES)
    lags, heights, scores = np.full(shape, float(_LONGEST)), np.full(shape, -1.0), np.full(shape, -1.0)
    for row, curve in enumerate(correlations):
        for lag in range(_SHORTEST, _LONGEST + 1):
            if curve[lag - 1] < curve[lag] >= curve[lag + 1]:
                shift, height = _vertex(curve[lag - 1], curve[lag], curve[lag + 1])
                # Only a changing loudness gives a correlation above 1.
                height = 1 / height if height > 1 else height
                score, place = height - _OCTAVE_COST * np.log2(lag / _LONGEST), _CANDIDATES
                while place and score > scores[row, place - 1]:
                    place -= 1
                for table, value in ((lags, lag + shift), (heights, height), (scores, score)):
                    for later in range(_CANDIDATES - 1, place, -1):
                        table[row, later] = table[row, later - 1]
                    if place < _CANDIDATES:
                        table[row, place] = value
    return lags, heights


@compiled()
def _vertex(before: float, peak: float, after: float) -> tuple[float, float]:
    """Where a parabola through three points is highest, from the middle one, and how high."""
    bend = (peak - before) + (peak - after)
    shift = 0.5 * (after - before) / bend if bend > 0 else 0.0
    return shift, peak + 0.25 * (after - before) * shift


def _best_path(scores: np.ndarray, octaves: np.ndarray) -> np.ndarray:
    """Each row's candidate on the best path through its neighbours. One past the last means unvoiced."""
    scores = np.vstack([scores.T, np.full(len(scores), _VOICING)])
    costs = np.full((len(scores), len(scores), len(octaves) - 1), _SWITCH_COST)
    costs[:-1, :-1] = _JUMP_COST * np.abs(octaves.T[:, None, :-1] - octaves.T[None, :, 1:])
    costs[-1, -1] = 0
    before, after = np.zeros((2, *scores.shape))
    for _ in range(_PATH_ROWS):
        before[:, 1:] = ((before + scores)[:, None, :-1] - costs).max(axis=0)
        after[:, :-1] = ((after + scores)[None, :, 1:] - costs).max(axis=1)
    return (before + scores + after).argmax(axis=0)


def perturbation(frames: np.ndarray, pitch: np.ndarray) -> np.ndarray:
    """Jitter and shimmer: the mean change in a cycle's length and in its height, as shares of their means."""
    found, voiced = np.full((2, len(frames)), np.nan), np.isfinite(pitch)
    frames, periods = frames[voiced], np.round(RATE / pitch[voiced]).astype(np.int64)
    # Each cycle starts a little before its peak, so that no peak is shared by two.
    peaks = (np.abs(frames[:, :_LONGEST]) * (np.arange(_LONGEST) < periods[:, None])).argmax(axis=1)
    found[:, voiced] = _cycle_changes(frames, periods, (peaks - periods // 4) % periods)
    return found


@compiled(error_model="numpy")
def _cycle_changes(frames: np.ndarray, periods: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Shape (2, rows). A frame that holds fewer than two cycles gives NaN."""
    found = np.empty((2, len(frames)))
    for row, frame in enumerate(frames):
        start, period, slack = starts[row], periods[row], periods[row] // 8 + 1
        cycles = lengths = heights = jitter = shimmer = last_length = last_height = 0.0
        while start + 2 * period + slack <= len(frame):
            length, low, high = _cycle_length(frame[start:], period, slack), frame[start], frame[start]
            for sample in frame[start : start + period]:
                low, high = min(low, sample), max(high, sample)
            if cycles:
                jitter, shimmer = jitter + abs(length - last_length), shimmer + abs(high - low - last_height)
            cycles, lengths, heights = cycles + 1, lengths + length, heights + (high - low)
            start, last_length, last_height = start + round(length), length, high - low
        found[0, row] = jitter / (cycles - 1) / (lengths / cycles)
        found[1, row] = shimmer / (cycles - 1) / (heights / cycles)
    return found


@compiled(fastmath={"reassoc"})
def _cycle_length(samples: np.ndarray, period: int, slack: int) -> float:
    """The lag, within `slack` of the period, at which the first cycle comes again most exactly."""
    fits, best = np.empty(2 * slack + 1), 0
    for place in range(len(fits)):
        later, misfit = samples[period - slack + place :], np.float32(0)
        for at in range(period):
            misfit += (samples[at] - later[at]) ** 2
        fits[place] = -misfit
        best = place if fits[place] > fits[best] else best
    shift = _vertex(fits[best - 1], fits[best], fits[best + 1])[0] if 0 < best < 2 * slack else 0.0
    return period - slack + best + shift
