"""The warehouse's Parquet files: their names, their columns, and writing and reading them."""

import hashlib
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import quote
from uuid import uuid4

import numpy as np
import polars as pl

from affstore.errors import InputError, StoreError
from affstore.timeline import Timeline
from affstore.warehouse.levels import LevelRule

ROW_GROUP_CELLS = 2_000_000
_LONGEST_NAME = 200  # bytes once escaped; file systems allow 255
# Windows allows more only where an administrator has switched that on. 1,023 is the limit of macOS.
LONGEST_PATH = 259 if sys.platform == "win32" else 1023
DEVICE_NAME = re.compile(r"con|prn|aux|nul|(com|lpt)\d", re.IGNORECASE)


@dataclass(frozen=True)
class Draft:
    """A finished file in a transaction's folder."""

    path: Path
    sha256: str


def partition(table: str, dataset: str, sequence: str | None = None) -> str:
    folder = f"{table}/dataset={_folder_name(dataset)}"
    return folder if sequence is None else f"{folder}/sequence={_folder_name(sequence)}"


def _folder_name(name: str) -> str:
    return re.sub(r"\.$", "%2E", quote(name, safe=""))  # Windows drops a final dot


def not_a_device(stem: str) -> str:
    """To Windows, `aux` and even `aux.parquet` name a device. An escaped first letter makes them files."""
    return f"%{ord(stem[0]):X}{stem[1:]}" if DEVICE_NAME.fullmatch(stem) else stem


def set_stem(name: str) -> str:
    # Without dots, the glob `audio.*.parquet` cannot also match the set `audio.lld`.
    return quote(name, safe="").replace(".", "%2E")


def check_name(kind: str, name: str) -> None:
    if not isinstance(name, str) or not name.strip() or name == "__HIVE_DEFAULT_PARTITION__":
        raise InputError(f"{name!r} cannot name a {kind}. Give it another name.")
    if not name.isprintable():
        raise InputError(f"The {kind} name {name!r} holds a character that cannot be printed. Rename it.")
    if len(set_stem(name)) > _LONGEST_NAME:
        raise InputError(
            f"The {kind} name {name[:40]!r}... is too long for a folder: the limit is {_LONGEST_NAME} "
            "characters once it is percent-encoded."
        )


def check_length(path: Path) -> None:
    """Refuse in advance what the system would refuse halfway, and Windows as a path that is "not found"."""
    if (excess := len(str(path)) - LONGEST_PATH) > 0:
        raise StoreError(
            f"The store needs a path that is {excess} character(s) over the limit of {LONGEST_PATH}: {path}. "
            "Nothing was stored. Move the store to a folder with a shorter path, or use shorter names."
        )


def draft_table(scratch: Path, table: pl.DataFrame, **options: Any) -> Draft:
    # By way of memory, because Polars would report a full disk as an error of its own instead of an OSError.
    table.write_parquet(content := BytesIO(), **options)
    with (path := new_scratch_file(scratch)).open("wb") as handle:
        handle.write(content.getbuffer())
        handle.flush()
        os.fsync(handle.fileno())
    return Draft(path, hashlib.sha256(content.getbuffer()).hexdigest())


