"""Atomic writes and steady reads.

A writer prepares files in its own folder under `.work/`. Then, under the commit lock, it lists in a journal
what it will add and retire, moves the new files in and replaces the manifest. Retired files go once the
readers that might use them have ended. Whoever finds a killed writer's journal finishes that clean-up.
"""

import json
import logging
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock

from affstore.errors import NotFoundError, StoreError, listing
from affstore.warehouse.claims import claim, is_held, wait_for
from affstore.warehouse.files import Draft
from affstore.warehouse.manifest import (
    Dataset,
    File,
    Manifest,
    digest,
    find_dataset,
    read_manifest,
    write_json,
    write_manifest,
)
from affstore.warehouse.snapshots import Snapshot

log = logging.getLogger("affstore")
_JOURNAL = "journal.json"


class Warehouse:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.work = root / ".work"
        self.manifest_path = root / "manifest.json"

    def exists(self) -> bool:
        """Whether there is a store here. A folder of files without a manifest is an error."""
        names = [path.name for path in self.root.iterdir()] if self.root.exists() else []
        if self.manifest_path.name in names or self.manifest_path.exists():
            return True
        if others := sorted(name for name in names if not name.startswith(".")):
            raise StoreError(
                f"{self.root} holds {listing(others, 5)} but no manifest.json, so it was left alone. If "
                "it is a store's, restore its manifest. Otherwise name another folder with --store."
            )
        return False

    def manifest(self) -> Manifest:
        if not self.exists():
            raise NotFoundError(
                f"There is no store in {self.root.parent}. Name one with --store, "
                "or start one with `affstore ingest` or `affstore demo`."
            )
        return read_manifest(self.manifest_path)

    def datasets(self) -> Manifest:
        """The manifest, or nothing where there is no store yet."""
        return self.manifest() if self.exists() else {}

    @contextmanager
    def reading(self, dataset: str | None = None) -> Iterator[Manifest]:
        """Give the manifest, and keep the files of `dataset` (or of all) in place until the block ends."""
        with ExitStack() as stack:
            if self.exists():
                with suppress(OSError):  # A read-only store takes no claim, and has no writer to fear.
                    self._tidy()
                    stack.enter_context(claim(self.work, _reader(dataset)))
            yield self.manifest()

    @contextmanager
    def snapshot(self, dataset: str) -> Iterator[Snapshot]:
        """Read one dataset as it is now. End the block before replacing that dataset's data."""
        with self.reading(dataset) as manifest:
            yield Snapshot(self.root, find_dataset(manifest, dataset))

    @contextmanager
    def transaction(self) -> Iterator["Transaction"]:
        """Begin a write, creating the store if there is none."""
        self.datasets()  # refuses a damaged, newer or foreign folder before anything is written
        self.work.mkdir(parents=True, exist_ok=True)
        with self.commit_lock():
            if not self.exists():
                write_manifest(self.manifest_path, {}, self.work)
        self._tidy()
        with claim(self.work, "write") as lock:
            folder = lock.with_suffix("")
            folder.mkdir()
            try:
                yield Transaction(self, folder)
            finally:
                self._settle(folder, wait=True)

    def commit_lock(self) -> FileLock:
        return FileLock(self.work / "commit.lock")

    def live(self) -> set[str]:
        return {file.path for dataset in self.manifest().values() for file in dataset.files()}

    def journalled(self) -> set[str]:
        """The files that unfinished writes are adding or retiring."""
        journals = [_read_journal(folder) for folder in self.work.glob("write-*/")]
        return {path for journal in journals if journal for path in journal["added"] + journal["retired"]}

    def _tidy(self) -> None:
        for lock in list(self.work.glob("*-*.lock")):
            is_held(lock)
        for folder in list(self.work.glob("write-*/")):
            if not is_held(folder.with_suffix(".lock")):
                self._settle(folder, wait=False)

    def _settle(self, folder: Path, *, wait: bool) -> None:
        """Remove those files of a writer's journal that are not live, then its folder."""
        journal = _read_journal(folder)
        if journal and set(journal["retired"]) - self.live():
            readers = [
                lock
                for kind in (_reader(None), _reader(journal["dataset"]))
                for lock in self.work.glob(f"{kind}-*.lock")
                if is_held(lock)
            ]
            if readers and not wait:
                return
            if readers:
                log.info("Waiting for %d reader(s) of the old data to end ...", len(readers))
                wait_for(readers)
        if journal:
            with self.commit_lock():
                keep = self.live()
                for other in self.work.glob("write-*/"):
                    if other != folder:  # that writer may still be waiting for its own readers
                        keep.update(_read_journal(other).get("retired", ()))
                for path in {*journal["added"], *journal["retired"]} - keep:
                    self._remove(self.root / path)
                (folder / _JOURNAL).unlink(missing_ok=True)
        shutil.rmtree(folder, ignore_errors=True)

    def _remove(self, path: Path) -> None:
        path.unlink(missing_ok=True)
        with suppress(OSError):  # stops at the first folder that still holds something
            for parent in path.relative_to(self.root).parents[:-1]:
                (self.root / parent).rmdir()


@dataclass
class Transaction:
    warehouse: Warehouse
    folder: Path  # scratch space, removed when the transaction ends
    _drafts: dict[str, Path] = field(default_factory=dict)

    def add(self, draft: Draft, folder: str, stem: str) -> File:
        """Name a drafted file's place. It goes there if the committed dataset refers to it."""
        file = File(f"{folder}/{stem}.{draft.sha256[:16]}.parquet", draft.sha256)
        self._drafts[file.path] = draft.path
        return file

    @contextmanager
    def commit(self, name: str) -> Iterator[Dataset]:
        """Give a dataset's entry to change, and commit it. An entry left without sequences is removed."""
        warehouse = self.warehouse
        with warehouse.commit_lock():
            manifest = warehouse.manifest()
            dataset = manifest.setdefault(name, Dataset(name))
            before = {file.path for file in dataset.files()}
            yield dataset
            after = {file.path for file in dataset.files()} if dataset.sequences else set()
            if not dataset.sequences:
                del manifest[name]
            journal = {"dataset": name, "added": sorted(after - before), "retired": sorted(before - after)}
            write_json(self.folder / _JOURNAL, journal, self.folder)
            for path in after & self._drafts.keys():
                (warehouse.root / path).parent.mkdir(parents=True, exist_ok=True)
                self._drafts[path].replace(warehouse.root / path)
            write_manifest(warehouse.manifest_path, manifest, self.folder)


def _reader(dataset: str | None) -> str:
    return "read-all" if dataset is None else f"read-{digest(dataset)}"


def _read_journal(folder: Path) -> dict:
    try:
        return json.loads((folder / _JOURNAL).read_bytes())
    except FileNotFoundError:
        return {}
