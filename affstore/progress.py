"""Progress on stderr. It shows only while the `affstore` logger passes notes on."""

import logging
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")
log = logging.getLogger("affstore")
_FIRST_PAUSE, _LONGEST_PAUSE = 10.0, 120.0  # seconds between lines


def track(steps: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    """Show a bar on a terminal, and a line now and then anywhere else."""
    if not (log.isEnabledFor(logging.INFO) and sys.stderr.isatty()):
        log.info("%s%s ...", description, f" ({total:,})" if total else "")
        return _counted(steps, description, total)
    from rich import progress
    from rich.console import Console
    from rich.markup import escape

    return progress.track(steps, escape(description), total, console=Console(stderr=True), transient=True)


@contextmanager
def working(state: Callable[[], str]) -> Iterator[None]:
    """Say the state now and then, however long one step takes. Short work says nothing."""
    finished, started = threading.Event(), time.monotonic()

    def report() -> None:
        pause = _FIRST_PAUSE
        while not finished.wait(pause):
            log.info("%s after %.0f s ...", state(), time.monotonic() - started)
            pause = min(1.5 * pause, _LONGEST_PAUSE)

    threading.Thread(target=report, daemon=True).start()
    try:
        yield
    finally:
        finished.set()


def _counted(steps: Iterable[T], description: str, total: int | None) -> Iterator[T]:
    done, whole = 0, f" of {total:,}" if total else ""
    with working(lambda: f"{description}: {done:,}{whole} done"):
        for step in steps:
            done += 1
            yield step
