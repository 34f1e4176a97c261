"""Raw files as the input of a saved model, read exactly as its training files were."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from tempfile import SpooledTemporaryFile
from typing import IO, Any

import numpy as np

from affstore.errors import InputError, listing
from affstore.ingest import read_features
from affstore.models.data import Sequences
from affstore.models.inputs import Inputs
from affstore.models.readers import BATCH_CELLS, Batches, Reader, only
from affstore.timeline import Timeline

_IN_MEMORY = 64 * 2**20  # bytes of one feature set; more go to a temporary file


@contextmanager
def read_files(
    inputs: Inputs, source: Any, reading: Mapping[str, Any]
) -> Iterator[tuple[Sequences, list[Timeline]]]:
    """The files are parsed once. The models may read the features several times, until the block ends."""
    with ExitStack() as stack:
        spools = {key: stack.enter_context(SpooledTemporaryFile(_IN_MEMORY)) for key in inputs.feature_sets}
        names, subjects, timelines = [], [], []
        for sequence in read_features(source, reading, inputs.feature_sets, inputs.spec, inputs.steps):
            for key, rows in sequence.features.items():
                count, units = 0, sequence.timeline.units
                for batch in rows.batches:
                    spools[key].write(inputs.without_markers(key, batch.astype(np.float32)).tobytes())
                    count += len(batch)
                if count != units or not count:
                    raise InputError(
                        f"Sequence {sequence.name!r} has {units} units and {count} feature rows."
                    )
            names.append(sequence.name)
            subjects.append(sequence.subject)
            timelines.append(sequence.timeline)
        repeated = [name for name, count in Counter(names).items() if count > 1]
        if repeated:
            raise InputError(f"Several sequences have the same name: {listing(repeated, 5)}. Rename them.")
        views: list[Reader] = [
            _SpoolReader([(spools[key], len(columns)) for key, columns in view.items()])
            for view in inputs.views
        ]
        lengths = np.array([timeline.units for timeline in timelines], np.int64)
        contiguous = np.concatenate([timeline.follows() for timeline in timelines])
        steps = [timeline.step for timeline in timelines]
        yield Sequences(views, names, subjects, lengths, steps, contiguous), timelines


@dataclass(frozen=True)
class _SpoolReader:
    sets: list[tuple[IO[bytes], int]]  # each set's float32 rows, and their width

    @property
    def width(self) -> int:
        return sum(width for _, width in self.sets)

    def batches(self, wanted: np.ndarray) -> Batches:
        return only(wanted, self._spans(wanted))

    def _spans(self, wanted: np.ndarray) -> Batches:
        step = max(1, BATCH_CELLS // self.width)
        for start in range(0, len(wanted), step):
            rows = np.arange(start, min(start + step, len(wanted)))
            if wanted[rows].any():
                yield rows, np.hstack([_read(spool, width, start, len(rows)) for spool, width in self.sets])


def _read(spool: IO[bytes], width: int, start: int, count: int) -> np.ndarray:
    row_bytes = width * np.dtype(np.float32).itemsize
    spool.seek(start * row_bytes)
    return np.frombuffer(spool.read(count * row_bytes), np.float32).reshape(count, width)
