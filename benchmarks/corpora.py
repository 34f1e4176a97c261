"""Synthetic corpora in the shapes of the papers' data, made once and kept in the scratch folder."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from affstore.synthetic import AVEC_DIMENSIONS, Corpus
from affstore.warehouse import Warehouse
from affstore.warehouse.merging import commit_sequences
from affstore.warehouse.staging import FeatureRows, NewSequence, Timeline, stage

AUDIO = Corpus(
    subjects=21,
    sequences=3,
    units=580,
    features=1941,
    dimensions=AVEC_DIMENSIONS,
    mean_run=75,
    devel_share=0.48,
)
PAIN = Corpus(subjects=25, sequences=8, units=242, features=132, dimensions=("pain",), mean_run=150)
VIDEO = replace(AUDIO, units=15_080, features=5900, mean_run=1400)
VIDEO_TENTH = replace(VIDEO, units=1508, mean_run=140)
LABELS = Corpus(subjects=100, sequences=20, units=500, features=4, dimensions=AVEC_DIMENSIONS, mean_run=75)


def made(folder: Path, make: Callable[[Path], object]) -> Path:
    if not (folder / "complete").exists():
        folder.mkdir(parents=True, exist_ok=True)
        make(folder)
        (folder / "complete").touch()
    return folder


def write_store(folder: Path, corpus: Corpus) -> None:
    """The dataset `d`, written straight to the warehouse: the video set's raw text would be 70 GB."""
    names = [f"f{column}" for column in range(corpus.features)]
    with Warehouse(folder / "warehouse").transaction() as tx:
        staged = []
        for one in corpus:
            values = dict(zip(corpus.dimensions, _levels(corpus, one.ratings), strict=True))
            features = {"features": FeatureRows(names, [one.features])}
            sequence = NewSequence(
                one.sequence, one.subject, one.split, Timeline(corpus.units), features, values
            )
            staged.append(stage(tx.folder, sequence))
        commit_sequences(tx, "d", staged)


def write_both(folder: Path, corpus: Corpus) -> None:
    """A store, and the same data as NumPy files, which are the quickest thing for the peer to load."""
    write_store(folder, corpus)
    recordings = list(corpus)
    np.save(folder / "features.npy", np.concatenate([one.features for one in recordings]))
    np.savez(
        folder / "facts.npz",
        sequences=np.repeat(np.arange(len(recordings)), corpus.units),
        subjects=np.repeat([one.subject for one in recordings], corpus.units),
        devel=np.repeat([one.split == "devel" for one in recordings], corpus.units),
        dimensions=corpus.dimensions,
        levels=np.hstack([_levels(corpus, one.ratings) for one in recordings]),
    )


def _levels(corpus: Corpus, ratings: np.ndarray) -> np.ndarray:
    return ((1 if "pain" in corpus.dimensions else 0) < ratings.T).astype(int)
