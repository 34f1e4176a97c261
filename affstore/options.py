"""Turning keyword options, from Python, flags or a file, into a checked dataclass."""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import fields
from typing import Any, TypeVar

from affstore.errors import OptionError, unknown

T = TypeVar("T")


def build(kind: type[T], options: Mapping[str, Any]) -> T:
    """Build the dataclass `kind`. An option given as None takes its default."""
    valid = [field.name for field in fields(kind) if field.init]  # type: ignore[arg-type]
    for name in options:
        if name not in valid:
            raise OptionError(unknown("option", name, valid))
    return kind(**{name: _plain(value) for name, value in options.items() if value is not None})


def several(value: Any) -> tuple[Any, ...]:
    """Read a repeatable option, which may be given as one value. Repeats count once."""
    if value is None:
        return ()
    if len(getattr(value, "shape", ())) == 1:  # an array or a series
        value = list(map(_plain, value))
    if isinstance(value, list | tuple | set | frozenset):
        values = list(value)
        return (
            tuple(dict.fromkeys(values))
            if all(isinstance(one, Hashable) for one in values)
            else tuple(values)
        )
    return (value,)


def _plain(value: Any) -> Any:
    """A NumPy scalar as Python's own."""
    return value.item() if getattr(value, "shape", None) == () else value


def check_choice(option: str, value: object, choices: Collection[str]) -> None:
    if value not in choices:
        raise OptionError(unknown(option, str(value), choices))
