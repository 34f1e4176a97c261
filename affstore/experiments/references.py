"""The one way to name a run: its id, the start of its id, `name@alias` or `name/version`."""

import re
from dataclasses import dataclass

from affstore.errors import NotFoundError, OptionError, listing
from affstore.tracking.connection import Connection
from affstore.warehouse import Warehouse
from affstore.warehouse.results import run_ids

_WAYS = (
    "Name a run by its id, the start of its id, name@alias or name/version. To list the ids: "
    'affstore sql "select distinct run_id, dataset, dimension, system, command from results"'
)


@dataclass(frozen=True)
class Runs:
    """Finds runs. It opens MLflow only for what the store's own results cannot answer."""

    warehouse: Warehouse
    connection: Connection

    def find(self, reference: str) -> str:
        """The run's whole id."""
        if not isinstance(reference, str):
            raise OptionError(f"A {type(reference).__name__} names no run. {_WAYS}")
        reference = reference.strip()
        if "@" in reference or "/" in reference:
            return self._registered(reference)
        start, found = reference.lower(), []
        if re.fullmatch(r"[0-9a-f]+", start):
            found = [run_id for run_id in run_ids(self.warehouse) if run_id.startswith(start)]
            found = found or self.connection.open().runs_starting(start)
        if not found:
            raise NotFoundError(f"No run {reference!r}. {_WAYS}")
        if len(found) > 1:
            raise OptionError(
                f"Several run ids start with {start!r}: {listing(sorted(found), 4)}. Give more of it."
            )
        return found[0]

    def _registered(self, reference: str) -> str:
        from affstore.tracking import saved_models

        if "@" in reference:
            run_id = saved_models.aliased_run(self.connection.open(), *reference.rsplit("@", 1))
        else:
            name, version = reference.rsplit("/", 1)
            if not version.isdecimal():
                raise NotFoundError(f"No run {reference!r}. {_WAYS}")
            run_id = saved_models.versioned_run(self.connection.open(), name, version)
        if not run_id:
            raise NotFoundError(
                f"No registered model {reference!r}. `train --register NAME` makes NAME/1 and NAME@champion."
            )
        return run_id


def split_k(reference: str) -> tuple[str, str]:
    """Split `RUN:K`, which picks one k of a sweep's run. K is empty if there is none."""
    name, _, k = str(reference).strip().partition(":")
    return name, k
