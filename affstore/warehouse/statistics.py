"""The rows of `stats`: the SQL views, gathered per dimension."""

from collections import defaultdict
from typing import Any

import polars as pl

from affstore.warehouse.queries import Queries

_RUN_LENGTHS = {"level": pl.Int64, "runs": pl.Int64, "mean_length": pl.Float64, "sd_length": pl.Float64}
_COLUMNS: dict[str, Any] = {
    "dimension": pl.String,
    "part": pl.String,
    "rule": pl.String,
    "threshold": pl.Float64,
    "units": pl.Int64,
    "levels": pl.List(pl.String),
    "shares": pl.List(pl.Float64),
    "entropy_rate": pl.Float64,
    "transition_counts": pl.List(pl.List(pl.Int64)),
    "transitions": pl.List(pl.List(pl.Float64)),
    "run_lengths": pl.List(pl.Struct(_RUN_LENGTHS)),
}


def label_statistics(queries: Queries, by: str = "dataset") -> pl.DataFrame:
    """Describe the one dataset that `queries` is connected to."""
    shares, transitions, runs = (
        _grouped(queries, f"{macro}_by", by) for macro in ("label_shares", "label_transitions", "run_lengths")
    )
    described = queries.rows(
        """SELECT dimension, part, rule, threshold, entropy_rate, coalesce(levels, []) AS levels
        FROM dimensions
        LEFT JOIN label_entropy_by(?) USING (dataset, dimension)
        LEFT JOIN (SELECT dimension, list(name ORDER BY level) AS levels FROM levels GROUP BY ALL)
            USING (dimension)
        ORDER BY dimension, part""",
        [by],
    ).to_dicts()
    for row in described:
        key, levels = (row["dimension"], row["part"]), range(len(row["levels"]))
        by_level = {found["level"]: found["share"] for found in shares[key]}
        pairs = {(found["from_level"], found["to_level"]): found for found in transitions[key]}
        row["units"] = sum(found["units"] for found in shares[key])
        row["shares"] = [by_level.get(level, 0.0) for level in levels]
        for column, field, never in (("transition_counts", "count", 0), ("transitions", "probability", 0.0)):
            row[column] = [[pairs[i, j][field] if (i, j) in pairs else never for j in levels] for i in levels]
        row["run_lengths"] = [{field: found[field] for field in _RUN_LENGTHS} for found in runs[key]]
    table = pl.DataFrame(described, _COLUMNS)
    return table.drop("part") if by == "dataset" else table.rename({"part": by})


def _grouped(queries: Queries, macro: str, by: str) -> dict[tuple[str, str | None], list[dict[str, Any]]]:
    groups = defaultdict(list)
    for row in queries.rows(f"FROM {macro}(?) ORDER BY ALL", [by]).to_dicts():
        groups[row["dimension"], row["part"]].append(row)
    return groups
