"""What the user should hear about an ingest, said once however many sequences it concerns."""

import logging
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from affstore.errors import listing

log = logging.getLogger("affstore")
_ONE_OR_MANY = re.compile(r"\[([a-z ]+)\|([a-z ]+)\]")


@dataclass
class _Note:
    count: int = 0
    places: list[str] = field(default_factory=list)
    total: float = 0.0
    example: str = ""


@dataclass
class Notes:
    """Workers gather notes and the driver logs them.

    `{count}` in a text becomes the total, and `[row|rows]` the form that agrees with it.
    """

    # The entries of --map and --exclude that have matched something.
    used: set[str] = field(default_factory=set)
    _notes: dict[tuple[int, str], _Note] = field(default_factory=dict)

    def tell(self, text: str, place: str = "", count: int = 1) -> None:
        self._add((logging.INFO, text), _Note(int(count), [place]))

    def warn(self, text: str, place: str = "", count: int = 1, example: str = "") -> None:
        self._add((logging.WARNING, text), _Note(int(count), [place], example=example))

    def average(self, text: str, figures: Iterable[float]) -> None:
        """`{mean}` in the text becomes the mean of all the figures that are not NaN."""
        known = [figure for figure in figures if not math.isnan(figure)]
        self._add((logging.INFO, text), _Note(len(known), total=sum(known)))

    def update(self, other: "Notes") -> None:
        self.used |= other.used
        for key, note in other._notes.items():
            self._add(key, note)

    def log(self) -> None:
        for (level, text), note in sorted(self._notes.items(), key=lambda item: item[0][0]):
            text = _ONE_OR_MANY.sub(r"\1" if note.count == 1 else r"\2", text)
            text = text.replace("{count}", f"{note.count:,}")
            text = text.replace("{mean}", f"{note.total / note.count:.2f}")
            if places := dict.fromkeys(filter(None, note.places)):
                text = f"{text.removesuffix('.')} ({listing(places, 3)})."
            log.log(level, "%s", f"{text} First: {note.example}." if note.example else text)

    def _add(self, key: tuple[int, str], new: _Note) -> None:
        if new.count:
            note = self._notes.setdefault(key, _Note(example=new.example))
            note.count += new.count
            note.places += new.places
            note.total += new.total
