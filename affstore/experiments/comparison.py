"""`compare`: two runs on the same units."""

import logging

import numpy as np
import polars as pl

from affstore.errors import InputError, OptionError, listing
from affstore.experiments.fingerprints import is_current
from affstore.experiments.references import Runs
from affstore.experiments.results import (
    Row,
    add_counts,
    find_row,
    is_cross_validated,
    result_rows,
    system_name,
)
from affstore.experiments.significance import can_rank, caveats, interval, paired
from affstore.experiments.tallies import LevelTally, Tally, ValueTally
from affstore.models import agreement
from affstore.warehouse import Warehouse
from affstore.warehouse.manifest import Manifest
from affstore.warehouse.queries import Queries, connect

log = logging.getLogger("affstore")
_FRACTIONS = "run run_low run_high other other_low other_high difference low high p p_wilcoxon"


def compare(warehouse: Warehouse, runs: Runs, run: str, other: str, group_by: str) -> pl.DataFrame:
    """Returns a row for each of WA and UA, for clips by sequence too, or for CCC, Pearson's r and RMSE."""
    with warehouse.reading() as manifest, connect(warehouse.root, manifest, runs.deleted()) as queries:
        stored = result_rows(queries)
        first, second = find_row(stored, runs, run), find_row(stored, runs, other)
        if first is second:
            raise OptionError(
                "That is the same run twice. For two values of k in a sweep, write RUN:5 RUN:9."
            )
        _check_same_units(first, second)
        add_counts(queries, [first, second])
        ours, theirs = (
            row["tally"] if group_by == "subject" else _by_sequence(queries, row) for row in (first, second)
        )
        if ours.subjects != theirs.subjects or not np.array_equal(ours.sizes, theirs.sizes):
            raise InputError(
                "The sequences' subjects changed between these runs. Train both on today's data."
            )
        _describe(first, second, manifest)
    if group_by == "sequence" and _shares_subjects(first["tally"], ours):
        log.warning("Some subjects have several sequences, so these intervals and p-values are too small.")
    for note in dict.fromkeys(caveats(ours, group_by) + caveats(theirs, group_by)):
        log.warning("%s", note)
    if not can_rank(ours, theirs):
        log.info("There is no p_wilcoxon, which finds too many false differences in cross-validated values.")
    tested = [(score, score, ours, theirs) for score in ours.scores]
    clips = first["sequence_tally"], second["sequence_tally"]
    if all(clips) and group_by == "subject":
        tested += [(f"sequence_{score}", score, *clips) for score in ours.scores]
    rows = []
    for name, score, ours, theirs in tested:
        row = {"score": name, f"{group_by}s": len(ours.subjects), **paired(ours, theirs, score)}
        for side, result, tally in (("run", first, ours), ("other", second, theirs)):
            low, high = interval(tally, score)
            row |= {side: result[name], f"{side}_low": low, f"{side}_high": high}
        rows.append(row)
    counts = dict.fromkeys(("better", "worse", f"{group_by}s"), pl.Int64())
    return pl.DataFrame(
        rows, {"score": pl.String(), **dict.fromkeys(_FRACTIONS.split(), pl.Float64()), **counts}
    )


def _check_same_units(first: Row, second: Row) -> None:
    if first["dimension"] != second["dimension"]:
        raise InputError(
            f"One run is on {first['dimension']!r} and the other on {second['dimension']!r}. "
            "Compare runs on one dimension."
        )
    if first["target"] != second["target"]:
        raise InputError(
            f"One run predicts {first['target']}s and the other {second['target']}s, so they have no score "
            "in common to test. Train both with the same --target."
        )
    if first["scored"] != second["scored"]:
        changed = ["the data or its levels"] if first["fingerprint"] != second["fingerprint"] else []
        raise InputError(
            f"These runs were not scored on the same units and {first['target']}s ({first['units']:,} and "
            f"{second['units']:,} units), so they cannot be paired. They differ in: "
            f"{listing(changed + _differences(first, second))}. Train both on the same data, with the same "
            "--cv, --where and --delay."
        )


def _differences(first: Row, second: Row) -> list[str]:
    ours, theirs = first["options"], second["options"]
    return [
        f"{name} ({ours[name] or 'none'} against {theirs[name] or 'none'})"
        for name in ours
        if name not in ("system", "k") and ours[name] != theirs.get(name, ours[name])
    ]


def _describe(first: Row, second: Row, manifest: Manifest) -> None:
    for side, row in (("run", first), ("other", second)):
        what = f"{row['dimension']}, {system_name(row)}, from {row['command']} on {row['dataset']}"
        choice = "; RUN:K chooses another k" if row["command"] == "sweep" else ""
        log.info("%s: %s (%s%s).", side, what, row["run_id"][:8], choice)
        if not is_current(row, manifest[row["dataset"]]):
            log.warning("Run %s predates a change to the data or its levels.", row["run_id"][:8])
        for warning in row["warnings"] or ():
            log.warning("Run %s: %s", row["run_id"][:8], warning)
    differences = _differences(first, second)
    if differences:
        log.info("Their options differ too: %s.", listing(differences))


def _by_sequence(queries: Queries, row: Row) -> Tally:
    if row["command"] == "sweep":
        raise OptionError(
            "A sweep keeps no counts for each sequence. Use runs from `train` with --group-by sequence."
        )
    if row["target"] == "value":
        units = queries.rows(
            "SELECT sequence, value, expected_value FROM predictions WHERE run_id = ? AND value IS NOT NULL",
            [row["run_id"]],
        )
        names, places = _numbered(units["sequence"])
        moments = agreement.moments(units["value"].to_numpy(), units["expected_value"].to_numpy(), places)
        return ValueTally.of(names, moments, cross_validated=is_cross_validated(row))
    counts = queries.rows(
        """SELECT sequence, level, predicted, count(*) AS units FROM predictions
        WHERE run_id = ? AND level IS NOT NULL GROUP BY ALL""",
        [row["run_id"]],
    )
    names, places = _numbered(counts["sequence"])
    confusions = np.zeros((len(names), *np.shape(row["confusion"])), np.int64)
    confusions[places, counts["level"].to_numpy(), counts["predicted"].to_numpy()] = counts["units"]
    return LevelTally.of(names, confusions, cross_validated=is_cross_validated(row))


def _numbered(sequences: pl.Series) -> tuple[list[str], np.ndarray]:
    """The names in order, and each row's place among them."""
    return sequences.unique().sort().to_list(), sequences.rank("dense").cast(pl.Int64).to_numpy() - 1


def _shares_subjects(subjects: Tally, sequences: Tally) -> bool:
    return None not in subjects.subjects and len(subjects.subjects) < len(sequences.subjects)
