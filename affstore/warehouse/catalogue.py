"""What the manifest knows, as tables."""

from typing import Any

import polars as pl

from affstore.warehouse.manifest import Manifest

_TEXT, _INT, _TEXTS = pl.String, pl.Int64, pl.List(pl.String)


def dataset_table(manifest: Manifest) -> pl.DataFrame:
    rows = [
        (
            name,
            len(dataset.sequences),
            len({entry.subject for entry in dataset.sequences.values()} - {None}),
            sum(entry.units for entry in dataset.sequences.values()),
            sum(map(len, dataset.feature_sets.values())),
            list(dataset.feature_sets),
            list(dataset.dimensions),
            dataset.fingerprint,
        )
        for name, dataset in manifest.items()
    ]
    counts = dict.fromkeys(("sequences", "subjects", "units", "features"), _INT)
    return _table(rows, **counts, sets=_TEXTS, dimensions=_TEXTS, fingerprint=_TEXT)


def sequence_table(manifest: Manifest) -> pl.DataFrame:
    rows = [
        (
            dataset.name,
            name,
            entry.subject,
            entry.split,
            entry.units,
            list(entry.features),
            list(entry.values),
        )
        for dataset in manifest.values()
        for name, entry in dataset.sequences.items()
    ]
    return _table(rows, sequence=_TEXT, subject=_TEXT, split=_TEXT, units=_INT, sets=_TEXTS, labelled=_TEXTS)


def sql_tables(manifest: Manifest) -> dict[str, pl.DataFrame]:
    sets, dimensions, levels = [], [], []
    for key, dataset in manifest.items():
        sets += [(key, name, columns) for name, columns in dataset.feature_sets.items()]
        for name, rule in dataset.dimensions.items():
            dimensions.append((key, name, rule.rule, rule.cuts))
            levels += [(key, name, level, text) for level, text in enumerate(rule.names)]
    return {
        "stored_sequences": sequence_table(manifest),
        "stored_sets": _table(sets, set=_TEXT, names=_TEXTS),
        "stored_dimensions": _table(dimensions, dimension=_TEXT, rule=_TEXT, cuts=pl.List(pl.Float64)),
        "stored_levels": _table(levels, dimension=_TEXT, level=pl.Int32, name=_TEXT),
    }


def _table(rows: list[Any], **columns: Any) -> pl.DataFrame:
    return pl.DataFrame(rows, {"dataset": _TEXT, **columns}, orient="row")
