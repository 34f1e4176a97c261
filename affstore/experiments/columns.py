"""Choosing a dataset's feature columns, by options or to match a model's."""

from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase

from affstore.errors import InputError, NotFoundError, OptionError, listing, unknown
from affstore.models.inputs import Columns
from affstore.warehouse.manifest import Dataset


def choose_columns(dataset: Dataset, sets: Sequence[str] = (), globs: Sequence[str] = ()) -> Columns:
    if not dataset.feature_sets:
        raise InputError(f"Dataset {dataset.name!r} has no features. Ingest some first.")
    for name in sets:
        if name not in dataset.feature_sets:
            raise NotFoundError(unknown("feature set", name, dataset.feature_sets))
    columns = {name: names for name, names in dataset.feature_sets.items() if name in sets or not sets}
    every = [column for names in columns.values() for column in names]
    wanted = set() if globs else set(every)
    for glob in globs:
        # A name such as mfcc[1] stands for itself, though it would also be a pattern.
        found = [glob] if glob in every else [column for column in every if fnmatchcase(column, glob)]
        if not found:
            raise OptionError(unknown("feature", glob, every))
        wanted.update(found)
    return without(columns, set(every) - wanted)


def without(columns: Columns, unwanted: Collection[str]) -> Columns:
    kept = {key: [name for name in names if name not in unwanted] for key, names in columns.items()}
    return {key: names for key, names in kept.items() if names}


def match_sets(dataset: Dataset, wanted: Columns) -> Columns:
    """A model's columns, each set under the name of the dataset's set that has them: if possible, its own."""
    matches: Columns = {}
    for name, columns in wanted.items():
        free = {key: set(names) for key, names in choose_columns(dataset).items() if key not in matches}
        best = max(free, key=lambda key: (len(free[key].intersection(columns)), key == name), default="")
        lacking = [column for column in columns if column not in free.get(best, ())]
        if lacking:
            others = [column for column in dataset.feature_sets.get(best, ()) if column not in columns]
            raise InputError(
                f"Dataset {dataset.name!r} lacks the model's features {listing(lacking)}. "
                f"Its other features are: {listing(others)}."
            )
        matches[best] = columns
    return matches
