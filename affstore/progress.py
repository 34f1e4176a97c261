"""Progress on stderr. It shows only while the `affstore` logger passes notes on."""

import logging
import sys
from collections.abc import Iterable
from typing import TypeVar

T = TypeVar("T")
log = logging.getLogger("affstore")


def track(steps: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    """Show a bar on a terminal, and a single line anywhere else."""
    if not (log.isEnabledFor(logging.INFO) and sys.stderr.isatty()):
        log.info("%s%s ...", description, f" ({total:,})" if total else "")
        return steps
    from rich import progress
    from rich.console import Console
    from rich.markup import escape

    return progress.track(steps, escape(description), total, console=Console(stderr=True), transient=True)
