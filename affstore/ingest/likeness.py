"""Whether features are made as those of a stored set or a model were. Equal names do not show that."""

from collections.abc import Iterable, Mapping
from typing import Any

from affstore.errors import InputError
from affstore.ingest.findings import Findings
from affstore.ingest.plan import Plan
from affstore.ingest.spec import IngestSpec, Summary, seconds_in
from affstore.ingest.streams import Context


def refuse_other_summaries(context: Context, sets: Iterable[str]) -> None:
    """These sets have sequences, or a model, that were summarised as the spec says."""
    for key in sets:
        now, before = context.summary(key), context.spec.summary(key)
        old, new = before.extractor, now.extractor
        if old and new and old.name == new.name and old.version != new.version:
            again = "Ingest all its recordings again with --replace"
            raise InputError(
                f"The set {key!r} was made by version {old.version} of {old.flags}, and this is version "
                f"{new.version}, whose features may differ. {again}, and train again."
            )
        if now != before:
            was = f"{before.flags}{', from tables' if new and not old else ''}"
            again = ", name another set with --set, or ingest all its files again with --replace"
            raise InputError(
                f"This would change what the features of the set {key!r} are: they were made with "
                f"{was}. Leave the option out{'' if context.predicting else again}."
            )


def refuse_resampled_export(before: IngestSpec, plan: Plan, findings: Findings) -> None:
    """The mean of some windows' SDs is not the SD of them all, though it would get that name."""
    for key in sorted(findings.learnt[plan.kinds[0], "resampled"]) if plan.is_export else ():
        summary = before.summary(key)
        if not summary.is_default or (summary.extractor and summary.extractor.summarises):
            raise InputError(
                f"This export has other units than the set {key!r}, and features that were made with "
                f"{summary.flags} cannot be resampled. Give the files that the export came from."
            )


def refuse_other_slopes(context: Context, sets: Iterable[str], findings: Findings) -> None:
    """A slope is per second only where there are times. Those of `sets` must stay as the spec says."""
    usual = {key: context.spec.summary(key).slope_per for key in sets}
    for (key, per), name in findings.slopes.items():
        usual[key] = usual.get(key) or per
        if per != usual[key]:
            raise InputError(
                f"The slopes of the set {key!r} are per {usual[key]}, but those of sequence {name!r} "
                f"would be per {per}, as it has {'times' if per == 'second' else 'no times'}. "
                "Give times to the files that lack them with --feature-rate, or leave the others' out with "
                "--exclude."
            )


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
