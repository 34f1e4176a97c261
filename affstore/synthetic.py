"""Synthetic recordings for the demo, tests and benchmarks. Scores on them say nothing about real data.

Ratings drift slowly. The features hold a weak trace of them, under each subject's own offset and under noise
that is correlated both in time and between features.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

AVEC_DIMENSIONS = ("arousal", "expectancy", "power", "valence")
_MOST_FACTORS = 150
_NOISE_MEMORY = 0.6


class Recording(NamedTuple):
    sequence: str
    subject: str
    split: str
    features: np.ndarray  # (units, features) float32
    ratings: np.ndarray  # (units, dimensions), each about standard normal


@dataclass(frozen=True, kw_only=True)
class Corpus:
    """A corpus's shape. Iterate over it for its recordings, which are made one at a time."""

    subjects: int = 8
    sequences: int = 3  # per subject
    units: int = 200  # per sequence
    features: int = 16
    dimensions: Sequence[str] = ("arousal", "valence")
    mean_run: float = 20  # units between crossings of the mean rating
    signal: float = 0.6  # the ratings' strength in the features, where 1 is as strong as the noise
    devel_share: float = 0.25  # of the subjects
    seed: int = 0

    def __iter__(self) -> Iterator[Recording]:
        random = np.random.default_rng(self.seed)
        factors = min(self.features, _MOST_FACTORS)
        # Factor i has variance 1 / i, so a few directions dominate, as they do in measured features.
        loadings = (
            random.standard_normal((factors, self.features)) / np.sqrt(np.arange(1, factors + 1))[:, None]
        )
        traces = random.standard_normal((len(self.dimensions), factors))
        traces *= self.signal * np.sqrt(min(factors, 16) / factors) / 2
        offset = random.normal(0, 5, self.features).astype(np.float32)
        for subject in range(self.subjects):
            split = "train" if subject < self.subjects - round(self.devel_share * self.subjects) else "devel"
            own = random.normal(0, 0.7, factors)
            for number in range(self.sequences):
                ratings = _drift(random, self.units, len(self.dimensions), np.cos(np.pi / self.mean_run))
                latent = ratings @ traces + own + _drift(random, self.units, factors, _NOISE_MEMORY)
                features = latent.astype(np.float32) @ loadings.astype(np.float32) + offset
                features += 0.3 * random.standard_normal(features.shape, np.float32)
                yield Recording(
                    f"S{subject + 1:02}_{number + 1}", f"S{subject + 1:02}", split, features, ratings
                )


def make_dataset(**shape: Any) -> pl.DataFrame:
    """A `Corpus` as a table: `subject, sequence, split, time`, features `f0, f1, ...` and ratings."""
    corpus = Corpus(**shape)
    return pl.concat(
        pl.DataFrame(
            {
                "subject": one.subject,
                "sequence": one.sequence,
                "split": one.split,
                "time": np.arange(corpus.units) / 25,
            }
        )
        .hstack(pl.DataFrame(one.features, [f"f{column}" for column in range(corpus.features)], orient="row"))
        .hstack(pl.DataFrame(one.ratings, list(corpus.dimensions), orient="row"))
        for one in corpus
    )


def write_avec2011(folder: str | PathLike[str], *, test_sequences: int = 2, **shape: Any) -> None:
    """Write a `Corpus` as openSMILE's ARFF and `.dat` labels. The last sequences become the test set."""
    corpus, root = Corpus(dimensions=AVEC_DIMENSIONS, **shape), Path(folder)
    for name in ("audio", "labels"):
        (root / name).mkdir(parents=True, exist_ok=True)
    attributes = [
        "name string",
        *(f"lld{column}_mean numeric" for column in range(corpus.features)),
        "emotion {0,1,2,3}",
    ]
    header = "@relation avec2011\n\n" + "".join(f"@attribute {line}\n" for line in attributes) + "\n@data\n\n"
    counts = {"train": 0, "devel": 0, "tests": 0}
    for place, one in enumerate(corpus):
        split = "tests" if place >= corpus.subjects * corpus.sequences - test_sequences else one.split
        counts[split] += 1
        number = f"{counts[split]:03}"
        line = f"'{split}_audio{number}'," + "%e," * corpus.features + "0"
        np.savetxt(
            root / "audio" / f"{split}_audio{number}.arff",
            one.features,
            line,
            header=header[:-1],
            comments="",
        )
        for dimension, ratings in (
            zip(AVEC_DIMENSIONS, one.ratings.T, strict=True) if split != "tests" else ()
        ):
            np.savetxt(root / "labels" / f"audio_labels_{split}{number}_{dimension}.dat", ratings > 0, "%d")


def write_unbc(folder: str | PathLike[str], **shape: Any) -> None:
    """Write a file of 66 landmarks and a PSPI file for every frame. About one frame in six shows pain."""
    for one in Corpus(features=132, dimensions=("pain",), **shape):
        code, number = one.subject[1:].zfill(3), int(one.sequence.rpartition("_")[2])
        subject, sequence = f"{code}-sy{code}", f"sy{code}t1a{chr(96 + number)}aff"
        landmarks, labels = (
            Path(folder, top, subject, sequence) for top in ("AAM_landmarks", "Frame_Labels/PSPI")
        )
        for made in (landmarks, labels):
            made.mkdir(parents=True, exist_ok=True)
        pain = np.clip(np.ceil(4 * (one.ratings[:, 0] - 1)), 0, 15) + 0.0
        for frame, (points, pspi) in enumerate(
            zip((160 + 2 * one.features).tolist(), pain, strict=True), start=1
        ):
            (landmarks / f"{sequence}{frame:03}_aam.txt").write_text("%16.7e%16.7e\n" * 66 % tuple(points))
            (labels / f"{sequence}{frame:03}_facs.txt").write_text(f"{pspi:16.7e}\n")


def _drift(random: np.random.Generator, units: int, width: int, memory: float) -> np.ndarray:
    """Standard normal columns in which each row keeps the share `memory` of the one before."""
    rows = random.standard_normal((units, width))
    rows[1:] *= np.sqrt(1 - memory**2)
    for unit in range(1, units):
        rows[unit] += memory * rows[unit - 1]
    return rows
