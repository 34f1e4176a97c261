"""Checks for the common types of option. Each takes the option's name and value, and returns the value."""

import math
import os
from collections.abc import Collection, Hashable, Sequence
from numbers import Real
from typing import Any

from affstore.errors import OptionError

Names = str | Sequence[str]
PathLike = str | os.PathLike[str]


def plain(value: Any) -> Any:
    """A NumPy scalar as Python's own."""
    return value.item() if getattr(value, "shape", None) == () else value


def several(value: Any) -> tuple[Any, ...]:
    """Read a repeatable option, which may be given as one value. Repeats count once."""
    is_array = len(getattr(value, "shape", ())) == 1
    if not is_array and not isinstance(value, list | tuple | set | frozenset | range):
        return (value,)
    values = [plain(one) for one in value]
    return tuple(dict.fromkeys(values) if all(isinstance(one, Hashable) for one in values) else values)


def text(option: str, value: Any) -> str:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if not isinstance(value, str | Real):
        raise OptionError(f"{option} takes text, not {value!r}.")
    return str(value)


def choice(option: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        named = ", ".join(repr(one) for one in choices if one)
        raise OptionError(f"{option} is {value!r}. Choose from {named}.")
    return value


def switch(option: str, value: Any) -> bool:
    if not isinstance(value, int) or value not in (0, 1):
        raise OptionError(f"{option} is True or False, not {value!r}.")
    return bool(value)


def whole_number(option: str, value: Any, minimum: int = 0, maximum: int | None = None) -> int:
    if type(value) is not int or value < minimum or (maximum is not None and value > maximum):
        limit = "" if maximum is None else f" to {maximum}"
        raise OptionError(f"{option} is a whole number from {minimum}{limit}, not {value!r}.")
    return value


def number(option: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise OptionError(f"{option} is a number, not {value!r}.")
    return float(value)
