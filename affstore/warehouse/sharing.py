"""Windows refuses to replace or delete a file that is open, and to open one that is being replaced."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from affstore.errors import StoreError

T = TypeVar("T")
PATIENCE_SECONDS = 5.0


def patiently(action: Callable[[], T]) -> T:
    """Outwait a brief use of a file. No lock would do: virus scanners and sync clients take none."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with suppress(PermissionError):
            return action()
        time.sleep(0.01)
    return action()


def replace_file(draft: Path, target: Path) -> None:
    try:
        patiently(lambda: draft.replace(target))
    except PermissionError as error:
        raise StoreError(
            f"{target} cannot be replaced ({error.strerror}). If another program has it open, close that "
            "and try again."
        ) from None
