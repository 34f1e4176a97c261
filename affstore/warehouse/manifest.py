"""The manifest: the one record of what a warehouse holds. Replacing it is what commits a write."""

import hashlib
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from affstore.errors import NotFoundError, StoreError, unknown
from affstore.warehouse.levels import LevelRule

FORMAT_VERSION = 1


@dataclass(frozen=True)
class File:
    path: str  # from the warehouse, with forward slashes
    sha256: str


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

    @property
    def content(self) -> str:
        features = [self.features[name] for name in sorted(self.features)]
        return digest([self.subject, self.split, self.timeline, features, self.values])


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

    def files(self) -> Iterator[File]:
        for entry in self.sequences.values():
            yield from entry.feature_files.values()
            if entry.label_file:
                yield entry.label_file
        yield from self.results + self.predictions


Manifest = dict[str, Dataset]


def find_dataset(manifest: Manifest, name: str) -> Dataset:
    if name not in manifest:
        raise NotFoundError(unknown("dataset", name, manifest))
    return manifest[name]


def digest(content: Any) -> str:
    return hashlib.sha256(_json(content).encode()).hexdigest()[:32]


def read_manifest(path: Path) -> Manifest:
    try:
        document = json.loads(path.read_bytes())
        if document["format_version"] > FORMAT_VERSION:
            raise StoreError(
                f"{path} is of store format {document['format_version']}, and this affstore reads up to "
                f"{FORMAT_VERSION}. Nothing was changed. Upgrade affstore to open it."
            )
        if document["checksum"] != digest(document["datasets"]):
            raise ValueError("its checksum is wrong")
        return {name: _dataset(entry) for name, entry in document["datasets"].items()}
    except (ValueError, KeyError, TypeError) as error:
        raise StoreError(
            f"{path} is damaged ({error}). The data files are untouched. "
            "Restore the manifest from a backup, or ingest into a new store."
        ) from None


def write_manifest(path: Path, manifest: Manifest, scratch: Path) -> None:
    document = {"format_version": FORMAT_VERSION, "checksum": digest(manifest), "datasets": manifest}
    write_json(path, document, scratch)


def write_json(path: Path, content: Any, scratch: Path) -> None:
    """Replace `path` whole or not at all."""
    draft = scratch / f"{path.name}.part"
    with draft.open("w", encoding="ascii") as handle:
        handle.write(_json(content))
        handle.flush()
        os.fsync(handle.fileno())
    draft.replace(path)


def _json(content: Any) -> str:
    # Sorted keys also give every reader its sequences, sets and dimensions in name order.
    return json.dumps(content, default=vars, sort_keys=True)


def _dataset(entry: dict[str, Any]) -> Dataset:
    dataset = Dataset(entry["name"], entry["feature_sets"], markers=entry["markers"])
    dataset.dimensions = {name: LevelRule(**rule) for name, rule in entry["dimensions"].items()}
    dataset.results = [File(**file) for file in entry["results"]]
    dataset.predictions = [File(**file) for file in entry["predictions"]]
    for name, fields in entry["sequences"].items():
        fields["feature_files"] = {key: File(**file) for key, file in fields["feature_files"].items()}
        fields["label_file"] = fields["label_file"] and File(**fields["label_file"])
        dataset.sequences[name] = Sequence(**fields)
    return dataset
