"""Opening the tracker only when it is needed. Loading MLflow takes seconds, which computing can hide."""

import os
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from affstore.tracking.folder import RunsFolder

if TYPE_CHECKING:
    from affstore.tracking.tracker import Tracker


class Connection(ExitStack):
    def __init__(self, folder: RunsFolder, *, create: bool = False) -> None:
        super().__init__()
        self.folder, self._create = folder, create
        self._tracker: Tracker | None = None

    def check_ours(self) -> None:
        """Refuse someone else's folder now, without waiting for MLflow."""
        if not self.folder.server:
            self.folder.check_ours()

    def open(self) -> "Tracker":
        from affstore.tracking.tracker import tracking

        self._tracker = self._tracker or self.enter_context(tracking(self.folder, create=self._create))
        return self._tracker

    @contextmanager
    def opening(self, *, alongside: bool) -> Iterator[None]:
        """Open it before the block, or `alongside` it on another thread if MLflow has yet to be loaded.

        A block that runs alongside must not list the loaded libraries, as scikit-learn and threadpoolctl do:
        that can deadlock with an import. A server or a read-only store is always tried first, to fail early.
        """
        root = self.folder.root
        if (
            not alongside
            or "mlflow" in sys.modules
            or threading.current_thread() is not threading.main_thread()
            or self.folder.server
            or not os.access(root if root.exists() else root.parent, os.W_OK)
        ):
            self.open()
            yield
            return
        interval = sys.getswitchinterval()
        sys.setswitchinterval(2e-4)  # or each return from compiled code waits 5 ms for the importing thread
        try:
            with ThreadPoolExecutor(1) as background:
                opened = background.submit(self.open)
                yield
            opened.result()
        finally:
            sys.setswitchinterval(interval)
