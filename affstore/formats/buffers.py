"""Moves between NumPy, Python and Arrow through raw buffers.

`pyarrow.array` and `Array.to_numpy` import pandas, which takes longer than a small ingest.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


def from_strings(strings: Sequence[str]) -> pa.Array:
    return from_bytes([string.encode() for string in strings])


def from_bytes(encoded: Sequence[bytes]) -> pa.Array:
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(encoded), buffers)


def cut_after(data: bytes | pa.Buffer, marks: bytes) -> pa.Array:
    """View UTF-8 text as the pieces that end in any of these bytes, without copying it."""
    codes = np.frombuffer(data, np.uint8)
    is_end = codes == marks[0]
    for mark in marks[1:]:
        is_end |= codes == mark
    ends = np.flatnonzero(is_end)
    bounds = np.zeros(len(ends) + 1, np.int32)
    np.add(ends, 1, out=bounds[1:], casting="unsafe")
    return pa.Array.from_buffers(
        pa.string(), len(bounds) - 1, [None, pa.py_buffer(bounds), pa.py_buffer(data)]
    )


def offsets(strings: pa.Array) -> NDArray[np.int32]:
    """Where each string starts in the array's data, and where the last one ends."""
    return np.frombuffer(strings.buffers()[1], np.int32, len(strings) + 1, 4 * strings.offset)


def take(array: pa.Array, positions: NDArray[Any]) -> pa.Array:
    data = pa.py_buffer(np.ascontiguousarray(positions, dtype=np.int64))
    return array.take(pa.Array.from_buffers(pa.int64(), len(positions), [None, data]))


def to_numpy(array: pa.Array, dtype: type[np.generic]) -> NDArray[Any]:
    """View a fixed-width array. What a null's place holds is undefined."""
    if len(array) == 0:
        return np.empty(0, dtype)
    return np.frombuffer(array.buffers()[1], dtype, array.offset + len(array))[array.offset :]


def to_mask(flags: pa.Array) -> NDArray[np.bool_]:
    return to_numpy(flags.cast(pa.uint8()), np.bool_)


def null_outside(strings: pa.Array, keep: NDArray[np.bool_]) -> pa.Array:
    """Hide cells from a cast without copying the others."""
    validity = pa.py_buffer(np.packbits(np.pad(keep, (strings.offset, 0)), bitorder="little"))
    buffers = [validity, *strings.buffers()[1:]]
    return pa.Array.from_buffers(pa.string(), len(strings), buffers, offset=strings.offset)
