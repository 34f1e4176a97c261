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
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from uuid import uuid4

from filelock import FileLock

from affstore.errors import NotFoundError, StoreError, listing
from affstore.warehouse.claims import claim, is_held, wait_for
from affstore.warehouse.files import Draft, check_length, file_hash, not_a_device, partition
from affstore.warehouse.manifest import (
    FORMAT_VERSION,
    Dataset,
    File,
    Manifest,
    digest,
    find_dataset,
    is_format_1,
    read_manifest,
    write_json,
    write_manifest,
)
from affstore.warehouse.migration import redraft_labels, upgrade_dataset
from affstore.warehouse.sharing import patiently, replace_file
from affstore.warehouse.snapshots import Snapshot

log = logging.getLogger("affstore")
_JOURNAL = "journal.json"
_LONGEST_SCRATCH = f"write-{'0' * 32}/{'0' * 32}.part"


class Warehouse:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.work = root / ".work"
        self.manifest_path = root / "manifest.json"
        self._read_only: tuple[Manifest, Manifest] | None = None  # of format 1: as stored, and as upgraded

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
        """What the store holds. A store of format 1 is migrated first, if it can be written to."""
        if not self.exists():
            raise NotFoundError(
                f"There is no store in {self.root.parent}. Name one with --store, "
                "or start one with `affstore ingest` or `affstore demo`."
            )
        version, manifest = read_manifest(self.manifest_path)
        if version == FORMAT_VERSION:
            return manifest
        if self._read_only is None or self._read_only[0] != manifest:
            try:
                self._migrate()
            except OSError as error:
                self._read_only = manifest, self._upgraded_in_memory(manifest, error)
            else:
                return self.manifest()
        return deepcopy(self._read_only[1])

    def datasets(self) -> Manifest:
        """The manifest, or nothing where there is no store yet."""
        return self.manifest() if self.exists() else {}

    @contextmanager
    def reading(self, dataset: str | None = None) -> Iterator[Manifest]:
        """Give the manifest, and keep the files of `dataset` (or of all) in place until the block ends."""
        if self.exists() and is_format_1(self.manifest_path):
            self.manifest()  # migrates ahead of the claim, which would hold the old files in place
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
        check_length(self.work / _LONGEST_SCRATCH)
        # This refuses a damaged, newer or foreign folder before anything is written.
        if self.exists() and read_manifest(self.manifest_path)[0] < FORMAT_VERSION:
            self._migrate()
        self.work.mkdir(parents=True, exist_ok=True)
        with self.commit_lock():
            if not self.exists():
                write_manifest(self.manifest_path, {}, self.work)
        with self._writing(wait=True) as tx:
            yield tx

    def identity(self) -> str:
        """A random name that tells this store from others on a server. It is made when first asked for."""
        path = self.root / ".store-id"
        with self.commit_lock():
            if not path.exists():
                write_json(path, uuid4().hex[:12], self.work)
        return json.loads(path.read_bytes())

    def logging_lock(self) -> FileLock:
        """Held while runs are logged, so that a run which is open at any other time has been abandoned."""
        return FileLock(self.work / "logging.lock")

    def commit_lock(self) -> FileLock:
        return FileLock(self.work / "commit.lock")

    def live(self) -> set[str]:
        return _paths(read_manifest(self.manifest_path)[1])

    def journalled(self) -> set[str]:
        """The files that unfinished writes are adding or retiring."""
        journals = [_read_journal(folder) for folder in self.work.glob("write-*/")]
        return {path for journal in journals if journal for path in journal["added"] + journal["retired"]}

    @contextmanager
    def _writing(self, *, wait: bool) -> Iterator["Transaction"]:
        self._tidy()
        with claim(self.work, "write") as lock:
            folder = lock.with_suffix("")
            folder.mkdir()
            try:
                yield Transaction(self, folder)
            finally:
                self._settle(folder, wait=wait)

    def _migrate(self) -> None:
        """One commit takes every dataset to the current format."""
        self.work.mkdir(exist_ok=True)
        # Other commands queue at the first lock until the old files are gone. It waits for no reader,
        # because the caller may be one.
        with FileLock(self.work / "migration.lock"), self._writing(wait=False) as tx, self.commit_lock():
            version, manifest = read_manifest(self.manifest_path)
            if version == FORMAT_VERSION:
                return
            before, changed = _paths(manifest), []
            for dataset in manifest.values():
                outdated = upgrade_dataset(self.root, dataset)
                for name in outdated:
                    draft = redraft_labels(tx.folder, self.root, dataset, name)
                    folder = partition("labels", dataset.name, name)
                    dataset.sequences[name].label_file = tx.add(draft, folder, "labels")
                if outdated:
                    changed.append(dataset.name)
            tx.publish(manifest, None, before, _paths(manifest))
        log.info("Upgraded the store to format %d, which earlier releases cannot open.", FORMAT_VERSION)
        if changed:
            log.warning(
                "Gaps are now found by a new rule, which changes the label statistics of %s. "
                "Earlier runs keep their scores, and training again may give others.",
                listing(changed),
            )

    def _upgraded_in_memory(self, stored: Manifest, error: OSError) -> Manifest:
        manifest = deepcopy(stored)
        if changed := [name for name, dataset in manifest.items() if upgrade_dataset(self.root, dataset)]:
            log.warning(
                "This store is of format 1 and cannot be upgraded (%s), so the label statistics of %s "
                "still follow the old rule for gaps. Use a writable copy to get today's.",
                error.strerror or error,
                listing(changed),
            )
        return manifest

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
            kinds = ["read"] if journal["dataset"] is None else [_reader(None), _reader(journal["dataset"])]
            readers = [lock for kind in kinds for lock in self.work.glob(f"{kind}-*.lock") if is_held(lock)]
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
                unwanted = sorted({*journal["added"], *journal["retired"]} - keep)
                if held := [path for path in unwanted if not self._remove(self.root / path)]:
                    if wait:
                        log.warning(
                            "Old files cannot be deleted while another program has them open: %s. A later "
                            "command will delete them. Until then a plain glob reads them too.",
                            listing(held, 3),
                        )
                    return  # The journal stays, for that command.
                patiently(lambda: (folder / _JOURNAL).unlink(missing_ok=True))
        shutil.rmtree(folder, ignore_errors=True)

    def _remove(self, path: Path) -> bool:
        """Whether it is gone. Windows keeps a file that any program has open."""
        try:
            path.unlink(missing_ok=True)
        except PermissionError:
            return False
        with suppress(OSError):  # stops at the first folder that still holds something
            for parent in path.relative_to(self.root).parents[:-1]:
                (self.root / parent).rmdir()
        return True


