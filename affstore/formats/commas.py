"""Refuses text in which commas both separate the values and mark their decimals.

A program that prints numbers in the computer's locale writes 0.11 and 1.21 as `0,11,1,21`.
"""

import re
from itertools import pairwise

from affstore.errors import InputError
from affstore.formats.dialect import Dialect
from affstore.formats.numerals import is_number

_WHOLE = re.compile(r"[+-]?\d[\d:]*")
_FRACTION = re.compile(r"\d+(e[+-]?\d+)?", re.IGNORECASE)


def check_against_header(where: str, width: int, rows: list[list[str]], dialect: Dialect) -> None:
    """Refuse rows that are too wide for the header, and would fit it if some commas were decimal."""
    wide = [row for row in rows if any(row[width:])]
    if 2 * len(wide) <= len(rows) or _shows_decimal_mark(rows, dialect):
        return
    extras = [len(row) - width - (row[-1] == "") for row in wide]
    if all(extra <= min(width, _count_pairs(row)) for row, extra in zip(wide, extras, strict=True)):
        found = f"the header has {width:,} names but a row has {len(wide[0]):,} values, none with a point"
        raise _refusal(where, found)


def check_without_header(where: str, rows: list[list[str]], dialect: Dialect) -> None:
    """With no names to count, only the user's word or a piece such as -0 or 05 gives it away."""
    if _shows_decimal_mark(rows, dialect):
        return
    for row in rows:
        for whole, fraction in pairwise(row):
            odd = whole == "-0" or (len(fraction) > 1 and fraction[0] == "0")
            if (odd or dialect.decimal == ",") and _is_pair(whole, fraction):
                raise _refusal(where, f"{whole},{fraction} looks like one number")


def _shows_decimal_mark(rows: list[list[str]], dialect: Dialect) -> bool:
    marked = (cell for row in rows for cell in row if "." in cell or "," in cell)
    return dialect.decimal == "." or any(map(is_number, marked))


def _is_pair(whole: str, fraction: str) -> bool:
    return bool(_WHOLE.fullmatch(whole) and _FRACTION.fullmatch(fraction))


def _count_pairs(row: list[str]) -> int:
    pairs = column = 0
    while column + 1 < len(row):
        joined = _is_pair(row[column], row[column + 1])
        pairs += joined
        column += 2 if joined else 1
    return pairs


def _refusal(where: str, found: str) -> InputError:
    return InputError(
        f"{where}: {found}, so commas seem to be both the separator and the decimal mark. "
        "Write the file again with decimal points, or with semicolons between the values. "
        "If the values are all whole numbers, pass --decimal ."
    )
