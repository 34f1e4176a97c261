"""Keeping what a command produced: runs in MLflow, and their rows in the warehouse."""

import json
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple
from uuid import uuid4

import polars as pl

from affstore.experiments.fingerprints import fingerprint
from affstore.experiments.held_out import HeldOut, HeldOutLevels
from affstore.experiments.observations import observation_names
from affstore.models import agreement
from affstore.models.emissions import Categorical
from affstore.models.systems import System
from affstore.tracking.connection import Connection
from affstore.tracking.pictures import Matrix
from affstore.tracking.runs import NewRun, close_abandoned, logged
from affstore.warehouse import Warehouse
from affstore.warehouse.manifest import Dataset
from affstore.warehouse.results import PREDICTIONS, RESULTS, commit_results, stored_runs

METRICS = ("wa", "ua", "majority_wa", "macro_f1", "sequence_wa", "sequence_ua", "ccc", "pearson", "rmse")
_SHOWN = ("dimension", "system", "k_min", "k_max", *METRICS, "units", "confusion", "run_id", "warnings")


class Result(NamedTuple):
    """One system's held-out answers, and the fitted system that stands for them."""

    held_out: HeldOut
    system_name: str  # which is `auto` where a search chose the system
    system: System

    @property
    def name(self) -> str:
        ks = self.system.ks
        k = f"{ks[0]}:{ks[-1]}" if len(ks) > 1 else ks[0]
        return f"{self.held_out.dimension} {self.system_name}" + (
            "" if self.system_name == "auto" else f" k={k}"
        )

    def metrics(self, step: int = 0, suffix: str = "") -> list[tuple[str, float, int]]:
        row = self.held_out.row
        return [(name + suffix, row[name], step) for name in METRICS if row.get(name) is not None]

    def matrices(self) -> dict[str, Matrix]:
        if not isinstance(self.held_out, HeldOutLevels):
            return {}
        names = self.held_out.level_names
        confusion, transitions = self.held_out.row["confusion"], self.system.hmm.transitions.tolist()
        matrices = {
            "confusion": Matrix(f"Held-out units: {self.name}", "true", "predicted", names, names, confusion),
            "transitions": Matrix(f"Transitions: {self.name}", "from", "to", names, names, transitions),
        }
        for place, table in enumerate(self._emission_tables()):
            heading, columns = observation_names(len(table[0]), self.system_name, names)
            key = f"emissions_{place + 1}" if place else "emissions"
            matrices[key] = Matrix(f"Emissions: {self.name}", "level", heading, names, columns, table)
        return matrices

    def row(self) -> dict[str, Any]:
        tables = self._emission_tables() if isinstance(self.held_out, HeldOutLevels) else []
        return self.held_out.row | {
            "system": self.system_name,
            "k_min": self.system.ks[0],
            "k_max": self.system.ks[-1],
            "emissions": tables[0] if len(tables) == 1 else None,
        }

    def _emission_tables(self) -> list[list[list[float]]]:
        """Those of the last HMM."""
        emissions = getattr(self.system, "emissions", [])
        return [one.probabilities.tolist() for one in emissions if isinstance(one, Categorical)]


class Entry(NamedTuple):
    """A run to keep. It has one result, or in a sweep one for each k."""

    run: NewRun
    results: Sequence[Result]
    warnings: Mapping[str, str]
    request: Mapping[str, str]  # the run's parameters before auto chose any


@dataclass
class Recorder:
    """Keeps one command's runs. Unless it is to `track` them, it only gives their rows."""

    warehouse: Warehouse
    connection: Connection
    command: str
    track: bool = True
    started: float = field(default_factory=time.time)

    def record(
        self, dataset: Dataset, entries: Sequence[Entry], parent: NewRun | None = None
    ) -> pl.DataFrame:
        """Returns the rows that the command shows."""
        data = fingerprint(dataset, entries[0].results[0].held_out.row["target"])
        common = {"command": self.command, "call_id": uuid4().hex, "fingerprint": data}
        runs = [entry.run for entry in entries]
        if not self.track:
            rows = _shown(_result_rows(entries, [None] * len(entries), common))
            models = [run.model for run in runs if run.model]
            return rows.with_columns(model=pl.Series(models, dtype=pl.Object)) if models else rows
        for entry in entries:
            entry.run.tags |= {**entry.warnings, **common}
            # Under their usual names, scores on training data would lead every sorted list.
            if "recordings_on_both_sides" in entry.warnings:
                entry.run.metrics = [(f"{name}_seen", value, step) for name, value, step in entry.run.metrics]
        if parent:
            parent.tags |= common
        self.connection.folder.check_room(dataset.name)
        tracker, store_id = self.connection.open(), self.warehouse.identity()
        self.close_abandoned()
        with (
            self.warehouse.logging_lock(),
            logged(
                tracker, dataset.name, runs, parent=parent, store_id=store_id, started=self.started
            ) as ids,
        ):
            table = _result_rows(entries, ids, {**common, "server": tracker.server})
            predictions = () if self.command == "sweep" else _predictions(entries, ids)
            commit_results(self.warehouse, dataset.name, table, predictions)
        return _shown(table)

    def close_abandoned(self) -> None:
        """Close the runs that a killed command left running."""
        with self.warehouse.logging_lock():
            close_abandoned(
                self.connection.open(), self.warehouse.identity(), partial(stored_runs, self.warehouse)
            )


def _result_rows(
    entries: Sequence[Entry], ids: Sequence[str | None], common: Mapping[str, Any]
) -> pl.DataFrame:
    rows, finished = [], datetime.now(UTC).replace(tzinfo=None)
    for run_id, entry in zip(ids, entries, strict=True):
        own = {
            "run_id": run_id,
            "finished": finished,
            "options": json.dumps(entry.run.params),
            "request": json.dumps(entry.request),
            "warnings": list(entry.warnings.values()),
        }
        rows += [{**result.row(), **common, **own} for result in entry.results]
    return pl.DataFrame(rows, RESULTS)


def _predictions(entries: Sequence[Entry], ids: Sequence[str]) -> Iterator[pl.DataFrame]:
    for run_id, entry in zip(ids, entries, strict=True):
        (result,) = entry.results
        table = result.held_out.predictions().with_columns(
            run_id=pl.lit(run_id), system=pl.lit(result.system_name)
        )
        yield table.select(
            (pl.col(name) if name in table else pl.lit(None)).cast(dtype).alias(name)
            for name, dtype in PREDICTIONS.items()
        )


def _shown(table: pl.DataFrame) -> pl.DataFrame:
    """Without the scores that do not apply to any row."""
    applying = agreement.SCORES if table["target"][0] == "value" else ()
    return table.select(
        name for name in _SHOWN if name in (*applying, "run_id") or table[name].is_not_null().any()
    )
