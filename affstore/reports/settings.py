"""Sorting runs into settings: those that share their data, folds and options, and so may share a figure."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from affstore.errors import listing
from affstore.experiments.options import TrainOptions
from affstore.experiments.stored_runs import Row, usual_k
from affstore.models.recipe import SYSTEMS
from affstore.warehouse.manifest import Dataset

_PER_RUN = ("dataset", "dimension", "system", "k", "levels", "level_rule")


@dataclass
class Setting:
    number: int
    dataset: Dataset
    options: dict[str, str]
    current: bool  # made from today's data and levels
    rows: list[Row] = field(default_factory=list)  # oldest first
    pinned: list[Row] = field(default_factory=list)  # asked for by name

    @property
    def description(self) -> str:
        """The folds, and whatever else is not the default."""
        usual = TrainOptions(dataset=self.dataset.name)
        plain = usual.params() | {
            "set": ",".join(self.dataset.feature_sets),
            "k_max": str(usual.k_max),
            "split": "",
        }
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
        ks = [row["k_min"] for row in trained + self.pinned if row["system"] != "auto"]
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

    def leak(self) -> str | None:
        """Say so if subjects are both fitted on and scored. It needs the shown rows' counts."""
        scored = {name for rows in self.shown.values() for name in rows[0]["tally"].subjects if name}
        entries = [entry for entry in self.dataset.sequences.values() if entry.subject in scored]
        if "model" in self.options:
            return (
                "These are a saved model's scores. The run in MLflow says if it was fitted on these subjects."
            )
        if self.options["cv"] == "split":
            fitted = set((self.options["fit_on"] or "train").split(","))
            fitted -= set((self.options["score_on"] or "devel").split(","))
            both = {entry.subject for entry in entries if entry.split in fitted}
        else:
            names = [entry.subject for entry in entries] if self.options["group_by"] == "sequence" else []
            both = {name for name in set(names) if names.count(name) > 1}
        if not both:
            return None
        return (
            f"These folds let {len(both)} subject(s) be both fitted on and scored "
            f"({listing(sorted(map(str, both)), 5)}), so the scores do not show how new people would fare."
        )


def settings_of(dataset: Dataset, rows: Sequence[Row]) -> list[Setting]:
    """Numbered in the order of their first run, so that a later run renames no file."""
    found: dict[str, Setting] = {}
    today = dataset.fingerprint
    for row in rows:
        options = {name: value for name, value in row["options"].items() if name not in _PER_RUN}
        if "k" in row["options"]:  # It bounds the channels of b and c.
            options["k_max"] = row["options"]["k"].partition(":")[2]
        key = json.dumps([row["fingerprint"], options], sort_keys=True)
        if key not in found:
            found[key] = Setting(len(found) + 1, dataset, options, row["fingerprint"] == today)
        found[key].rows.append(row)
    return list(found.values())
