"""Labels of whole sequences, from a name in a file's path or from a column of the sequence table.

They are added once all the files are read, so that one verdict on numbers or classes holds for all.
"""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from affstore.errors import InputError, listing
from affstore.formats.opening import open_table
from affstore.ingest.discovery import WITHIN_SEQUENCE
from affstore.ingest.findings import Findings
from affstore.ingest.labels import LabelReader, Values, apply_map, as_text, is_text
from affstore.ingest.plan import Plan
from affstore.ingest.sequence_table import SequenceTable
from affstore.ingest.spec import FileSpec
from affstore.ingest.streams import Context
from affstore.names import normalised
from affstore.warehouse.staging import Staged, with_values

# By sequence, an array of its one value.
Labels = dict[str, Values]


def asked_for(context: Context) -> dict[str, str]:
    """By dimension, the name or column that each `--label` of this call points at."""
    entries = (label.partition("=") for label in context.options.label)
    return {dimension: (source or dimension).strip("{}") for dimension, _, source in entries}


def find_sources(plan: Plan, context: Context, table: SequenceTable, findings: Findings) -> dict[str, str]:
    """By dimension, the name in the paths or the column of the table that may label whole sequences."""
    in_paths = {name: None for part in plan.parts for name in part.names if name not in WITHIN_SEQUENCE}
    findings.offered |= dict.fromkeys([*(f"{{{name}}}" for name in in_paths), *table.columns])
    offered = {*map(normalised, in_paths), *table.columns}
    asked = {key: source for key, source in asked_for(context).items() if normalised(source) in offered}
    # An export holds its labels itself.
    return asked if plan.is_export else {**context.spec.sequence_labels, **asked}


def with_sequence_labels(
    staged: list[Staged], context: Context, table: SequenceTable, scratch: Path, findings: Findings
) -> list[Staged]:
    found: dict[str, Labels] = {}
    for dimension, source in context.sequence_labels.items():
        before = context.spec.sequence_labels.get(dimension)
        unlabelled = [new.name for new in staged if dimension not in new.values]
        if before is None and len(unlabelled) < len(staged):
            findings.warn(
                f"{dimension!r} was read from inside the files, and not from their paths or the sequence "
                f"table. To have that one too, give it another name, as in --label {dimension}2={source}."
            )
            continue
        if normalised(before or source) != normalised(source):
            findings.changes[dimension] = f"it was read from {before}"
        findings.matched |= {("label", text) for text in (dimension, f"{dimension}={source}")}
        if labels := _read(dimension, source, unlabelled, context, table, findings):
            found[dimension], findings.sequence_labels[dimension] = labels, source

    def of(name: str, rows: int) -> dict[str, Values]:
        return {key: np.repeat(labels[name], rows) for key, labels in found.items() if name in labels}

    for pool in findings.samples.values():
        pool.samples = [
            replace(sample, labels={**sample.labels, **of(sample.sequence, len(sample.rows))})
            for sample in pool.samples
        ]
    return [
        with_values(scratch, new, values) if (values := of(new.name, new.units)) else new for new in staged
    ]


def _read(
    dimension: str,
    source: str,
    sequences: list[str],
    context: Context,
    table: SequenceTable,
    findings: Findings,
) -> Labels:
    """The table outranks the paths, as it does for subjects. The two are not mixed, as one may hold codes."""
    reader, column = context.label_reader(dimension, FileSpec(), None, findings), table.column(source)
    if column is not None and not table.subjects.keys().isdisjoint(sequences):
        where, labels = "the sequence table", _from_table(table, column, reader)
    else:
        where, labels = (
            f"{{{source}}} in the paths",
            _from_paths(source, sequences, findings.in_paths, reader),
        )
    names = [name for name in sequences if name in labels]
    if not names:
        return {}
    values = np.concatenate([labels[name] for name in names])
    values = apply_map(values, dimension, reader.spec.map, findings)
    if not is_text(values):
        findings.add_numbers(dimension, values)
    findings.info(
        f"Took {dimension!r} for {{count}} whole [sequence|sequences] from {where}.", count=len(names)
    )
    return dict(zip(names, values[:, None], strict=True))


def _from_table(table: SequenceTable, column: int, reader: LabelReader) -> Labels:
    names: list[str] = []
    for block in open_table(table.path, table.dialect).blocks:
        names += block.text(table.columns["sequence"]).tolist()
        reader.read(block, column)
    values = reader.values()
    first: dict[str, str | None] = {}
    for name, text in zip(names, as_text(values).tolist(), strict=True):
        if first.setdefault(name, text) != text:
            raise InputError(
                f"{table.path} lists {name!r} again, with another {reader.dimension!r}. Remove one row."
            )
    return dict(zip(names, values[:, None], strict=True))


def _from_paths(
    source: str, sequences: list[str], in_paths: Mapping[str, set[tuple[str, str]]], reader: LabelReader
) -> Labels:
    cells = {}
    for name in sequences:
        texts = sorted({text for key, text in in_paths[name] if normalised(key) == normalised(source)})
        if len(texts) > 1:
            raise InputError(
                f"The paths of sequence {name!r} disagree on {{{source}}}: {listing(texts)}. Rename a file."
            )
        if texts:
            cells[name] = texts[0]
    values = reader.read_all(np.array(list(cells.values()), object))
    return dict(zip(cells, values[:, None], strict=True))
