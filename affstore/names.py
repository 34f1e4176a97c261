"""When two names, as people type them, are the same name."""

import re
import unicodedata
from functools import lru_cache


def one_spelling(text: str) -> str:
    """Make text that looks the same be the same: macOS splits accents off, and Word hardens spaces."""
    return text if text.isascii() else unicodedata.normalize("NFC", text).replace("\xa0", " ")


@lru_cache(maxsize=1 << 15)  # every file of a corpus repeats the same thousands of names
def normalised(name: str) -> str:
    """Make `frameTime`, `Frame Time` and `frame_time` one name."""
    return re.sub(r"[\W_]+", "", name).lower()
