"""The manifest: the one record of what a warehouse holds. Replacing it is what commits a write.

The keys in the `to_dict` methods are the stored format. The names of classes and fields are not.
"""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from affstore.errors import NotFoundError, StoreError, unknown
from affstore.timeline import step_range
from affstore.warehouse.levels import LevelRule
from affstore.warehouse.sharing import patiently, replace_file

FORMAT_VERSION = 2


@dataclass(frozen=True)
class File:
    path: str  # from the warehouse, with forward slashes
    sha256: str

    def to_dict(self) -> dict[str, Any]:
        return {"path": self.path, "sha256": self.sha256}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "File":
        return cls(stored["path"], stored["sha256"])


@dataclass
class Sequence:
    subject: str | None
    split: str | None
    units: int
    # Hashes of content, which stay the same when a library writes other bytes for it.
    timeline: str
    features: dict[str, str] = field(default_factory=dict)
    values: dict[str, str] = field(default_factory=dict)  # only dimensions with a label here
    feature_files: dict[str, File] = field(default_factory=dict)
    label_file: File | None = None
    # As in `Timeline`. They are part of no hash.
    spans: bool = False
    origin: float | None = None
    step: float | None = None
    gaps: int = 0

    @property
    def content(self) -> str:
        features = [self.features[name] for name in sorted(self.features)]
        return digest([self.subject, self.split, self.timeline, features, self.values])

    def recording(self, sets: Iterable[str]) -> str:
        """The hashes of those feature sets, by which one recording is known under any name."""
        return "".join(sorted(self.features[name] for name in sets if name in self.features))

    def to_dict(self) -> dict[str, Any]:
        return {
            "subject": self.subject,
            "split": self.split,
            "units": self.units,
            "timeline": self.timeline,
            "features": self.features,
            "values": self.values,
            "feature_files": {name: file.to_dict() for name, file in self.feature_files.items()},
            "label_file": self.label_file.to_dict() if self.label_file else None,
            "spans": self.spans,
            "origin": self.origin,
            "step": self.step,
            "gaps": self.gaps,
        }

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Sequence":
        return cls(
            subject=stored["subject"],
            split=stored["split"],
            units=stored["units"],
            timeline=stored["timeline"],
            features=stored["features"],
            values=stored["values"],
            feature_files={name: File.from_dict(file) for name, file in stored["feature_files"].items()},
            label_file=File.from_dict(stored["label_file"]) if stored["label_file"] else None,
            spans=stored["spans"],
            origin=stored["origin"],
            step=stored["step"],
            gaps=stored["gaps"],
        )


@dataclass
class Fit:
    """Where a fitted level rule came from, and what the user has since accepted."""

    sources: list[str]  # the content hashes of the labels
    saw_train: bool  # it was fitted on train sequences, or kept when the first of them came
    accepted: list[list[float]] = field(default_factory=list)  # cut points that the user declined to move to

    def to_dict(self) -> dict[str, Any]:
        return {"sources": self.sources, "saw_train": self.saw_train, "accepted": self.accepted}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Fit":
        return cls(stored["sources"], stored["saw_train"], stored["accepted"])


