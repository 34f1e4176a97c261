"""What a tool's columns mean."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Tool:
    """A tool's conventions. Every column name in it is normalised."""

    name: str
    # For each role, the columns that may play it. The first that is present does.
    roles: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    time_unit: str | None = None
    # Globs for the columns that are never features or labels.
    bookkeeping: tuple[str, ...] = ()
    # Columns that are named like labels, but are the tool's measurements.
    estimates: tuple[str, ...] = ()
    # Text that means missing or unlabelled.
    markers: tuple[str, ...] = ()
    # Several sensors write the rows, which may be a little out of time order.
    interleaved: bool = False
    # A row lasts until the next.
    state_log: bool = False
