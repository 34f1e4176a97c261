"""MATLAB files up to version 7, through SciPy. Version 7.3 is HDF5."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from affstore.errors import InputError
from affstore.formats.arrays import Matrix, text_column
from affstore.formats.dialect import Dialect
from affstore.formats.table import Table
from affstore.formats.variables import Variable, is_sideways, matlab_object, variable_table


def read_mat(path: Path, dialect: Dialect) -> Table:
    try:
        variables = dict(found for name, value in _load(path) for found in _walk(name, value, dialect))
    except Exception as error:  # a damaged file fails in many ways, with no common base class
        raise InputError(f"{path} is not a readable MAT file: {error}") from error
    return variable_table(str(path), variables, dialect)


def _load(path: Path) -> list[tuple[str, Any]]:
    from scipy.io.matlab import MatReadWarning, loadmat, varmats_from_mat

    with path.open("rb") as handle, warnings.catch_warnings(action="ignore", category=MatReadWarning):
        contents = loadmat(handle)
        # SciPy calls every object "None", and keeps only the last. Each holds its own name.
        if "None" in contents:
            del contents["None"]
            for name, part in varmats_from_mat(handle):
                if name == "None":
                    value = loadmat(part)[name]
                    contents[_opaque_field(value, "s0") or name] = value
    return [(name, value) for name, value in contents.items() if not name.startswith("__")]


def _opaque_field(value: Any, field: str) -> str:
    return bytes(value.flat[0][field]).decode("latin-1") if field in (value.dtype.names or ()) else ""


def _walk(name: str, value: Any, dialect: Dialect) -> Iterator[tuple[str, Variable]]:
    if not isinstance(value, np.ndarray) or not value.size:
        return
    # SciPy gives objects and function handles as subclasses, which look like structs.
    if type(value) is not np.ndarray:
        yield name, matlab_object(_opaque_field(value, "s2") or "object")
    elif value.dtype.names and value.size > 1:
        yield name, matlab_object("struct array")
    elif value.dtype.names:
        for field in value.dtype.names:
            yield from _walk(f"{name}.{field}", value.flat[0][field], dialect)
    elif value.dtype.kind in "biuf":
        array = value.T if is_sideways(value.shape, dialect) else value
        yield name, Matrix(array.shape, array.__getitem__)
    elif value.dtype.kind == "U" and value.size > 1:
        yield name, text_column(value.size, value.tolist)
    elif value.dtype.kind == "O" and value.size in value.shape and all(map(_is_string, value.flat)):
        yield name, text_column(value.size, lambda: ["".join(cell.flat) for cell in value.flat])


def _is_string(cell: Any) -> bool:
    return isinstance(cell, np.ndarray) and (not cell.size or (cell.dtype.kind == "U" and cell.size == 1))
