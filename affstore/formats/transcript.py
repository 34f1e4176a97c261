"""SEMAINE's word timings: `start end word` in milliseconds, with or without turn markers."""

import re
from collections.abc import Generator
from pathlib import Path

import numpy as np

from affstore.errors import InputError
from affstore.formats.arrays import MatrixBlock
from affstore.formats.dialect import Dialect
from affstore.formats.lines import numbered_lines, open_text
from affstore.formats.table import Block, Heading, Table

_TIMES = re.compile(r"(\d+)\s+(\d+)(\s+\S.*)?")


def is_transcript(path: Path, encoding: str, flag: str = "--encoding") -> bool:
    with open_text(path, encoding, flag) as handle:
        first = next((line.strip() for _, line in numbered_lines(handle) if line.strip()), "")
    return first.startswith("--") or _TIMES.fullmatch(first) is not None


def read_transcript(path: Path, dialect: Dialect) -> Table:
    heading = Heading(str(path), ["start_ms", "end_ms"])
    return Table(heading, _blocks(path, dialect, heading))


def _blocks(path: Path, dialect: Dialect, heading: Heading) -> Generator[Block, None, None]:
    rows = []
    in_turns = False
    with open_text(path, dialect.encoding, dialect.flag("encoding")) as handle:
        for number, line in numbered_lines(handle):
            line = line.strip()
            in_turns |= line.startswith("-")
            if line[:1] in ("", "-", "."):
                continue
            match = _TIMES.fullmatch(line)
            if match is None:
                raise InputError(
                    f"{heading.where(number)}: expected a start and an end in milliseconds "
                    f"and a word, but found {line[:40]!r}."
                )
            # In a transcript, times with no word are a pause, which has no label or features.
            if match[3] or not in_turns:
                rows.append((number, int(match[1]), int(match[2])))
    if rows:
        values = np.array(rows)
        yield MatrixBlock(heading, values[:, 0], values[:, 1:])
