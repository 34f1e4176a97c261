"""Tells formats apart by their content, never by a file's name."""

from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from affstore.errors import InputError
from affstore.formats.arff import has_content, is_arff, read_arff
from affstore.formats.arrays import read_array, read_npy
from affstore.formats.columnar import read_frame, read_parquet
from affstore.formats.delimited import read_delimited
from affstore.formats.dialect import Dialect
from affstore.formats.elan import is_xml, read_eaf
from affstore.formats.hdf5 import read_hdf5
from affstore.formats.lines import numbered_lines, open_text
from affstore.formats.matlab import read_mat
from affstore.formats.praat import SAVE_AS_TEXT, is_praat, read_textgrid
from affstore.formats.signatures import tool_with_columns
from affstore.formats.table import Table
from affstore.formats.xlsx import read_xlsx

_SIGNATURES = {
    b"\x93NUMPY": "npy",
    b"PAR1": "parquet",
    b"PK\x03\x04": "xlsx",
    b"\x89HDF": "hdf5",
    b"\xd0\xcf\x11\xe0": "xls",
    b"ooBinaryFile": "binary praat",
}
_MAT_VERSIONS = {b"\0\1IM": "mat", b"\1\0MI": "mat", b"\0\2IM": "mat 7.3"}


def _binary_format(start: bytes) -> str | None:
    """Name the format of a file that starts with these bytes, or None for text."""
    for signature, name in _SIGNATURES.items():
        if start.startswith(signature):
            return name
    return _MAT_VERSIONS.get(start[124:128])


def open_table(source: Any, dialect: Dialect, expected: frozenset[str] = frozenset()) -> Table:
    """Open a path, a data frame or an array. `expected` names help to recognise a header."""
    table = _open(source, dialect, expected)
    heading = table.heading
    if heading.named and heading.tool is None:
        heading.tool = tool_with_columns(tuple(heading.names))
    return table


def _open(source: Any, dialect: Dialect, expected: frozenset[str]) -> Table:
    if isinstance(source, Path):
        return _open_file(source, dialect, expected)
    if isinstance(source, np.ndarray):
        return read_array(lambda: source, "The array", dialect)
    if hasattr(source, "collect"):
        source = source.collect()
    if hasattr(source, "columns"):
        return read_frame(source, dialect)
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
            return read_parquet(path, dialect)
        case "xlsx":
            return read_xlsx(path, dialect, expected)
        case "mat":
            return read_mat(path, dialect)
        case "mat 7.3" | "hdf5":
            return read_hdf5(path, dialect, matlab=kind == "mat 7.3")
        case "xls":
            raise InputError(f"{path} is in Excel's old format. Save it as xlsx or CSV.")
        case "binary praat":
            raise InputError(f"{path} is in Praat's binary format. {SAVE_AS_TEXT}")
    first = _first_line(path, dialect)
    if is_arff(first):
        return read_arff(path, dialect)
    if is_xml(first):
        return read_eaf(path, dialect)
    if is_praat(first):
        return read_textgrid(path, dialect)
    return read_delimited(path, dialect, expected)


def _first_line(path: Path, dialect: Dialect) -> str:
    """Return the first line that is neither empty nor an ARFF comment."""
    with open_text(path, dialect.encoding, dialect.flag("encoding")) as handle:
        lines = (line for _, line in islice(numbered_lines(handle), 10_000))
        return next(filter(has_content, lines), "").lstrip("\ufeff \t")
