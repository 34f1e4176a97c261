"""Times written as text: 01:02.5, 0:01:02.500, `0 days 00:01:02.5` or an ISO date and time."""

import re
from datetime import UTC, datetime

_CLOCK = re.compile(r"(?:(\d+) days?,? )?(?:(\d+):)?(\d+):(\d+(?:[.,]\d+)?)", re.ASCII)


def parse_seconds(cell: str) -> float | None:
    if match := _CLOCK.fullmatch(cell):
        days, hours, minutes = (int(part or 0) for part in match.groups()[:3])
        return round(((days * 24 + hours) * 60 + minutes) * 60 + float(match[4].replace(",", ".")), 9)
    if ":" not in cell:
        return None
    try:
        moment = datetime.fromisoformat(cell)
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
