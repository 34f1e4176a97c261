"""Keeping what a command produced: runs in MLflow, and their rows in the warehouse."""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple
from uuid import uuid4

import polars as pl

from affstore.experiments.observations import observation_names
from affstore.experiments.scoring import Scored
from affstore.models.emissions import Table
from affstore.models.recipe import Trial
from affstore.models.systems import LaterStages
from affstore.tracking.connection import Connection
from affstore.tracking.pictures import Matrix
from affstore.tracking.runs import NewRun, logged
from affstore.warehouse import Warehouse
from affstore.warehouse.manifest import Dataset
from affstore.warehouse.results import PREDICTIONS, RESULTS, commit_results

SCORES = ("wa", "ua", "majority_wa", "ccc")
_SHOWN = ("dimension", "system", "k_min", "k_max", *SCORES, "units", "confusion", "run_id")


class Result(NamedTuple):
    """One trial's scores, and the stages after the first that gave them."""

    scored: Scored
    trial: Trial
    later: LaterStages

    @property
    def k_range(self) -> tuple[int, int]:
        return self.trial.k_range(self.later.k_max)

    @property
    def name(self) -> str:
        ks = "" if self.trial.system == "auto" else " k=" + ":".join(map(str, dict.fromkeys(self.k_range)))
        return f"{self.scored.dimension} {self.trial.system}{ks}"

    def metrics(self, step: int = 0) -> list[tuple[str, float, int]]:
        return [(name, self.scored.row[name], step) for name in SCORES if self.scored.row[name] is not None]

    def matrices(self) -> dict[str, Matrix]:
        names = self.scored.level_names
        confusion, transitions = self.scored.row["confusion"], self.later.chain.transitions.tolist()
        matrices = {
            "confusion": Matrix(f"Held-out units: {self.name}", "true", "predicted", names, names, confusion),
            "transitions": Matrix(f"Transitions: {self.name}", "from", "to", names, names, transitions),
        }
        for place, table in enumerate(self._tables()):
            heading, columns = observation_names(table.probabilities.shape[1], self.trial.system, names)
            matrix = Matrix(
                f"Emissions: {self.name}", "level", heading, names, columns, table.probabilities.tolist()
            )
            matrices["emissions" + (f"_{place + 1}" if place else "")] = matrix
        return matrices

    def row(self) -> dict[str, Any]:
        k_min, k_max = self.k_range
        emissions = tables[0].probabilities.tolist() if len(tables := self._tables()) == 1 else None
        return self.scored.row | {
            "system": self.trial.system,
            "k_min": k_min,
            "k_max": k_max,
            "emissions": emissions,
        }

    def _tables(self) -> list[Table]:
        emissions = self.later.last_emissions(self.later.trials.index(self.trial))
        return [table for table in emissions if isinstance(table, Table)]


@dataclass
class Call:
    """One command's runs. A run has one result, or in a sweep one for each k."""

    warehouse: Warehouse
    connection: Connection
    command: str
    started: float = field(default_factory=time.time)

    def record(
        self, dataset: Dataset, runs: Sequence[tuple[NewRun, Sequence[Result]]], parent: NewRun | None = None
    ) -> pl.DataFrame:
        """Returns the rows that the command shows."""
        common = {"command": self.command, "call_id": uuid4().hex, "fingerprint": dataset.fingerprint}
        new_runs = [run for run, _ in runs]
        for run in filter(None, [parent, *new_runs]):
            run.tags |= common
        with logged(
            self.connection.open(), dataset.name, new_runs, parent=parent, started=self.started
        ) as ids:
            finished = datetime.now(UTC).replace(tzinfo=None)
            rows = [
                result.row()
                | common
                | {"run_id": run_id, "finished": finished, "options": json.dumps(run.params)}
                for run_id, (run, results) in zip(ids, runs, strict=True)
                for result in results
            ]
            predictions = (
                result.scored.predictions()
                .with_columns(run_id=pl.lit(run_id), system=pl.lit(result.trial.system))
                .select(pl.col(name).cast(dtype) for name, dtype in PREDICTIONS.items())
                for run_id, (_, (result, *_)) in zip(ids, runs, strict=True)
                if self.command != "sweep"
            )
            table = pl.DataFrame(rows, RESULTS)
            commit_results(self.warehouse, dataset.name, table, predictions)
        return table.select(name for name in _SHOWN if name != "ccc" or table["ccc"].is_not_null().any())
