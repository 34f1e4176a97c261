"""Has openSMILE summarise each unit's sound, as its functionals are part of its feature sets."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import opensmile
from opensmile.core.lib import OpenSmileException

from affstore.errors import InputError, OptionError, unknown
from affstore.extraction.extractors import Extractor, Matrix, Rows
from affstore.extraction.recordings import HOP, RATE, Recording
from affstore.extraction.smile_configs import prepared

VERSION = ".".join(opensmile.__version__.split(".")[:2])
_BLOCK_ROWS = 1000
# openSMILE converts to 16 bits, where anything higher would wrap around.
_HIGHEST = 1 - 2**-15

# Ingest counts these itself. A filter that is set for a while would not be safe among threads.
warnings.filterwarnings("ignore", "Segment too short", UserWarning, "opensmile")


def set_named(text: str) -> str:
    """Spell a set as openSMILE does. Nothing but the name of one of its own gets through."""
    sets = opensmile.FeatureSet.__members__
    for name, member in sets.items():
        if name.lower() == text.lower():
            return member.name
    raise OptionError(f"--extract: {unknown('openSMILE set', text, sets)} Or give a .conf file.")


def config_from(path: Path) -> str:
    return prepared(path, Path(opensmile.__file__).parent / "core" / "config" / "shared")


@cache
def names(extractor: Extractor) -> list[str]:
    with _started(extractor) as smile:
        return list(smile.feature_names)


def rows(recording: Recording) -> Iterator[Rows]:
    """The sound itself, in rows that can be lined up like any others."""
    for time, samples in recording.sound(_BLOCK_ROWS):
        yield Rows(time, samples.reshape(-1, HOP))


def summaries(extractor: Extractor, pieces: Iterable[Matrix]) -> Iterator[Matrix]:
    with _started(extractor) as smile:
        for piece in pieces:
            samples = np.clip(piece[np.isfinite(piece)], -1, _HIGHEST)
            found = smile(samples, RATE)[0].T if len(samples) else np.full((1, smile.num_features), np.nan)
            if len(found) != 1:
                raise InputError(
                    f"{extractor.flags} gives {len(found):,} rows for one unit. Use a config whose "
                    "functionals summarise all of its input, with frameMode = full."
                )
            yield found[0].astype(np.float32)


@contextmanager
def _started(extractor: Extractor) -> Iterator[Any]:
    with TemporaryDirectory() as folder:
        source: Any = str(Path(folder, "features.conf"))
        if extractor.smile_set:
            source = opensmile.FeatureSet[set_named(extractor.smile_set)]
        elif extractor.config:
            Path(source).write_text(extractor.config, encoding="utf-8")
        else:
            raise OptionError(
                f"These features were made with the openSMILE config {extractor.config_name!r}, which is not "
                "stored with them. Give your copy of it with --extract opensmile:PATH."
            )
        log = Path(folder, "log")
        try:
            yield opensmile.Smile(source, "func", loglevel=1, logfile=str(log))
        except OpenSmileException as error:
            said = " ".join(log.read_text(errors="replace").split()[:60]) if log.exists() else error
            raise InputError(f"openSMILE cannot run {extractor.flags}: {said}") from None
