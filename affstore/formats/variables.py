"""Makes a table of the variables in a MAT or HDF5 file. A struct's field is called `struct.field`."""

from typing import NamedTuple

from affstore.errors import InputError, listing
from affstore.formats.arrays import Matrix, matrix_table
from affstore.formats.dialect import Dialect
from affstore.formats.table import Table


class Unreadable(NamedTuple):
    """A variable whose numbers, if it shows any, are not its values."""

    kind: str
    way_out: str
    # A table is likely to be the file's data, so nothing beside it is taken without being named.
    is_table: bool = False


Variable = Matrix | Unreadable


def matlab_object(kind: str) -> Unreadable:
    return Unreadable(
        f"MATLAB {kind}",
        "In MATLAB, write a table as CSV with writetable, or save table2struct(T, 'ToScalar', true) "
        "once its strings, categories and dates are cellstr or double.",
        is_table=kind in ("table", "timetable"),
    )


def is_sideways(shape: tuple[int, ...], dialect: Dialect) -> bool:
    """MATLAB has no plain vectors, so 1 x N is a series of N units, as N x 1 is."""
    if len(shape) == 2 and 1 in shape:
        return shape[0] == 1
    return dialect.transpose


def variable_table(origin: str, variables: dict[str, Variable], dialect: Dialect) -> Table:
    chosen: dict[str, Matrix] = {}
    for name in dialect.variables or [_only_variable(origin, variables, dialect)]:
        chosen |= _matrices(origin, name, variables, dialect)
    structs = {name.rpartition(".")[0] for name in chosen}
    if len(structs) == 1:
        chosen = {name.rpartition(".")[2]: matrix for name, matrix in chosen.items()}
    return matrix_table(origin, chosen, dialect)


def _only_variable(origin: str, variables: dict[str, Variable], dialect: Dialect) -> str:
    data = [
        name
        for name, variable in variables.items()
        if (variable.is_table if isinstance(variable, Unreadable) else not variable.text)
    ]
    objects = [name for name, variable in variables.items() if isinstance(variable, Unreadable)]
    roots = {name.partition(".")[0] for name in data or objects[:1]}
    if not roots:
        raise InputError(f"{origin} holds no matrix of real numbers.")
    if len(roots) > 1:
        raise _choose(origin, variables, dialect)
    return roots.pop()


def _matrices(origin: str, name: str, variables: dict[str, Variable], dialect: Dialect) -> dict[str, Matrix]:
    """Return the variable of this name, or the columns of the struct."""
    matrices = {}
    for key, variable in variables.items():
        if key != name and not key.startswith(f"{name}."):
            continue
        if isinstance(variable, Unreadable):
            others = [other for other, found in variables.items() if isinstance(found, Matrix)]
            choice = f" Or choose among {listing(others)} with {dialect.flag('variable')}." if others else ""
            raise InputError(
                f"{origin}: {key} is a {variable.kind}, which cannot be read. {variable.way_out}{choice}"
            )
        matrices[key] = variable
    lengths = {matrix.shape[0] for matrix in matrices.values() if not matrix.text or name in variables}
    if len(lengths) != 1:
        raise _choose(origin, variables, dialect)
    # Text of another length is a note, or a list of names, and no column.
    return {key: matrix for key, matrix in matrices.items() if matrix.shape[0] in lengths}


def _choose(origin: str, variables: dict[str, Variable], dialect: Dialect) -> InputError:
    found = ", ".join(
        f"{name} ({variable.kind if isinstance(variable, Unreadable) else _size(variable)})"
        for name, variable in variables.items()
    )
    return InputError(f"{origin} holds {found or 'no matrix'}. Choose with {dialect.flag('variable')} NAME.")


def _size(matrix: Matrix) -> str:
    return " x ".join(map(str, matrix.shape))
