"""Energy, spectral, cepstral and voicing descriptors every 10 ms, after the AVEC 2011 and GeMAPS sets."""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, sparse

from affstore.extraction import pitch
from affstore.extraction.extractors import Matrix, Rows
from affstore.extraction.recordings import HOP, RATE, Recording, Samples

_ROLL_OFFS = (25, 50, 75, 90)
_MFCCS = [f"mfcc{number}" for number in range(1, 13)]
_SPECTRAL = [
    *("energy", "loudness", "zero_crossings", "band_250_650", "band_1000_4000"),
    *("alpha_ratio", "hammarberg", "tilt_0_500", "tilt_500_1500"),
    *(f"roll_off{share}" for share in _ROLL_OFFS),
    *("centroid", "spread", "entropy", "flatness", "flux", *_MFCCS),
]
_CONTOURS = [*_SPECTRAL, "pitch", "periodicity", "hnr", "jitter", "shimmer"]
NAMES = [
    *_CONTOURS,
    "voiced",
    # Pauses dilute a summary, so these come again for the voiced rows alone.
    *(f"{name}_voiced" for name in _SPECTRAL),
    # Rises and falls would cancel in a mean, so this is the size of the delta coefficient.
    *(f"{name}_change" for name in _CONTOURS),
]

_BLOCK_ROWS = 1000
_WIDTH, _SIZE, _BANDS = RATE // 40, 512, 26
# Resamplers and codecs each treat the tones just below 8 kHz in their own way.
_LOWEST_HZ, _HIGHEST_HZ = 20, 7000
# A power of -100 dB, which is about the rounding noise of 16 bits.
_SILENCE = 1e-10
_DELTA_ROWS = 2
_CONTEXT = pitch.REACH + _DELTA_ROWS

