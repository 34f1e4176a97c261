"""Sorting runs into settings: those that share their data, folds and options, and so may share a figure."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from affstore.experiments.fingerprints import is_current
from affstore.experiments.request import default_params
from affstore.experiments.results import Row, usual_k
from affstore.options.training import PAPER_SYSTEMS, SYSTEMS
from affstore.warehouse.manifest import Dataset

_PER_RUN = ("dataset", "dimension", "system", "k", "levels", "level_rule")


@dataclass
class Setting:
    number: int
    dataset: Dataset
    options: dict[str, str]
    current: bool  # made from today's data and, unless it is on values, levels
    rows: list[Row] = field(default_factory=list)  # oldest first
    pinned: list[Row] = field(default_factory=list)  # asked for by name

    @property
    def target(self) -> str:
        return self.rows[0]["target"]

    @property
    def description(self) -> str:
        """The folds, and whatever else is not the default."""
        usual = default_params(self.dataset.name)
        plain = usual | {"set": ",".join(self.dataset.feature_sets), "k_max": _k_max(usual), "split": ""}
        told = {name: value for name, value in self.options.items() if value != plain.get(name)}
        return " ".join(f"{name}={value}" for name, value in told.items())

    @cached_property
    def swept(self) -> dict[str, dict[str, list[Row]]]:
        """The latest swept rows of each dimension and system, in the order of k."""
        latest = {
            (row["dimension"], SYSTEMS.index(row["system"]), row["k_min"]): row
            for row in self.rows
            if row["command"] == "sweep"
        }
        nested: dict[str, dict[str, list[Row]]] = {}
        for _, row in sorted(latest.items()):
            nested.setdefault(row["dimension"], {}).setdefault(row["system"], []).append(row)
        return nested

    @cached_property
    def shown(self) -> dict[str, list[Row]]:
        """A row for each dimension and system: the one asked for, else the latest trained, else a sweep's."""
        trained = [row for row in self.rows if row["command"] != "sweep"]
        ks = [row["k_min"] for row in trained + self.pinned if row["system"] in PAPER_SYSTEMS]
        stand_ins = []
        for systems in self.swept.values():
            for rows in systems.values():
                by_k = {row["k_min"]: row for row in rows}
                stand_ins.append(by_k[usual_k(by_k, ks[-1] if ks else None)])
        chosen = {
            (row["dimension"], SYSTEMS.index(row["system"])): row for row in stand_ins + trained + self.pinned
        }
        nested: dict[str, list[Row]] = {}
        for _, row in sorted(chosen.items()):
            nested.setdefault(row["dimension"], []).append(row)
        return nested

    @property
    def listed(self) -> list[Row]:
        """The rows shown, and the latest trained at every other k."""
        rows = [row for row in self.rows if row["command"] != "sweep"]
        rows += [row for shown in self.shown.values() for row in shown]
        return list({(row["dimension"], row["system"], row["k_min"]): row for row in rows}.values())

    def warnings(self) -> list[str]:
        """Those stored with the rows shown."""
        rows = [row for shown in self.shown.values() for row in shown]
        found = list(dict.fromkeys(warning for row in rows for warning in row["warnings"] or ()))
        if any(row["warnings"] is None for row in rows):
            found.append("Runs from affstore 0.1.0 have their warnings only as tags in MLflow.")
        return found


def settings_of(dataset: Dataset, rows: Sequence[Row]) -> list[Setting]:
    """Numbered in the order of their first run, so that a later run renames no file."""
    found: dict[str, Setting] = {}
    for row in rows:
        asked = row["request"]
        options = {name: value for name, value in asked.items() if name not in _PER_RUN}
        if "k" in asked:  # It bounds the channels of b and c.
            options["k_max"] = _k_max(asked)
        key = json.dumps([row["fingerprint"], options], sort_keys=True)
        if key not in found:
            found[key] = Setting(len(found) + 1, dataset, options, is_current(row, dataset))
        found[key].rows.append(row)
    return list(found.values())


def _k_max(params: dict[str, str]) -> str:
    return params["k"].partition(":")[2]
