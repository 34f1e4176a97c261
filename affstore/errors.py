"""Expected failures. The command line prints any `AffstoreError` as a short message."""

from collections.abc import Iterable
from difflib import get_close_matches


class AffstoreError(Exception):
    """The base of every expected failure."""


class InputError(AffstoreError, ValueError):
    """The data cannot be read or used as it is."""


class OptionError(AffstoreError, ValueError):
    """An option has a bad name or value."""


class NotFoundError(AffstoreError, LookupError):
    """A store, dataset, dimension, run or model does not exist."""


class StoreError(AffstoreError):
    """The store is damaged, is someone else's, or refuses a change."""


def listing(names: Iterable[object], most: int = 12) -> str:
    """Join names for a message, counting those that do not fit."""
    words = [str(name) for name in names]
    rest = f" and {len(words) - most} more" if len(words) > most else ""
    return (", ".join(words[:most]) or "none") + rest


def unknown(kind: str, name: str, valid: Iterable[str]) -> str:
    """Word the message for a name that is not among the valid ones."""
    choices = list(valid)
    close = get_close_matches(str(name), choices, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return f"Unknown {kind} {name!r}.{hint} Available: {listing(choices)}."
