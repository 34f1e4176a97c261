"""Tables with a row for each sequence, which give its subject, its split or its labels."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from affstore.errors import InputError, listing
from affstore.formats.dialect import Dialect
from affstore.formats.opening import open_table
from affstore.ingest.grouping import standard_split
from affstore.names import normalised


@dataclass
class SequenceTable:
    path: Path = Path()
    dialect: Dialect = field(default_factory=Dialect)
    # By normalised name, each column's position.
    columns: dict[str, int] = field(default_factory=dict)
    # Both list every sequence.
    subjects: dict[str, str | None] = field(default_factory=dict)
    splits: dict[str, str | None] = field(default_factory=dict)

    def column(self, name: str) -> int | None:
        return self.columns.get(normalised(name))


def read_sequence_table(path: Path, dialect: Dialect, labels: Collection[str]) -> SequenceTable:
    """Read the columns `sequence`, `subject` and `split`. A table of `labels` needs only the first."""
    if not path.is_file():
        raise InputError(f"There is no sequence table {path}.")
    table, useful = SequenceTable(path, dialect), {"subject", "split", *map(normalised, labels)}
    for where, names, cells in _rows(path, dialect):
        row = dict(zip(names, cells, strict=True))
        if not table.columns:
            table.columns = {name: place for place, name in enumerate(names)}
            if "sequence" not in row or not row.keys() & useful:
                raise InputError(
                    f"{path} needs the columns sequence, and subject, split or one that --label names. "
                    f"It has: {listing(row)}."
                )
            if twice := {name for name in useful if names.count(name) > 1}:
                raise InputError(f"{path} has several columns called {listing(sorted(twice))}. Rename one.")
        name, facts = row["sequence"], (row.get("subject"), standard_split(row.get("split"), where))
        if name is None:
            raise InputError(f"{where} has no sequence name.")
        if (table.subjects.setdefault(name, facts[0]), table.splits.setdefault(name, facts[1])) != facts:
            raise InputError(f"{where} lists {name!r} again, with another subject or split. Remove one row.")
    return table


def read_partition_file(path: Path, dialect: Dialect) -> dict[str, str | None]:
    """Read MuSe's table, which has an id first and its split last."""
    return {str(cells[0]): standard_split(cells[-1], where) for where, _, cells in _rows(path, dialect)}


def _rows(path: Path, dialect: Dialect) -> Iterator[tuple[str, list[str], tuple[str | None, ...]]]:
    table = open_table(path, dialect)
    names = [normalised(name) for name in table.heading.names]
    for block in table.blocks:
        columns = [block.text(column) for column in range(len(names))]
        for row, cells in enumerate(zip(*columns, strict=True)):
            yield block.where(row), names, cells
