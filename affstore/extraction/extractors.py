"""The extractors, each with the version and the settings that decide what its features are."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from affstore.errors import InputError, OptionError

# Raise one whenever its numbers would change, so that old and new features are never mixed.
VERSIONS = {"voice": "1", "lbp": "1", "opensmile": "1"}
SUFFIXES = (
    *(".wav", ".flac", ".mp3", ".m4a", ".aac", ".ogg", ".opus", ".aif", ".aiff", ".wma", ".sph", ".au"),
    *(".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".wmv", ".mpg", ".mpeg", ".mts", ".3gp", ".flv"),
)
HOW_TO_EXTRACT = "Make features of recordings with --extract voice or --extract lbp."
_VOICE_FUNCTIONALS = ("mean", "sd", "p10", "p50", "p90", "slope")

Matrix = NDArray[np.float32]


class Rows(NamedTuple):
    # In seconds from the start of the recording.
    time: NDArray[np.float64]
    values: Matrix
    frame: NDArray[np.int64] | None = None


@dataclass(frozen=True)
class Extractor:
    name: str
    version: str = ""
    fps: float | None = None
    # openSMILE runs one of its own sets, or a config. A config is known by its content, never by its path.
    smile_set: str | None = None
    config_hash: str | None = None
    config_name: str | None = field(default=None, compare=False)
    # This is never stored, so only a config that the user names in this call is ever run.
    config: str | None = field(default=None, compare=False, repr=False)

    @classmethod
    def named(cls, text: str) -> "Extractor":
        """Read a value of `--extract`, as the option's check spells it."""
        name, _, detail = text.partition(":")
        if not detail:
            return cls(name)
        if not detail.lower().endswith(".conf"):
            return cls(name, smile_set=_smile().set_named(detail))
        path = Path(detail).expanduser()
        config = _smile().config_from(path)
        digest = hashlib.sha256(config.encode()).hexdigest()[:16]
        return cls(name, config_hash=digest, config_name=path.name, config=config)

    def as_installed(self, fps: float | None) -> "Extractor":
        """What would run now, with this call's `--fps`."""
        if self.name not in VERSIONS:
            raise InputError(f"This affstore has no extractor {self.name!r}. Upgrade it.")
        library = f" with openSMILE {_smile().VERSION}" if self.summarises else ""
        fps = (fps or self.fps) if self.name == "lbp" else None
        return replace(self, version=VERSIONS[self.name] + library, fps=fps)

    @property
    def flags(self) -> str:
        detail = self.smile_set or (self.config_name and f"{self.config_name} (hash {self.config_hash})")
        fps = f" --fps {self.fps:g}" if self.fps else ""
        return f"--extract {self.name}{f':{detail}' if detail else ''}{fps}"

    @property
    def hears(self) -> bool:
        return self.name != "lbp"

    @property
    def summarises(self) -> bool:
        """Whether its rows are only the sound, of which `summaries` makes each unit's features."""
        return self.name == "opensmile"

    @property
    def functionals(self) -> tuple[str, ...]:
        return _VOICE_FUNCTIONALS if self.name == "voice" else ("mean",)

    def columns(self) -> list[str]:
        with _media():
            from affstore.extraction import lbp, voice
        if self.summarises:
            return _smile().names(self)
        return voice.NAMES if self.hears else lbp.NAMES

    def rows(self, path: Path, face: str | None, notes: Counter[str]) -> Iterator[Rows]:
        """Read a recording in blocks. `notes` gains the count of whatever deserves a warning."""
        with _media():
            from affstore.extraction import lbp, recordings, voice
        with recordings.opened(path, notes) as recording:
            if self.summarises:
                yield from _smile().rows(recording)
            else:
                yield from voice.rows(recording) if self.hears else lbp.rows(recording, self.fps, face)

    def summaries(self, pieces: Iterable[Matrix]) -> Iterator[Matrix]:
        """Yield one row of `columns` for each piece of this extractor's rows."""
        return _smile().summaries(self, pieces)


def is_recording(source: Any) -> bool:
    return isinstance(source, Path) and source.suffix.lower() in SUFFIXES


@contextmanager
def _media() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        if package == "opensmile":
            raise OptionError(
                "These features need openSMILE. Its licence forbids commercial use, also of the features and "
                "models made with it. If that suits you, install it with: pip install opensmile"
            ) from None
        if package in ("av", "skimage"):
            raise OptionError(
                "Reading recordings needs the `media` extra. Install it with: pip install 'affstore[media]'"
            ) from None
        raise


def _smile() -> ModuleType:
    with _media():
        from affstore.extraction import smile
    return smile
