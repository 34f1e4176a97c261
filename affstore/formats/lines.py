"""Reads text in chunks of whole lines, and splits the lines into cells."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from affstore.errors import InputError
from affstore.formats import buffers
from affstore.formats.table import Integers

MAX_LINE = 1 << 23
CHUNK = 1 << 21
SPACES = " "

# Once a large block has been freed, glibc keeps memory between chunks instead of mapping it afresh for
# each, which saves a tenth of the time on a large corpus. The block's pages are never touched.
np.empty(15 * CHUNK, np.uint8)


@contextmanager
def open_text(path: Path, encoding: str, flag: str = "--encoding") -> Iterator[TextIO]:
    """Open with any line ending, and turn a wrong encoding into a message that names `flag`."""
    try:
        with path.open(encoding=encoding) as handle:
            yield handle
    except UnicodeError as error:
        raise not_text(str(path), encoding, flag) from error


def not_text(origin: str, encoding: str, flag: str = "--encoding") -> InputError:
    name = encoding.removesuffix("-sig")
    example = "utf-16" if name == "utf-8" else "utf-8"
    message = (
        f"{origin} is not {name} text, nor a MAT, HDF5, .npy, Parquet or xlsx file. "
        f"If it is text, name its encoding, such as {flag} {example} or {flag} cp1252."
    )
    if name != "utf-8" and flag == "--encoding":
        message += f" If only the label files are {name}, give --label-encoding {name} instead."
    return InputError(message)


def skip_lines(handle: TextIO, count: int) -> None:
    """Pass over lines, whatever they hold and however long they are."""
    while count > 0 and (piece := handle.readline(MAX_LINE)):
        count -= piece.endswith("\n")


def read_line(handle: TextIO, number: int) -> str:
    line = handle.readline(MAX_LINE + 1)
    if "\0" in line:
        raise UnicodeError("text holds no null characters")
    if len(line) > MAX_LINE:
        raise _too_long(handle, number)
    return line


def _too_long(handle: TextIO, number: int) -> InputError:
    return InputError(
        f"{handle.name}, line {number} is longer than the limit of {MAX_LINE:,} characters. "
        "Each line should be one unit."
    )


def numbered_lines(handle: TextIO, number: int = 1) -> Iterator[tuple[int, str]]:
    while line := read_line(handle, number):
        yield number, line.rstrip("\n")
        number += 1


def chunks(handle: TextIO, line: int, quoted: bool = False) -> Iterator[tuple[str, pa.Array, Integers]]:
    """Yield the rest of the file, which starts at `line`, as text, as lines and their numbers.

    Each line keeps its line break. With `quoted`, a chunk does not end inside a quoted cell that spans lines.
    """
    while text := handle.read(CHUNK):
        if not text.endswith("\n"):
            text += _rest_of_line(handle, text, line)
        if quoted and '"' in text and text.count('"') % 2:
            text += _rest_of_quote(handle, line)
        lines = buffers.cut_after((text if text.endswith("\n") else text + "\n").encode(), b"\n")
        yield text, lines, np.arange(line, line + len(lines))
        line += len(lines)


def _rest_of_line(handle: TextIO, text: str, line: int) -> str:
    rest = handle.readline(MAX_LINE + 1)
    if len(rest) + len(text) - text.rfind("\n") - 1 > MAX_LINE:
        raise _too_long(handle, line + text.count("\n"))
    return rest


def _rest_of_quote(handle: TextIO, line: int) -> str:
    rest = ""
    while len(rest) < CHUNK and rest.count('"') % 2 == 0 and (more := read_line(handle, line)):
        rest += more
    return rest


def split_cells(lines: pa.Array, separator: str, padded: bool) -> tuple[pa.Array, Integers]:
    """Split lines that hold no quoted separator. Return all the cells, and each line's count."""
    if separator == SPACES:
        rows = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(lines))
        return rows.values, np.diff(buffers.to_numpy(rows.offsets, np.int32))
    if len(separator.encode()) > 1:
        # A NUL, which is in no text file, stands in for a longer separator.
        lines, separator = pc.replace_substring(lines, separator, "\0"), "\0"
    bounds = buffers.offsets(lines)
    # Faster than Arrow's own split, which looks for the separator a byte at a time.
    ended = buffers.cut_after(lines.buffers()[2][bounds[0] : bounds[-1]], separator.encode() + b"\n")
    cells = pc.binary_slice(ended.view(pa.binary()), 0, -1).view(pa.string())
    widths = np.diff(np.searchsorted(buffers.offsets(ended), bounds - bounds[0]))
    return pc.ascii_trim_whitespace(cells) if padded else cells, widths


def join_cells(rows: Sequence[Sequence[str]]) -> tuple[pa.Array, Integers]:
    """Give rows that were split in Python the shape that `split_cells` returns."""
    cells = buffers.from_strings(list(chain.from_iterable(rows)))
    return cells, np.array([len(row) for row in rows], np.int64)
