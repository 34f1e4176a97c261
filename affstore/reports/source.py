"""What every section of a report reads from."""

from collections.abc import Collection, Sequence

import polars as pl

from affstore.errors import NotFoundError, unknown
from affstore.reports.drawing import short
from affstore.warehouse.manifest import Dataset
from affstore.warehouse.queries import Queries
from affstore.warehouse.statistics import label_statistics

MOST_UNITS = 20_000  # of a sequence that is drawn; more could not be told apart on a page


class Source:
    """One dataset, narrowed to the dimensions asked for. `described` holds their rows of `stats`."""

    def __init__(
        self, dataset: Dataset, queries: Queries, dimensions: Sequence[str], sequences: Sequence[str]
    ) -> None:
        for name in dimensions:
            dataset.rule(name)
        for name in sequences:
            if name not in dataset.sequences:
                raise NotFoundError(unknown("sequence", name, dataset.sequences))
        self.dataset, self.queries, self.named = dataset, queries, sequences
        queries.hold("label_runs")  # Nearly every label statistic follows from it.
        self.described = {
            row["dimension"]: row
            for row in label_statistics(queries).to_dicts()
            if not dimensions or row["dimension"] in dimensions
        }
        self.runs = queries.rows("SELECT sequence, dimension, level, length FROM label_runs")
        several = self.runs.filter(pl.col("level").n_unique().over("sequence", "dimension") > 1)
        self.changing = set(several["dimension"])  # The others have one level a sequence, as clips do.

    @property
    def drawn_sequences(self) -> str:
        return "the sequences asked for" if self.named else "sequences with a typical number of level changes"

    def sequences_to_draw(
        self, dimensions: Collection[str], among: Collection[str] | None = None
    ) -> list[str]:
        """Those asked for, or two that the labels alone choose, so that no system is flattered."""
        if self.named:
            return [name for name in self.named if among is None or name in among]
        runs = self.runs.filter(pl.col("dimension").is_in(list(dimensions)))
        if among is not None:
            runs = runs.filter(pl.col("sequence").is_in(list(among)))
        counts = runs.group_by("sequence").agg(changes=pl.len() - pl.col("dimension").n_unique())
        changing = counts.filter(pl.col("changes") > 0)
        return thirds(
            (changing if len(changing) else counts).sort("changes", "sequence")["sequence"].to_list()
        )

    def drawn_units(self, sequence: str) -> int:
        return min(self.dataset.sequences[sequence].units, MOST_UNITS)

    def title(self, sequence: str) -> str:
        units = self.dataset.sequences[sequence].units
        cut = f" (the first {MOST_UNITS:,} of {units:,} units)" if units > MOST_UNITS else ""
        return f"sequence {short(sequence, 50)}{cut}"


def thirds(names: Sequence[str]) -> list[str]:
    """Two typical ones of sorted names: those a third and two thirds of the way along."""
    return list(dict.fromkeys(names[len(names) * third // 3] for third in (1, 2) if names))
