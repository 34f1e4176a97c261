import io

import numpy as np
import openpyxl
import pytest

from affstore.formats.dialect import Dialect
from affstore.formats.opening import open_table


class Contents:
    """A table read to its end."""

    def __init__(self, source, **dialect):
        table = open_table(source, Dialect(**dialect))
        self.heading = table.heading
        self.tool = table.heading.tool and table.heading.tool.name
        self.names, self.named, self.blocks = table.heading.names, table.heading.named, list(table.blocks)

    def numbers(self, columns=None):
        columns = range(len(self.names)) if columns is None else columns
        return np.concatenate([block.numbers(list(columns)) for block in self.blocks])

    def text(self, column):
        return [cell for block in self.blocks for cell in block.text(column)]


@pytest.fixture(scope="session")
def read():
    return Contents


@pytest.fixture(scope="module")
def parse(tmp_path_factory):
    """Write text or bytes under a name that says nothing of the format, and read it."""
    path = tmp_path_factory.mktemp("formats") / "table.dat"

    def write_and_read(content, **dialect):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return Contents(path, **dialect)

    return write_and_read


@pytest.fixture(scope="session")
def sheet():
    """Make a workbook of these rows, with these ranges merged."""

    def write(rows, *merged):
        book, buffer = openpyxl.Workbook(), io.BytesIO()
        for row in rows:
            book.active.append(row)
        for cells in merged:
            book.active.merge_cells(cells)
        book.save(buffer)
        return buffer.getvalue()

    return write
