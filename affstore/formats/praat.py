"""Praat's TextGrid files.

The long and the short form hold the same texts and numbers in the same order. All else is comment.
"""

import re
from collections.abc import Iterator
from pathlib import Path

from affstore.errors import InputError
from affstore.formats.annotations import Annotation, annotation_table
from affstore.formats.dialect import Dialect
from affstore.formats.lines import open_text
from affstore.formats.table import Table
from affstore.formats.tools import PRAAT

_TOKEN = re.compile(
    r'"(?P<text>[^"]*(?:""[^"]*)*)"'
    r"|(?P<number>[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)(?![^\s!])"
    r"|<(?P<flag>exists|absent)>"
    r'|(?P<unreadable>"|[+-]?\d\S*)'
    r'|!.*|\[[^\]\n]*\]|[^\s="]+',
    re.ASCII,
)
_OPENING = re.compile(r'(File type\s*=\s*)?"(ooTextFile|Praat chronological TextGrid)')
SAVE_AS_TEXT = 'Open it in Praat, and choose "Save as text file".'


def is_praat(first_line: str) -> bool:
    return _OPENING.match(first_line) is not None


class _Values:
    """A file's texts, numbers and flags, taken one by one. `line` is that of the last one taken."""

    def __init__(self, origin: str, content: str) -> None:
        self.origin = origin
        self.line = 1
        self.tokens = self._tokens(content)

    def _tokens(self, content: str) -> Iterator[tuple[str, str]]:
        position = 0
        for match in _TOKEN.finditer(content):
            if match.lastgroup:
                self.line += content.count("\n", position, match.start())
                position = match.start()
                yield match.lastgroup, match[match.lastgroup]

    def take(self, kind: str) -> str:
        found, value = next(self.tokens, (None, ""))
        if found is None:
            raise InputError(f"{self.origin} ends before its last tier does. Is it cut short?")
        if found != kind:
            raise self.error(f"expected a {kind}, but found {value[:40]!r}.")
        return value

    def text(self) -> str:
        return self.take("text").replace('""', '"')

    def number(self) -> float:
        return float(self.take("number"))

    def count(self) -> int:
        if not (value := self.take("number")).isdecimal():
            raise self.error(f"expected a count, but found {value!r}.")
        return int(value)

    def error(self, fault: str) -> InputError:
        return InputError(f"{self.origin}, line {self.line}: {fault}")


def read_textgrid(path: Path, dialect: Dialect) -> Table:
    with open_text(path, dialect.encoding, dialect.flag("encoding")) as handle:
        values = _Values(str(path), handle.read())
    if not values.text().startswith("ooTextFile"):
        raise InputError(f"{path} is a chronological TextGrid. {SAVE_AS_TEXT}")
    if (kind := values.text()) != "TextGrid":
        raise InputError(f"{path} holds a Praat {kind[:40]}, and only a TextGrid can be read.")
    _skip_span(values)
    tiers: list[str] = []
    annotations: list[Annotation] = []
    for _ in range(values.count() if values.take("flag") == "exists" else 0):
        kind, name = values.text(), values.text()
        if kind not in ("IntervalTier", "TextTier"):
            raise values.error(f"{kind[:40]!r} is not a kind of tier.")
        if name in tiers:
            raise values.error(f"a second tier is named {name!r}. Give each tier its own name.")
        tiers.append(name)
        annotations += _tier(values, name, points=kind == "TextTier")
    if next(values.tokens, None):
        raise values.error("the file goes on after its last tier, so one of its counts is wrong.")
    return annotation_table(str(path), PRAAT, tiers, annotations, dialect)


def _skip_span(values: _Values) -> None:
    values.number()
    values.number()


def _tier(values: _Values, name: str, points: bool) -> Iterator[Annotation]:
    _skip_span(values)
    for _ in range(values.count()):
        start, line = values.number(), values.line
        end = start if points else values.number()
        text = values.text()
        # Intervals cover the whole tier, so those with no text are what lies between annotations.
        if points or text.strip():
            yield Annotation(line, name, start, end, text)
