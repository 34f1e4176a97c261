"""Times written as text: 01:02.5, 0:01:02.500, `0 days 00:01:02.5`, `0 days` or an ISO date and time."""

import re
from datetime import UTC, datetime

# A sign before the days is theirs alone: pandas writes minus a second as `-1 days +23:59:59`.
_DURATION = re.compile(
    r"(?:(?P<days>-?\d+) days?(?:,? \+?|$)|(?P<minus>-))?"
    r"(?:(?:(?P<hours>\d+):)?(?P<minutes>\d+):(?P<seconds>\d+(?:[.,]\d+)?))?",
    re.ASCII,
)


def parse_seconds(cell: str) -> float | None:
    if (match := _DURATION.fullmatch(cell)) and (match["days"] or match["seconds"]):
        days, hours, minutes = (int(match[part] or 0) for part in ("days", "hours", "minutes"))
        seconds = float((match["seconds"] or "0").replace(",", "."))
        total = round(((days * 24 + hours) * 60 + minutes) * 60 + seconds, 9)
        return -total if match["minus"] else total
    if ":" not in cell:
        return None
    try:
        moment = datetime.fromisoformat(cell)
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
