"""How numbers and missing values are spelt in text."""

import re

MISSING = frozenset(
    spelling
    for word in ("", "?", "-", ".", "NA", "N/A", "NaN", "NULL", "<NA>", "#N/A", "--undefined--")
    for spelling in (word, word.lower(), word.upper())
)
# Among numbers these mean missing too, but "None" is a fair name for a class.
MISSING_NUMBERS = MISSING | {
    *("None", "none", "#DIV/0!", "#NUM!", "#VALUE!"),
    *("-nan(ind)", "-1.#IND", "1.#INF", "-1.#INF", "1.#QNAN"),
}
_TRUTH = {"true": 1.0, "false": 0.0}

_NUMBER = re.compile(
    r"[+\-\N{MINUS SIGN}]?((\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|inf|infinity|nan)",
    re.IGNORECASE | re.ASCII,
)
# 12%, $5, (3.5), 1 234,5 and 4 mm: meant as numbers, so they are errors and not a text column.
_DECORATED = re.compile(r"[(<>~+\-\N{MINUS SIGN}$€£\s]*\d[\d.,'\u2019\s]*([%°$€£)-]|\s\w{1,3})?")
_GROUPED = {
    ".": re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?"),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}


def is_number(cell: str) -> bool:
    """Say whether a cell is a plain number, with either decimal mark."""
    return _NUMBER.fullmatch(cell) is not None


def is_meant_as_number(cell: str) -> bool:
    return is_number(cell) or cell.lower() in _TRUTH or _DECORATED.fullmatch(cell) is not None


def could_be_thousands(cell: str) -> bool:
    """Say whether the comma in a cell such as 1,234 might group digits."""
    return _GROUPED["."].fullmatch(cell) is not None


def parse_number(cell: str, decimal: str, grouping: bool) -> float | None:
    """Return the cell's value, NaN if it is missing, or None if it is no number."""
    if cell in MISSING_NUMBERS:
        return float("nan")
    other = "," if decimal == "." else "."
    cell = cell.replace("\N{MINUS SIGN}", "-")
    if grouping and _GROUPED[decimal].fullmatch(cell):
        cell = cell.replace(other, "")
    if other in cell or not is_number(cell):
        return _TRUTH.get(cell.lower())
    return float(cell.replace(",", "."))


def spell(number: float) -> str:
    """Write a number as a person would name it: 3 and not 3.0."""
    return str(int(number)) if number.is_integer() else repr(number)
