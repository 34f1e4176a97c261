"""Tables that say whose each sequence is, and which split it is in."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from affstore.errors import InputError, listing
from affstore.formats.dialect import Dialect
from affstore.formats.opening import open_table
from affstore.ingest.vocabulary import plain, standard_split


@dataclass
class SequenceTable:
    subjects: dict[str, str | None] = field(default_factory=dict)
    splits: dict[str, str | None] = field(default_factory=dict)


def read_sequence_table(path: Path, encoding: str) -> SequenceTable:
    """Read the columns `sequence`, and `subject`, `split` or both."""
    if not path.is_file():
        raise InputError(f"There is no sequence table {path}.")
    table = SequenceTable()
    for where, row in _rows(path, encoding):
        if "sequence" not in row or not row.keys() & {"subject", "split"}:
            raise InputError(
                f"{path} needs the columns sequence, and subject or split. It has: {listing(row)}."
            )
        name, facts = row["sequence"], (row.get("subject"), standard_split(row.get("split"), where))
        if name is None:
            raise InputError(f"{where} has no sequence name.")
        if (table.subjects.setdefault(name, facts[0]), table.splits.setdefault(name, facts[1])) != facts:
            raise InputError(f"{where} lists {name!r} again, with another subject or split. Remove one row.")
    return table


def read_partition_file(path: Path, encoding: str) -> dict[str, str | None]:
    """Read MuSe's table, which has an id first and its split last."""
    rows = ((where, list(row.values())) for where, row in _rows(path, encoding))
    return {str(cells[0]): standard_split(cells[-1], where) for where, cells in rows}


def _rows(path: Path, encoding: str) -> Iterator[tuple[str, dict[str, str | None]]]:
    table = open_table(path, Dialect(header="first", encoding=encoding))
    names = [plain(name) for name in table.heading.names]
    for block in table.blocks:
        columns = [block.text(column) for column in range(len(names))]
        for row, cells in enumerate(zip(*columns, strict=True)):
            yield block.where(row), dict(zip(names, cells, strict=True))
