"""Claims: lock files by which a live reader or writer is told from a killed one."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from filelock import FileLock, Timeout


@contextmanager
def claim(folder: Path, kind: str) -> Iterator[Path]:
    """Hold a new lock file named `<kind>-<id>.lock`."""
    while True:
        path = folder / f"{kind}-{uuid4().hex}.lock"
        with FileLock(path, thread_local=False):
            # A sweep may have removed the file between its creation and our locking it.
            if path.exists():
                try:
                    yield path
                finally:
                    _discard(path)
                return


def is_held(path: Path) -> bool:
    """Whether the claim's owner lives. A dead owner's claim is removed."""
    try:
        with FileLock(path, timeout=0):
            _discard(path)
    except Timeout:
        return True
    return False


def wait_for(paths: list[Path]) -> None:
    for path in paths:
        while is_held(path):
            time.sleep(0.05)


def _discard(path: Path) -> None:
    with suppress(OSError):  # Windows keeps an open file; a later sweep takes it.
        path.unlink()
