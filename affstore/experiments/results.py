"""Reading back what runs produced, from the warehouse alone."""

import json
from collections.abc import Collection, Sequence
from functools import partial
from statistics import median_low
from typing import Any

from affstore.errors import NotFoundError, OptionError, listing
from affstore.experiments.references import Runs, split_k
from affstore.experiments.request import default_params
from affstore.experiments.tallies import LevelTally, ValueTally
from affstore.options.declaration import defaults
from affstore.options.training import ModelOptions
from affstore.warehouse.queries import Queries

Row = dict[str, Any]  # of `stored_results`: a run, or one k of a sweep's run
_LARGE = "confusion, subjects, subject_confusions, subject_sequence_confusions, subject_moments, emissions"


def result_rows(queries: Queries) -> list[Row]:
    """Every row, oldest first, without the columns that `add_counts` reads."""
    query = f"SELECT * EXCLUDE ({_LARGE}) FROM stored_results ORDER BY finished, dimension, run_id, k_min"
    rows, usual = queries.rows(query).to_dicts(), default_params("-")
    for row in rows:
        # An option that an older run did not log had its default.
        unlogged = {} if row["command"] == "score" else usual
        for name, text in (("request", row["request"] or row["options"]), ("options", row["options"])):
            row[name] = unlogged | json.loads(text)
        row["target"] = row["target"] or "level"
    return rows


def add_counts(queries: Queries, rows: Sequence[Row]) -> None:
    """Give each row its confusion, its emissions, a `tally` and, for clips, a `sequence_tally`."""
    wanted = {(row["run_id"], row["k_min"]): row for row in rows}
    found = queries.rows(
        f"SELECT run_id, k_min, {_LARGE} FROM stored_results WHERE list_contains(?, run_id || ':' || k_min)",
        [[f"{run_id}:{k}" for run_id, k in wanted]],
    )
    for counts in found.iter_rows(named=True):
        row, subjects = wanted[counts["run_id"], counts["k_min"]], counts["subjects"]
        confusions, moments = counts.pop("subject_confusions"), counts.pop("subject_moments")
        of = ValueTally.of if row["target"] == "value" else LevelTally.of
        tally = partial(of, subjects, cross_validated=is_cross_validated(row))
        clips = counts.pop("subject_sequence_confusions")
        row.update(counts, tally=tally(moments or confusions), sequence_tally=clips and tally(clips))


def is_cross_validated(row: Row) -> bool:
    return row["options"].get("cv", "split") != "split"


def find_row(rows: Sequence[Row], runs: Runs, reference: str, place: str = "here") -> Row:
    """`reference` names a run. For a sweep's run, `:K` may follow to choose its k_min."""
    name, k = split_k(reference)
    run_id = runs.find(name)
    found = [row for row in rows if row["run_id"] == run_id]
    if not found:
        raise NotFoundError(f"Run {run_id} has no results {place}.")
    by_k = {str(row["k_min"]): row for row in found}
    if k and k not in by_k:
        raise OptionError(f"Run {run_id} has no k_min {k!r}. It has: {listing(by_k, 20)}.")
    return by_k[k or str(usual_k([row["k_min"] for row in found]))]


def usual_k(ks: Collection[int], wanted: int | None = None) -> int:
    """The k that stands for a sweep: the nearest to `train`'s. Its best k would flatter it."""
    aim = wanted or defaults(ModelOptions)["k"][0]
    if not wanted and aim >= max(ks):  # At the largest k, b and c have one channel and nothing to fuse.
        return median_low(ks)
    return min(ks, key=lambda k: abs(k - aim))


def k_text(row: Row) -> str:
    """Empty where k plays no part."""
    if row["system"] == "auto" or "knn" not in row["options"].get("classifier", "knn").split(","):
        return ""
    return ":".join(map(str, dict.fromkeys((row["k_min"], row["k_max"]))))


def system_name(row: Row) -> str:
    """Such as `b, k=9:20`."""
    return ", k=".join(filter(None, (row["system"], k_text(row))))
