"""The one way to name a run: its id, the start of its id, `name@alias` or `name/version`."""

import logging
import re
from dataclasses import dataclass

from affstore.errors import NotFoundError, OptionError, StoreError, listing
from affstore.tracking.connection import Connection
from affstore.warehouse import Warehouse
from affstore.warehouse.results import stored_runs

log = logging.getLogger("affstore")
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
            found = [run_id for run_id in stored_runs(self.warehouse) if run_id.startswith(start)]
            if not found:
                runs = self.connection.open().search(f"attributes.run_id LIKE '{start}%'", deleted_too=True)
                found = [run.info.run_id for run in runs]
        if not found:
            raise NotFoundError(f"No run {reference!r}. {_WAYS}")
        if len(found) > 1:
            raise OptionError(
                f"Several run ids start with {start!r}: {listing(sorted(found), 4)}. Give more of it."
            )
        return found[0]

    def deleted(self) -> set[str]:
        """The runs that were deleted in MLflow. Their rows are hidden, and come back if they are restored."""
        deleted = self.connection.folder.deleted_runs()
        stored = stored_runs(self.warehouse) if self.connection.folder.server else {}
        if not stored:
            return deleted
        try:
            with Connection(self.connection.folder) as connection:
                tracker = connection.open()
                stages = tracker.stages(stored)
        except StoreError as error:
            log.warning("Runs that were deleted on the server may be among these. %s", error)
            return deleted
        collected = {run for run, server in stored.items() if server == tracker.server and run not in stages}
        return deleted | collected | {run for run, stage in stages.items() if stage == "deleted"}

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
