"""ARFF, with the invalid dialects that openSMILE writes."""

import re
from collections.abc import Generator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from affstore.errors import InputError, listing
from affstore.formats import buffers
from affstore.formats.cells import Spelling, TextBlock
from affstore.formats.dialect import Dialect
from affstore.formats.lines import chunks, join_cells, numbered_lines, open_text, skip_lines, split_cells
from affstore.formats.table import Block, Floats, Heading, Integers, Table, Texts, check_width, rows_per_block
from affstore.names import one_spelling

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.+)", re.IGNORECASE)
_VALUE = re.compile(rf"""((?:{_QUOTED}|[^,%])*)(,|%.*|$)""")
_ESCAPE = re.compile(r"\\([\\'\"%nrt])")
_CONTROL = {"n": "\n", "r": "\r", "t": "\t"}
_NUMERIC_TYPES = ("numeric", "real", "integer")


class Attribute(NamedTuple):
    name: str
    numeric: bool
    # What a sparse row means by leaving the attribute out.
    omitted: str
    classes: tuple[str, ...] = ()


class _Block(TextBlock):
    """Checks a nominal column only when it is read, as openSMILE fills dummy ones with anything."""

    def text(self, column: int) -> Texts:
        cells = super().text(column)
        if classes := self.heading.classes.get(column):
            allowed = {None, *classes, *self.markers}
            for row, cell in enumerate(cells):
                if cell not in allowed:
                    raise InputError(
                        f"{self.where(row)}: {cell[:60]!r} in column {self.heading.names[column]!r} is not "
                        f"among the classes that the header declares: {listing(classes)}. Correct the cell "
                        "or the header, or name it as missing with --missing or --feature-missing."
                    )
        return cells

    def numbers(self, columns: Sequence[int]) -> Floats:
        for column in sorted(self.heading.classes.keys() & columns):
            self.text(column)
        return super().numbers(columns)


def is_arff(first_line: str) -> bool:
    """openSMILE writes ARFF whatever the file is called, so look at the first real line."""
    return first_line[:10].lower().startswith(("@relation", "@attribute"))


def read_arff(path: Path, dialect: Dialect) -> Table:
    with open_text(path, dialect.encoding, dialect.flag("encoding")) as handle:
        attributes, start = _read_header(handle)
    heading = Heading(str(path), [attribute.name for attribute in attributes], dialect=dialect)
    heading.declared_text = frozenset(
        column for column, attribute in enumerate(attributes) if not attribute.numeric
    )
    heading.classes = {
        column: list(attributes[column].classes)
        for column in sorted(heading.declared_text)
        if attributes[column].classes
    }
    return Table(heading, _blocks(path, dialect, heading, attributes, start))


def unquote(cell: str) -> str:
    if cell == "?":
        return ""
    if len(cell) < 2 or cell[0] != cell[-1] or cell[0] not in "'\"":
        return cell
    return _ESCAPE.sub(lambda match: _CONTROL.get(match[1], match[1]), cell[1:-1])


def has_content(line: str) -> bool:
    return line.lstrip()[:1] not in ("", "%")


def _read_header(handle: TextIO) -> tuple[list[Attribute], int]:
    attributes: list[Attribute] = []
    for number, line in numbered_lines(handle):
        if attribute := _attribute(line):
            attributes.append(attribute)
            check_width(handle.name, len(attributes))
        elif line.lstrip().lower().startswith("@data") and attributes:
            return attributes, number + 1
        elif has_content(line) and not line.lstrip().lower().startswith("@relation"):
            raise InputError(
                f"{handle.name}, line {number}: expected '@attribute NAME TYPE' "
                f"or, after those, '@data', but found {line[:40]!r}."
            )
    raise InputError(f"{handle.name} has an ARFF header but no @data line. Is it cut short?")


@lru_cache(maxsize=1 << 15)  # every file of a corpus repeats the same header
def _attribute(line: str) -> Attribute | None:
    if not (match := _ATTRIBUTE.match(line.strip())):
        return None
    name, kind = match.groups()
    if kind.lower().startswith(_NUMERIC_TYPES):
        return Attribute(unquote(name), True, "0")
    if not kind.startswith("{"):
        return Attribute(unquote(name), False, "?")
    levels = _split(kind[1:].rpartition("}")[0])
    classes = dict.fromkeys(one_spelling(unquote(level)) for level in levels)
    return Attribute(unquote(name), False, levels[0], tuple(filter(None, classes)))


def _blocks(
    path: Path, dialect: Dialect, heading: Heading, attributes: list[Attribute], start: int
) -> Generator[Block, None, None]:
    spelling = Spelling(unquote, decimal=".")
    with open_text(path, dialect.encoding, dialect.flag("encoding")) as handle:
        skip_lines(handle, start - 1)
        for text, lines, numbers in chunks(handle, start):
            data = buffers.to_mask(pc.match_substring_regex(lines, r"^\s*[^\s%]"))
            if not data.all():
                lines, numbers = buffers.take(lines, np.flatnonzero(data)), numbers[data]
            if not len(numbers):
                continue
            cells, widths = split_cells(lines, ",", " " in text or "\t" in text)
            if "%" not in text and "{" not in text and (widths == len(attributes)).all():
                yield _Block(heading, numbers, cells, spelling)
                continue
            # Sparse rows grow when they are filled in, so take a few at a time.
            step = rows_per_block(len(attributes))
            for first in range(0, len(numbers), step):
                some = slice(first, first + step)
                cells = _split_carefully(heading, attributes, lines[some], numbers[some])
                yield _Block(heading, numbers[some], cells, spelling)


def _split_carefully(
    heading: Heading, attributes: list[Attribute], lines: pa.Array, numbers: Integers
) -> pa.Array:
    rows = []
    for number, line in zip(numbers, lines.to_pylist(), strict=True):
        where = heading.where(number)
        line = line.strip()
        row = _fill_sparse(where, line, attributes) if line[:1] == "{" else _split(line)
        if len(row) == len(attributes) + 1 and row[-1].startswith("{"):
            raise InputError(f"{where} gives its row a weight, {row[-1]}. Remove the weights.")
        if len(row) != len(attributes):
            raise InputError(
                f"{where} has {len(row):,} values but the header declares {len(attributes):,} "
                "attributes. Correct or remove the line."
            )
        rows.append(row)
    return join_cells(rows)[0]


def _split(line: str) -> list[str]:
    values = []
    for match in _VALUE.finditer(line):
        values.append(match[1].strip())
        if match[2] != ",":
            break
    return values


def _fill_sparse(where: str, line: str, attributes: list[Attribute]) -> list[str]:
    inside, brace, _ = line[1:].rpartition("}")
    if not brace:
        raise InputError(f"{where}: the sparse row has no closing brace. Is the file cut short?")
    row = [attribute.omitted for attribute in attributes]
    for entry in filter(None, _split(inside)):
        index, *value = entry.split(None, 1)
        if not (value and index.isdecimal() and int(index) < len(row)):
            raise InputError(f"{where}: {entry[:40]!r} is not an index from 0 to {len(row) - 1} and a value.")
        row[int(index)] = value[0]
    return row
