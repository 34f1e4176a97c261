"""Warnings that belong to a result: each is shown once, and stored with it."""

import logging
from collections.abc import Mapping

log = logging.getLogger("affstore")


class Warnings(dict[str, str]):
    """Texts by kind. A run has each as a tag of that name. `quiet` ones are kept, but not shown."""

    def __init__(self, shown: Mapping[str, str] | None = None, *, quiet: bool = False) -> None:
        super().__init__(shown or {})
        self._quiet = quiet

    def add(self, kind: str, text: str | None) -> None:
        if text and self.get(kind) != text:
            self[kind] = text
            if not self._quiet:
                log.warning("%s", text)
