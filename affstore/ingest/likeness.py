"""Whether a dataset's features were made as a model's were. Equal names do not show that."""

from collections.abc import Mapping
from typing import Any

from affstore.ingest.spec import IngestSpec, Summary, seconds_in


def unlike_features(
    model: dict[str, Any] | None, dataset: dict[str, Any] | None, sets: Mapping[str, str]
) -> tuple[str, str] | None:
    """How each side was made, if the two stored specs differ. `sets` gives the dataset's for the model's.

    Features that came ready-made, as from an export, say nothing of how they were made, and so pass.
    """
    ours, theirs = IngestSpec.from_dict(model), IngestSpec.from_dict(dataset)
    # Units of so many seconds are compared by their steps, with some allowance.
    kinds = {"seconds" if seconds_in(spec.units) else spec.units for spec in (ours, theirs)}
    if len(kinds) > 1 and kinds.isdisjoint({None, "features", "labels"}):
        return f"--units {ours.units}", f"--units {theirs.units}"
    for key, other in sets.items():
        one, two = ours.summary(key), theirs.summary(other)
        facts = [(one.extractor, two.extractor), (one.slope_per, two.slope_per)]
        differs = any(first and second and first != second for first, second in facts)
        if differs or (ours.units and theirs.units and one.window != two.window):
            return _described(one), _described(two)
    return None


def _described(summary: Summary) -> str:
    version = f", version {summary.extractor.version}" if summary.extractor else ""
    return summary.flags + version + (f", with slopes per {summary.slope_per}" if summary.slope_per else "")
