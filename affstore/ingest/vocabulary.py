"""Column names that tools and corpora use for what is not a feature.

Names are compared by `plain`, so `frameTime`, `Frame Time` and `frame_time` are one name.
"""

import re
from functools import lru_cache

from affstore.errors import InputError

FRAME = ("frame", "frameid", "frameindex", "frameidx", "framenumber", "framenum", "frameno", "framenr")
_UNITS = {
    "": None,
    **dict.fromkeys(("s", "sec", "secs", "seconds", "inseconds"), "s"),
    **dict.fromkeys(("ms", "msec", "millis", "milliseconds"), "ms"),
    **dict.fromkeys(("min", "minutes"), "min"),
}
# ELAN names the format of each time column.
_ELAN_UNITS = {"ssmsec": "s", "hhmmssms": "s"}


def _timed(*names: str) -> dict[str, str | None]:
    """Map each name, with or without a unit after it, to that unit."""
    return {name + suffix: unit for name in names for suffix, unit in (_UNITS | _ELAN_UNITS).items()}


TIME = _timed("time", "timestamp", "frametime") | {"seconds": "s"}
START = _timed("start", "starttime", "begin", "begintime", "timestampstart")
END = _timed("end", "endtime", "stop", "stoptime", "timestampend")


def _numbered(*names: str) -> tuple[str, ...]:
    """List each name with the endings that identifiers have, as in `trial_no`."""
    endings = ("", "id", "no", "nr", "num", "number", "index", "idx", "code")
    return tuple(name + ending for name in names for ending in endings)


SUBJECT = (*_numbered("subject", "participant", "patient", "subj", "ppt"), "pid")
# What tells one person's recordings apart, from the widest to the narrowest.
RECORDING = _numbered("visit", "session", "block", "recording", "video", "clip", "trial")
# In an export, the column that lists the feature sets which a sequence does not have.
LACKS = "lacks"

BOOKKEEPING = frozenset(
    [
        *FRAME,
        *TIME,
        *START,
        *END,
        *SUBJECT,
        *RECORDING,
        LACKS,
        *_numbered("sequence", "segment", "speaker", "row", "fold"),
        *("split", "partition", "unit", "index", "idx", "id", "unnamed0", "indexlevel0"),
        *("name", "instancename", "file", "filename", "input", "date", "datetime", "approxtime"),
        *("confidence", "success", "face", "faceid", "facescore", "identity", "framelength"),
    ]
)
DIMENSIONS = frozenset(["arousal", "valence", "expectancy", "dominance", "liking", "pain", "pspi"])
LABELS = DIMENSIONS | {
    *("class", "classid", "label", "labels", "target", "emotion", "goldstandard", "unusedtargetlabel"),
}
# Left empty, these are text that nobody wrote, not features that are all missing.
REMARKS = ("note", "notes", "comment", "comments", "remark", "remarks")
# What an index is called once R has read it back.
ROW_NAMES = ("X", "X.1", "...1", "V1")
# These may be features, such as a reaction time, but not if they only ever rise.
PERHAPS_CLOCK = re.compile(
    r"t|n|no|nr|(sample|tick|epoch|window|elapsed).{0,7}|.*(time|clock|frame|index).{0,7}"
)

_SPLITS = {
    "train": ("train", "training", "trainset"),
    "devel": ("devel", "dev", "development", "val", "valid", "validation", "validationset"),
    "test": ("test", "tests", "testing", "testset"),
}


@lru_cache(maxsize=1 << 15)  # every file of a corpus repeats the same thousands of names
def plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", name).lower()


def standard_split(name: str | None, where: str) -> str | None:
    if name is None:
        return None
    for split, spellings in _SPLITS.items():
        if plain(name) in spellings:
            return split
    raise InputError(
        f"{where}: the split {name!r} is not train, devel or test. "
        "Respell it, or leave it out and give the splits with --sequence-table."
    )
