"""Tells formats apart by their content, never by a file's name."""

from pathlib import Path
from typing import Any

import numpy as np

from affstore.errors import InputError
from affstore.formats.arff import is_arff, read_arff
from affstore.formats.arrays import read_array, read_npy
from affstore.formats.columnar import read_frame, read_parquet
from affstore.formats.delimited import read_delimited
from affstore.formats.dialect import Dialect
from affstore.formats.matlab import read_mat
from affstore.formats.table import Table
from affstore.formats.xlsx import read_xlsx

_SIGNATURES = {
    b"\x93NUMPY": "npy",
    b"PAR1": "parquet",
    b"PK\x03\x04": "xlsx",
    b"\x89HDF": "hdf5",
    b"\xd0\xcf\x11\xe0": "xls",
}
_MAT_VERSIONS = {b"\0\1IM": "mat", b"\1\0MI": "mat", b"\0\2IM": "hdf5"}


def _binary_format(start: bytes) -> str | None:
    """Name the format of a file that starts with these bytes, or None for text."""
    for signature, name in _SIGNATURES.items():
        if start.startswith(signature):
            return name
    return _MAT_VERSIONS.get(start[124:128])


def open_table(source: Any, dialect: Dialect, expected: frozenset[str] = frozenset()) -> Table:
    """Open a path, a data frame or an array. `expected` names help to recognise a header."""
    if isinstance(source, Path):
        return _open_file(source, dialect, expected)
    if isinstance(source, np.ndarray):
        return read_array(lambda: source, "The array", dialect)
    if hasattr(source, "collect"):
        source = source.collect()
    if hasattr(source, "columns"):
        return read_frame(source)
    raise InputError(
        f"Cannot read a {type(source).__name__}. "
        "Give a path, a Polars or pandas data frame, or a NumPy array."
    )


def _open_file(path: Path, dialect: Dialect, expected: frozenset[str]) -> Table:
    with path.open("rb") as handle:
        kind = _binary_format(handle.read(128))
    match kind:
        case "npy":
            return read_npy(path, dialect)
        case "parquet":
            return read_parquet(path)
        case "xlsx":
            return read_xlsx(path, dialect, expected)
        case "mat" | "hdf5":
            return read_mat(path, dialect, hdf5=kind == "hdf5")
        case "xls":
            raise InputError(f"{path} is in Excel's old format. Save it as xlsx or CSV.")
    if is_arff(path, dialect.encoding):
        return read_arff(path, dialect)
    return read_delimited(path, dialect, expected)
