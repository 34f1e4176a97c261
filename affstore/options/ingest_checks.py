"""Checks for the options of `ingest` that have a grammar of their own."""

import codecs
import math
import os
import re
from collections.abc import Collection, Mapping
from typing import Any

from affstore.errors import OptionError
from affstore.names import one_spelling

NAMED_UNITS = ("features", "labels", "words", "sequence")


def texts(option: str, value: Any) -> tuple[str, ...]:
    """Take one value, several, or a mapping that stands for KEY=VALUE."""
    if isinstance(value, Mapping):
        value = [f"{key}={'' if new is None else new}" for key, new in value.items()]
    elif isinstance(value, str) or not hasattr(value, "__iter__"):
        value = [value]
    return tuple(
        filter(None, (os.fspath(one) if isinstance(one, os.PathLike) else str(one) for one in value))
    )


def names(option: str, value: Any) -> tuple[str, ...]:
    return tuple(map(one_spelling, texts(option, value)))


def labels(option: str, value: Any) -> tuple[str, ...]:
    """The `y` of scikit-learn would be read as positions, and make labels of the features there."""
    entries = list(value) if isinstance(value, Collection) else []
    numbers = [str(entry) for entry in entries if not isinstance(entry, str)]
    if len(set(numbers)) < len(numbers) or not all(text.isdecimal() and int(text) for text in numbers):
        raise OptionError(
            "label takes the names of columns, or their positions from 1, not their values. "
            "Add the values to the table as a column, and name that."
        )
    return names(option, value)


def renamings(option: str, value: Any) -> tuple[str, ...]:
    entries = names(option, value)
    for entry in entries:
        if "=" not in entry:
            raise OptionError(f"{option} takes OLD=NEW, not {entry!r}.")
    return entries


def level_rules(option: str, value: Any) -> dict[str, str]:
    """Each is `RULE` for every dimension, or `DIMENSION=RULE`."""
    rules: dict[str, str] = {}
    for entry in texts(option, value):
        named = None if entry.startswith("as-is:") else re.fullmatch(r"(.+?)=(as-is:.*|[^=]*)", entry, re.S)
        dimension, rule = named.groups() if named else ("*", entry)
        if rules.setdefault(dimension, rule) != rule:
            raise OptionError(
                f"{option} gives both {rules[dimension]!r} and {rule!r}. "
                "Write cut points as one rule, such as 0,2,5, and one dimension's rule as DIMENSION=RULE."
            )
    return rules


def header(option: str, value: Any) -> str:
    text = str(value)
    if text not in ("auto", "first", "none", "ignore") and not (text.isdecimal() and int(text)):
        raise OptionError(
            f"{option} is {value!r}. Choose from 'auto', 'first', 'none' and 'ignore', "
            "or give the header's line, counted from 1."
        )
    return text


def separator(option: str, value: Any) -> str:
    if value in ("", '"', "\n", "\r"):
        raise OptionError(f"{option} cannot be {value!r}.")
    return str(value)


def encoding(option: str, value: Any) -> str:
    try:
        "".encode(str(value))
    except LookupError as error:
        raise OptionError(f"{option} {value!r} is not a text encoding.") from error
    return "utf-8-sig" if codecs.lookup(value).name == "utf-8" else str(value)


def _positive(value: Any, meaning: str) -> float:
    try:
        number = float(str(value))
    except ValueError:
        number = math.nan
    if not 0 < number < math.inf:
        raise OptionError(f"{meaning}, above 0, not {value!r}.")
    return number


def rate(option: str, value: Any) -> float:
    return _positive(value, f"{option} is a number of rows a second")


def seconds(option: str, value: Any) -> float:
    return _positive(value, f"{option} is a number of seconds")


def units(option: str, value: Any) -> str:
    if value in NAMED_UNITS:
        return str(value)
    length = _positive(value, f"{option} is {', '.join(map(repr, NAMED_UNITS))} or a number of seconds")
    return repr(length).removesuffix(".0")


def extractors(option: str, value: Any) -> tuple[str, ...]:
    """A config may come with or without `opensmile:` before it."""
    found = []
    for text in texts(option, value):
        if text in ("voice", "lbp") or re.fullmatch("opensmile:.+", text):
            found.append(text)
        elif text.lower().endswith(".conf"):
            found.append(f"opensmile:{text}")
        else:
            raise OptionError(
                f"{option} is {text!r}. Choose from voice, lbp, opensmile:SET as in opensmile:eGeMAPSv02, "
                "and the path of an openSMILE .conf file."
            )
    return tuple(found)


def functionals(option: str, value: Any) -> tuple[str, ...]:
    """Take names, with or without commas between them. Empty text is the default."""
    found = []
    for name in re.findall(r"[^,\s]+", ",".join(texts(option, value)).lower()):
        if re.fullmatch(r"p[0-9]+(\.[0-9]+)?", name) and float(name[1:]) <= 100:
            found.append(f"p{float(name[1:]):g}")
        elif name in ("mean", "sd", "min", "max", "slope"):
            found.append(name)
        else:
            raise OptionError(
                f"{option} has no {name!r}. Choose from mean, sd, min, max, slope, and the percentiles "
                "p0 to p100, of which p50 is the median."
            )
    return tuple(dict.fromkeys(found)) or ("mean",)
