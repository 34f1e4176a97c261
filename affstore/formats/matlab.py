"""MATLAB files: version 5 through SciPy, and version 7.3, which is HDF5, through h5py."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from affstore.errors import InputError
from affstore.formats.arrays import Matrix, matrix_table
from affstore.formats.dialect import Dialect
from affstore.formats.table import Table

_NUMERIC_CLASSES = ("double", "single", "logical", "int", "uint")


def read_mat(path: Path, dialect: Dialect, hdf5: bool) -> Table:
    try:
        variables = dict(_hdf5_variables(path, dialect) if hdf5 else _v5_variables(path, dialect))
    except Exception as error:  # a damaged file fails in many ways, with no common base class
        raise InputError(f"{path} is not a readable MAT file: {error}") from error
    if not variables:
        raise InputError(f"{path} holds no matrix of real numbers.")
    chosen = dialect.variables or tuple(variables)
    if (len(chosen) > 1 and not dialect.variables) or not set(chosen) <= set(variables):
        found = ", ".join(
            f"{name} ({' x '.join(map(str, matrix.shape))})" for name, matrix in variables.items()
        )
        raise InputError(f"{path} holds {found}. Choose with {dialect.flag('variable')} NAME.")
    return matrix_table(str(path), {name: variables[name] for name in chosen})


def _is_sideways(shape: tuple[int, ...], dialect: Dialect) -> bool:
    """MATLAB has no plain vectors, so 1 x N is a series of N units, as N x 1 is."""
    if len(shape) == 2 and 1 in shape:
        return shape[0] == 1
    return dialect.transpose


def _v5_variables(path: Path, dialect: Dialect) -> Iterator[tuple[str, Matrix]]:
    from scipy.io import loadmat

    def walk(name: str, value: Any) -> Iterator[tuple[str, Matrix]]:
        if not isinstance(value, np.ndarray):
            return
        if value.dtype.names and value.size == 1:
            for field in value.dtype.names:
                yield from walk(f"{name}.{field}", value.flat[0][field])
        elif value.dtype.kind in "biuf" and value.size:
            array = value.T if _is_sideways(value.shape, dialect) else value
            yield name, Matrix(array.shape, array.__getitem__)

    with path.open("rb") as handle:
        contents = loadmat(handle)
    for name, value in contents.items():
        if not name.startswith("__"):
            yield from walk(name, value)


def _hdf5_variables(path: Path, dialect: Dialect) -> list[tuple[str, Matrix]]:
    import h5py

    found = []

    def visit(key: str, node: Any) -> None:
        if key.startswith("#") or not isinstance(node, h5py.Dataset) or node.dtype.kind not in "biuf":
            return
        kind = np.bytes_(node.attrs.get("MATLAB_class", b"double")).decode()
        if kind.startswith(_NUMERIC_CLASSES) and not node.attrs.get("MATLAB_empty"):
            # HDF5 holds MATLAB's axes in reverse.
            sideways = _is_sideways(node.shape[::-1], dialect)
            shape = node.shape if sideways else node.shape[::-1]
            matrix = Matrix(shape, partial(_hdf5_rows, path, key, sideways))
            found.append((key.replace("/", "."), matrix))

    with h5py.File(path, "r") as file:
        file.visititems(visit)
    return found


def _hdf5_rows(path: Path, key: str, sideways: bool, rows: slice) -> NDArray[Any]:
    import h5py

    with h5py.File(path, "r") as file:
        return np.asarray(file[key][rows] if sideways else file[key][..., rows].T)