def draft_features(scratch: Path, name: str, timeline: Timeline, batches: Iterable[np.ndarray]) -> Draft:
    """Write float32 batches that together cover the timeline. NaN becomes NULL."""
    units, start = pl.DataFrame(_unit_columns(timeline)), 0

    def as_table(batch: np.ndarray) -> pl.DataFrame:
        nonlocal start
        start += len(batch)
        cells = pl.Series("vector", batch.ravel(), nan_to_null=True).reshape(batch.shape)
        owner = pl.Series("set", [name]).new_from_index(0, len(batch))
        return units.slice(start - len(batch), len(batch)).hstack([cells, owner])

    tables = map(as_table, batches)
    first = next(tables)
    group = max(1, ROW_GROUP_CELLS // first["vector"].dtype.size)  # type: ignore[attr-defined]
    # Compressing measured floats saves about a tenth, and makes them four times slower to read.
    if timeline.units <= group:  # Polars writes three times as fast, but only a table that it has whole
        return draft_table(scratch, pl.concat([first, *tables]), compression="uncompressed", statistics=False)
    import pyarrow.parquet as pq

    path, schema = new_scratch_file(scratch), first.to_arrow().schema
    with pq.ParquetWriter(
        path, schema, compression="none", use_dictionary=["set"], write_statistics=False
    ) as writer:
        for table in chain([first], tables):
            writer.write_table(table.to_arrow(), row_group_size=group)
    return _seal(path)


def draft_labels(
    scratch: Path, timeline: Timeline, values: Mapping[str, np.ndarray], rules: Mapping[str, LevelRule]
) -> Draft:
    """Write a row for each unit of each dimension in `rules`."""
    units, follows, names = timeline.units, timeline.follows(), sorted(rules)
    numbers = np.full((len(names), units), np.nan)
    levels = np.full((len(names), units), -1, np.int32)
    dimensions, texts = pl.Series("dimension", [], pl.String), pl.Series("value_text", [], pl.String)
    for row, name in enumerate(names):
        trace = values.get(name, numbers[row])
        levels[row] = rules[name].apply(trace)
        dimensions.append(pl.Series([name]).new_from_index(0, units))
        if trace.dtype.kind == "U":
            texts.append(pl.Series([text or None for text in trace.tolist()], dtype=pl.String))
        else:
            numbers[row] = trace
            texts.append(_nulls("", units, pl.String))
    previous = np.where(follows & (levels >= 0), np.roll(levels, 1, axis=1), -1)
    columns = [
        *_unit_columns(timeline, len(names)),
        dimensions,
        pl.Series("value", numbers.ravel(), nan_to_null=True),
        texts,
        _levels_column("level", levels),
        _levels_column("previous_level", previous),
        pl.Series("repeats", ((previous == levels) & (levels >= 0)).ravel()),
    ]
    return draft_table(scratch, pl.DataFrame(columns).rechunk())


@contextmanager
def scanning(paths: list[Path], **options: Any) -> Iterator[pl.LazyFrame]:
    """Scan files as one table. Collect it within the block, where damage gets a clear message."""
    try:
        yield pl.scan_parquet(paths, glob=False, hive_partitioning=False, **options)
    except (OSError, pl.exceptions.PolarsError) as error:
        raise damaged(error) from None


def damaged(error: Exception) -> StoreError:
    reason = str(error).splitlines()[0]
    return StoreError(
        f"A stored file cannot be read ({reason}). `affstore check` says which, and what to do."
    )


def file_hash(path: Path) -> str:
    with path.open("rb") as handle:
        return hashlib.file_digest(handle, "sha256").hexdigest()


def new_scratch_file(scratch: Path) -> Path:
    return scratch / f"{uuid4().hex}.part"  # not `.parquet`, which a user's glob would read


def _seal(path: Path) -> Draft:
    with path.open("rb+") as handle:
        os.fsync(handle.fileno())
    return Draft(path, file_hash(path))


def _unit_columns(timeline: Timeline, times: int = 1) -> list[pl.Series]:
    """`unit, frame, time`, that many times over."""
    clocks = [
        ("unit", np.arange(timeline.units), pl.Int64),
        ("frame", timeline.frame, pl.Int64),
        ("time", timeline.time, pl.Float64),
    ]
    return [
        _nulls(name, timeline.units * times, dtype)
        if clock is None
        else pl.Series(name, np.tile(clock, times), dtype, nan_to_null=True)
        for name, clock, dtype in clocks
    ]


def _nulls(name: str, count: int, dtype: Any) -> pl.Series:
    return pl.Series(name, [None], dtype).new_from_index(0, count)


def _levels_column(name: str, levels: np.ndarray) -> pl.Series:
    column = pl.Series(name, levels.ravel(), pl.Int32)
    return column.scatter(np.flatnonzero(levels < 0), None) if levels.min() < 0 else column
