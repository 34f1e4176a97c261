"""Whether a run was made from today's data."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from affstore.warehouse.manifest import Dataset


def fingerprint(dataset: Dataset, target: str) -> str:
    """A hash of what a run depends on. A run on values does not depend on the level rules."""
    return (replace(dataset, dimensions={}) if target == "value" else dataset).fingerprint


def is_current(row: Mapping[str, Any], dataset: Dataset) -> bool:
    return row["fingerprint"] in (dataset.fingerprint, fingerprint(dataset, row["target"]))
