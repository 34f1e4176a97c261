"""Holds feature rows between parsing and alignment: in memory while they are few, else on disk."""

import tempfile
import weakref
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray

from affstore.formats.table import Integers

MEMORY_BYTES = 32 << 20


class Spool:
    def __init__(self, names: list[str], scratch: Path | None) -> None:
        self.names = names
        self._scratch = scratch
        self._rows = 0
        self._parts: list[NDArray[np.float32]] = []
        self._file: IO[bytes] | None = None

    def append(self, rows: NDArray[np.float32]) -> None:
        self._rows += len(rows)
        self._parts.append(np.ascontiguousarray(rows))
        if self._rows * len(self.names) * 4 <= MEMORY_BYTES:
            return
        if self._file is None:
            self._file = tempfile.TemporaryFile(dir=self._scratch)  # noqa: SIM115 - closed with the spool
            weakref.finalize(self, self._file.close)
        while self._parts:
            self._file.write(self._parts.pop(0).data)

    def read(self, rows: Integers) -> NDArray[np.float32]:
        if self._file is None:
            if len(self._parts) > 1:
                self._parts = [np.concatenate(self._parts)]
            return self._parts[0][rows]
        self._file.flush()
        # Mapped afresh each time, so that pages already read do not stay in memory.
        return np.asarray(np.memmap(self._file, np.float32, "r", shape=(self._rows, len(self.names)))[rows])
