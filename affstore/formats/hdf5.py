"""HDF5 files, through h5py: plain ones, and MATLAB's version 7.3. A group is read as a struct."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from affstore.errors import InputError
from affstore.formats.arrays import Matrix, text_column
from affstore.formats.dialect import Dialect
from affstore.formats.table import Table
from affstore.formats.variables import Unreadable, Variable, is_sideways, matlab_object, variable_table

_PLAIN_CLASS = re.compile(r"|double|single|logical|u?int\d+|char|cell|struct")
_PANDAS = Unreadable("pandas object", "Load it with pandas.read_hdf, and save it as Parquet or CSV.", True)


def read_hdf5(path: Path, dialect: Dialect, matlab: bool) -> Table:
    try:
        variables = _variables(path, dialect, matlab)
    except Exception as error:  # a damaged file fails in many ways, with no common base class
        raise InputError(f"{path} is not a readable {'MAT' if matlab else 'HDF5'} file: {error}") from error
    return variable_table(str(path), variables, dialect)


def _variables(path: Path, dialect: Dialect, matlab: bool) -> dict[str, Variable]:
    import h5py

    found: dict[str, Variable] = {}
    # MATLAB keeps the contents of cells and objects in groups whose names start with #.
    closed = ["#"]

    def visit(key: str, node: Any) -> None:
        if key.startswith(tuple(closed)):
            return
        name = key.replace("/", ".")
        if unreadable := _unreadable(node):
            found[name] = unreadable
            closed.append(f"{key}/")
        elif isinstance(node, h5py.Dataset) and node.shape and node.size:
            if not (matlab or _matlab_class(node) or "OCTAVE_NEW_FORMAT" in node.parent.attrs):
                found.update(_plain(path, name, node, dialect))
            elif matrix := _matlab(path, node, dialect):
                found[name] = matrix

    with h5py.File(path, "r") as file:
        file.visititems(visit)
    return found


def _matlab_class(node: Any) -> str:
    return np.bytes_(node.attrs.get("MATLAB_class", b"")).decode()


def _unreadable(node: Any) -> Unreadable | None:
    if "pandas_type" in node.attrs:
        return _PANDAS
    if "MATLAB_sparse" in node.attrs:
        return Unreadable("sparse matrix", "In MATLAB, save full() of it.")
    kind = _matlab_class(node)
    is_object = "MATLAB_object_decode" in node.attrs or not _PLAIN_CLASS.fullmatch(kind)
    return matlab_object(kind or "object") if is_object else None


def _plain(path: Path, name: str, node: Any, dialect: Dialect) -> Iterator[tuple[str, Matrix]]:
    import h5py

    for field in node.dtype.names or [None]:
        dtype = node.dtype if field is None else node.dtype[field]
        column = name if field is None else f"{name}.{field}"
        if dtype.base.kind in "biuf":
            turned = dialect.transpose and field is None
            shape = node.shape[::-1] if turned else node.shape + dtype.shape
            yield column, Matrix(shape, partial(_rows, path, node.name, field, turned))
        elif h5py.check_string_dtype(dtype) and node.ndim == 1:
            yield column, text_column(len(node), partial(_strings, path, node.name, field))


def _matlab(path: Path, node: Any, dialect: Dialect) -> Matrix | None:
    """HDF5 holds MATLAB's axes in reverse."""
    kind, shape = _matlab_class(node), node.shape[::-1]
    if node.attrs.get("MATLAB_empty"):
        return None
    if kind == "char":
        return text_column(shape[0], partial(_matlab_strings, path, node.name)) if shape[0] > 1 else None
    if kind == "cell":
        cells = (node.file[reference] for reference in node[()].flat)
        strings = node.size in shape and all(map(_is_matlab_string, cells))
        return text_column(node.size, partial(_matlab_strings, path, node.name)) if strings else None
    if node.dtype.kind not in "biuf":
        return None
    sideways = is_sideways(shape, dialect)
    return Matrix(node.shape if sideways else shape, partial(_rows, path, node.name, None, not sideways))


def _rows(path: Path, key: str, field: str | None, turned: bool, rows: slice) -> NDArray[Any]:
    import h5py

    with h5py.File(path, "r") as file:
        data = file[key] if field is None else file[key].fields(field)
        return np.asarray(data[..., rows].T if turned else data[rows])


def _strings(path: Path, key: str, field: str | None) -> list[str]:
    try:
        return [cell.decode() for cell in _rows(path, key, field, False, slice(None))]
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: {key} holds text that is not UTF-8.") from error


def _is_matlab_string(cell: Any) -> bool:
    return "MATLAB_empty" in cell.attrs or (_matlab_class(cell) == "char" and cell.shape[-1] == 1)


def _matlab_strings(path: Path, key: str) -> list[str]:
    import h5py

    with h5py.File(path, "r") as file:
        if _matlab_class(file[key]) == "char":
            return [_decode(row) for row in file[key][()].T]
        cells = (file[reference] for reference in file[key][()].flat)
        return ["" if "MATLAB_empty" in cell.attrs else _decode(cell[()]) for cell in cells]


def _decode(codes: NDArray[Any]) -> str:
    return codes.astype("<u2").tobytes().decode("utf-16-le", "replace")
