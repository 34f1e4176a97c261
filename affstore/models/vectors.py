"""Vectors: what the first stage sees of a unit, which is its projected features and their context."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from affstore.errors import InputError
from affstore.limits import MAX_CONTEXT_FEATURES
from affstore.models.context import LEADING_COMPONENTS, Context
from affstore.models.projection import Projection
from affstore.models.readers import Batches, Reader


@dataclass(frozen=True)
class Vectors:
    """A reader that leaves out the units with no features."""

    features: Reader
    projection: Projection
    context: Context
    offsets: np.ndarray  # of every stretch without a gap

    @property
    def width(self) -> int:
        return self.projection.width + self.context.width

    def batches(self, wanted: np.ndarray) -> Batches:
        projected = partial(self.projection.batches, self.features)
        return (
            self.context.batches(projected, wanted, self.offsets)
            if self.context.widths
            else projected(wanted)
        )


def context_after(projection: Projection, widths: tuple[int, ...], lag: int | None) -> Context:
    reduced = projection.axes is not None
    if widths and not reduced and projection.width > MAX_CONTEXT_FEATURES:
        raise InputError(
            f"--context takes at most {MAX_CONTEXT_FEATURES:,} features, and there are {projection.width:,}. "
            "Reduce them with --components."
        )
    return Context(widths, min(projection.width, LEADING_COMPONENTS) if reduced else projection.width, lag)
