"""What a user may say about how a file is written."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Dialect:
    """Whatever is None is worked out from the file."""

    separator: str | None = None
    # auto, first, none, ignore, or the number of the line that holds the header.
    header: str = "auto"
    decimal: str | None = None
    encoding: str = "utf-8-sig"
    empty_rows: str | None = None
    sheet: str | None = None
    variables: tuple[str, ...] = ()
    transpose: bool = False
    # Text that the user says means missing.
    missing: tuple[str, ...] = ()
    # Feature files and label files have their own options: `--header` and `--label-header`.
    flag_prefix: str = "--"

    @property
    def header_line(self) -> int | None:
        return int(self.header) if self.header.isdecimal() else None

    @property
    def missing_flag(self) -> str:
        return "--missing" if self.flag_prefix == "--label-" else "--feature-missing"

    @property
    def preamble_hint(self) -> str:
        """End a message about a fault that notes above the header could cause."""
        if self.header_line is not None:
            return ""
        return f" If the header is further down, give its line with {self.flag('header')} LINE."

    def flag(self, option: str) -> str:
        """Spell the option that a message should suggest for this file."""
        return self.flag_prefix + option