_WINDOW = np.hamming(_WIDTH + 1)[:-1].astype(np.float32)
_HZ = (np.arange(_HIGHEST_HZ * _SIZE // RATE + 1) * RATE / _SIZE).astype(np.float32)


def _mel_bands() -> sparse.csr_array:
    """HTK's triangles. A sparse product also keeps BLAS from starting threads in every worker."""
    edges = np.geomspace(700 + _LOWEST_HZ, 700 + _HIGHEST_HZ, _BANDS + 2) - 700
    triangles = [np.interp(_HZ, edges[band : band + 3], [0, 1, 0]) for band in range(_BANDS)]
    return sparse.csr_array(np.array(triangles, np.float32))


_MEL = _mel_bands()


def rows(recording: Recording) -> Iterator[Rows]:
    margin = _CONTEXT * HOP + (pitch.WIDTH - HOP) // 2
    for time, samples in recording.sound(_BLOCK_ROWS, margin):
        yield Rows(time, _describe(samples))


def _describe(samples: Samples) -> Matrix:
    """Describe the rows between the margins. Every frame is centred on its row."""
    inside = np.isfinite(samples[(pitch.WIDTH - HOP) // 2 :: HOP])
    frames = sliding_window_view(np.nan_to_num(samples), pitch.WIDTH)[::HOP]
    first, last = np.flatnonzero(inside[: len(frames)])[[0, -1]]
    wanted = slice(_CONTEXT - first, len(frames) - _CONTEXT - first)
    frames = frames[first : last + 1]
    found = _spectral(frames[:, (pitch.WIDTH - _WIDTH) // 2 :][:, :_WIDTH])
    found |= _voicing(frames, found["energy"])
    found |= {f"{name}_voiced": np.where(found["voiced"], found[name], np.nan) for name in _SPECTRAL}
    semitones = {"pitch": 12 * np.log2(found["pitch"])}
    deltas = _deltas(np.array([(found | semitones)[name] for name in _CONTOURS], np.float32))
    found |= {f"{name}_change": abs(delta) for name, delta in zip(_CONTOURS, deltas, strict=True)}
    return np.array([found[name][wanted] for name in NAMES], np.float32).T


def _spectral(frames: Matrix) -> dict[str, np.ndarray]:
    frames = frames - frames.mean(axis=1, keepdims=True)
    windowed = frames * _WINDOW
    weight = (_WINDOW**2).sum()
    energy = np.einsum("ij,ij->i", windowed, windowed) / weight
    spectra = fft.rfft(windowed, _SIZE)[:, : len(_HZ)]
    # Scaled so that a row adds up to its energy. The floor keeps every logarithm finite.
    power = (spectra.real**2 + spectra.imag**2) * (2 / _SIZE / weight) + np.float32(_SILENCE / _SIZE)
    bands = (_MEL @ power.T).T
    cepstra = fft.dct(_decibels(bands), norm="ortho")[:, 1 : len(_MFCCS) + 1]
    shape = {
        "zero_crossings": np.count_nonzero(np.diff(frames > 0), axis=1) * (RATE / (_WIDTH - 1)),
        **_shape(power / power.sum(axis=1, keepdims=True)),
        **dict(zip(_MFCCS, cepstra.T, strict=True)),
    }
    silent = energy <= _SILENCE
    shape["flux"][1:][silent[:-1]] = np.nan
    return {
        "energy": _decibels(np.maximum(energy, _SILENCE)),
        # Stevens's power law, in each band.
        "loudness": np.where(silent, 0, (bands**0.3).sum(axis=1)),
        # Silence has no spectrum, so it has no shape either.
        **{name: np.where(silent, np.nan, values) for name, values in shape.items()},
    }


def _shape(shares: Matrix) -> dict[str, np.ndarray]:
    """Describe spectra that add up to 1, so that nothing here depends on the gain."""
    levels, below = _decibels(shares), shares.cumsum(axis=1)
    centroid = np.einsum("ij,j->i", shares, _HZ)

    def share(low: int, high: int) -> np.ndarray:
        return _decibels(shares[:, _bins(low, high)].sum(axis=1))

    def tilt(low: int, high: int) -> np.ndarray:
        khz = (_HZ[_bins(low, high)] - _HZ[_bins(low, high)].mean()) / 1000
        return np.einsum("ij,j->i", levels[:, _bins(low, high)], khz / (khz**2).sum())

    return {
        "band_250_650": share(250, 650),
        "band_1000_4000": share(1000, 4000),
        "alpha_ratio": share(50, 1000) - share(1000, 5000),
        "hammarberg": levels[:, _bins(0, 2000)].max(axis=1) - levels[:, _bins(2000, 5000)].max(axis=1),
        "tilt_0_500": tilt(0, 500),
        "tilt_500_1500": tilt(500, 1500),
        **{f"roll_off{part}": _HZ[(below >= part / 100).argmax(axis=1)] for part in _ROLL_OFFS},
        "centroid": centroid,
        "spread": np.sqrt(np.einsum("ij,ij->i", shares, (_HZ - centroid[:, None]) ** 2)),
        "entropy": np.einsum("ij,ij->i", shares, levels) / _decibels(1 / len(_HZ)),
        "flatness": levels.mean(axis=1) - _decibels(1 / len(_HZ)),
        "flux": np.append(np.nan, np.linalg.norm(np.diff(np.sqrt(shares), axis=0), axis=1)),
    }


def _voicing(frames: Matrix, energy: np.ndarray) -> dict[str, np.ndarray]:
    hertz, periodicity = pitch.track(frames, energy)
    jitter, shimmer = pitch.perturbation(frames, hertz)
    voiced, harmonic = np.isfinite(hertz), np.clip(periodicity, 1e-4, 1 - 1e-4)
    return {
        "pitch": hertz,
        "periodicity": np.where(energy > _decibels(_SILENCE) + 0.01, periodicity, 0),
        "hnr": np.where(voiced, _decibels(harmonic / (1 - harmonic)), np.nan),
        "jitter": jitter,
        "shimmer": shimmer,
        "voiced": voiced,
    }


def _deltas(contours: Matrix) -> Matrix:
    """The least-squares change per row, over two rows to either side. It is missing where any of them is."""
    steps = np.arange(-_DELTA_ROWS, _DELTA_ROWS + 1, dtype=np.float32)
    padded = np.pad(contours, [(0, 0), (_DELTA_ROWS, _DELTA_ROWS)], constant_values=np.nan)
    shifted = sliding_window_view(padded, contours.shape[1], axis=1)
    return np.einsum("ijk,j->ik", shifted, steps / (steps**2).sum())


def _bins(low: int, high: int) -> slice:
    return slice(*np.searchsorted(_HZ, [low, high]))


def _decibels(power: np.ndarray | float) -> np.ndarray:
    return 10 * np.log10(power)