@dataclass
class Dataset:
    name: str
    feature_sets: dict[str, list[str]] = field(default_factory=dict)
    dimensions: dict[str, LevelRule] = field(default_factory=dict)
    sequences: dict[str, Sequence] = field(default_factory=dict)
    # Per feature set, the numbers that meant "missing" in its files. A model reads new files likewise.
    markers: dict[str, list[float]] = field(default_factory=dict)
    results: list[File] = field(default_factory=list)
    predictions: list[File] = field(default_factory=list)
    fits: dict[str, Fit] = field(default_factory=dict)  # for the dimensions whose rule is fitted
    spec: dict[str, Any] | None = None  # how its files were read; only ingest looks inside

    @property
    def steps(self) -> tuple[float, float] | None:
        """The lowest and highest seconds a unit, among the sequences with a regular clock."""
        return step_range(entry.step for entry in self.sequences.values())

    @property
    def fingerprint(self) -> str:
        """A hash of the data and its levels. The names of the dataset and its feature sets are left out."""
        columns = [self.feature_sets[name] for name in sorted(self.feature_sets)]
        rules = {name: rule.resolved for name, rule in self.dimensions.items()}
        return digest([columns, rules, {name: entry.content for name, entry in self.sequences.items()}])

    def rule(self, dimension: str) -> LevelRule:
        if dimension not in self.dimensions:
            raise NotFoundError(unknown("dimension", dimension, self.dimensions))
        return self.dimensions[dimension]

    def labelled(self, dimension: str) -> list[str]:
        """The sequences that have a label for the dimension."""
        return [name for name, entry in self.sequences.items() if dimension in entry.values]

    def files(self) -> Iterator[File]:
        for entry in self.sequences.values():
            yield from entry.feature_files.values()
            if entry.label_file:
                yield entry.label_file
        yield from self.results + self.predictions

    def to_dict(self) -> dict[str, Any]:
        return {
            "feature_sets": self.feature_sets,
            "dimensions": {name: rule.to_dict() for name, rule in self.dimensions.items()},
            "sequences": {name: entry.to_dict() for name, entry in self.sequences.items()},
            "markers": self.markers,
            "results": [file.to_dict() for file in self.results],
            "predictions": [file.to_dict() for file in self.predictions],
            "fits": {name: fit.to_dict() for name, fit in self.fits.items()},
            # As it will be read back: keys that are numbers would sort otherwise, and spoil the checksum.
            "spec": json.loads(json.dumps(self.spec)),
        }

    @classmethod
    def from_dict(cls, name: str, stored: dict[str, Any]) -> "Dataset":
        return cls(
            name=name,
            feature_sets=stored["feature_sets"],
            dimensions={key: LevelRule.from_dict(rule) for key, rule in stored["dimensions"].items()},
            sequences={key: Sequence.from_dict(entry) for key, entry in stored["sequences"].items()},
            markers=stored["markers"],
            results=[File.from_dict(file) for file in stored["results"]],
            predictions=[File.from_dict(file) for file in stored["predictions"]],
            fits={key: Fit.from_dict(fit) for key, fit in stored["fits"].items()},
            spec=stored["spec"],
        )


Manifest = dict[str, Dataset]


def find_dataset(manifest: Manifest, name: str) -> Dataset:
    if name not in manifest:
        raise NotFoundError(unknown("dataset", name, manifest))
    return manifest[name]


def digest(content: Any) -> str:
    return hashlib.sha256(_json(content).encode()).hexdigest()[:32]


def read_manifest(path: Path) -> tuple[int, Manifest]:
    """The format version and the datasets. What format 1 lacks is left blank, for `migration` to fill."""
    try:
        document = json.loads(patiently(path.read_bytes))
        if document["format_version"] > FORMAT_VERSION:
            raise StoreError(
                f"{path} is of store format {document['format_version']}, and this affstore reads up to "
                f"{FORMAT_VERSION}. Nothing was changed. Upgrade affstore to open it."
            )
        if document["checksum"] != digest(document["datasets"]):
            raise ValueError("its checksum is wrong")
        version, datasets = document["format_version"], document["datasets"]
        if version == 1:
            datasets = {name: _from_format_1(entry) for name, entry in datasets.items()}
        return version, {name: Dataset.from_dict(name, entry) for name, entry in datasets.items()}
    except (ValueError, KeyError, TypeError) as error:
        raise StoreError(
            f"{path} is damaged ({error}). The data files are untouched. "
            "Restore the manifest from a backup, or ingest into a new store."
        ) from None


def is_format_1(path: Path) -> bool:
    """A quick look, which parses nothing: keys are sorted, so a manifest ends with its version."""
    ending = b'"format_version": 1}'
    with patiently(lambda: path.open("rb")) as handle:
        handle.seek(max(0, handle.seek(0, os.SEEK_END) - len(ending)))
        return handle.read() == ending


def write_manifest(path: Path, manifest: Manifest, scratch: Path) -> None:
    datasets = {name: dataset.to_dict() for name, dataset in manifest.items()}
    document = {"format_version": FORMAT_VERSION, "checksum": digest(datasets), "datasets": datasets}
    write_json(path, document, scratch)


def write_json(path: Path, content: Any, scratch: Path) -> None:
    """Replace `path` whole or not at all."""
    draft = scratch / f"{path.name}.part"
    with draft.open("w", encoding="ascii") as handle:
        handle.write(_json(content))
        handle.flush()
        os.fsync(handle.fileno())
    replace_file(draft, path)


def _json(content: Any) -> str:
    # Sorted keys also give every reader its sequences, sets and dimensions in name order.
    return json.dumps(content, sort_keys=True)


def _from_format_1(dataset: dict[str, Any]) -> dict[str, Any]:
    blank = {"spans": False, "origin": None, "step": None, "gaps": 0}
    sequences = {name: entry | blank for name, entry in dataset["sequences"].items()}
    return dataset | {"sequences": sequences, "fits": {}, "spec": None}