@dataclass
class Transaction:
    warehouse: Warehouse
    folder: Path  # scratch space, removed when the transaction ends
    _drafts: dict[str, Draft] = field(default_factory=dict)

    def add(self, draft: Draft, folder: str, stem: str) -> File:
        """Name a drafted file's place. It goes there if the committed dataset refers to it."""
        file = File(f"{folder}/{not_a_device(stem)}.{draft.sha256[:16]}.parquet", draft.sha256)
        self._drafts[file.path] = draft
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
            self.publish(manifest, name, before, after)

    def publish(self, manifest: Manifest, dataset: str | None, before: set[str], after: set[str]) -> None:
        """Under the commit lock, go from one set of files to another, in `dataset` or else in all."""
        root = self.warehouse.root
        check_length(root / max(after - before, key=len, default=""))
        journal = {"dataset": dataset, "added": sorted(after - before), "retired": sorted(before - after)}
        write_json(self.folder / _JOURNAL, journal, self.folder)
        for path in after & self._drafts.keys():
            _move_in(self._drafts[path], root / path)
        write_manifest(self.warehouse.manifest_path, manifest, self.folder)


def _move_in(draft: Draft, target: Path) -> None:
    # A sound copy stays: a reader may have it open, and then Windows would not replace it.
    if not (target.exists() and file_hash(target) == draft.sha256):
        target.parent.mkdir(parents=True, exist_ok=True)
        replace_file(draft.path, target)


def _paths(manifest: Manifest) -> set[str]:
    return {file.path for dataset in manifest.values() for file in dataset.files()}


def _reader(dataset: str | None) -> str:
    return "read-all" if dataset is None else f"read-{digest(dataset)}"


def _read_journal(folder: Path) -> dict:
    try:
        return json.loads(patiently((folder / _JOURNAL).read_bytes))
    except FileNotFoundError:
        return {}
