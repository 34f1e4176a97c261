"""The options of `train` and `sweep`, as keywords, as an experiment file and as a run's parameters."""

import json
import math
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from affstore.errors import OptionError
from affstore.models.recipe import PAPER_SYSTEMS, SYSTEMS, Recipe
from affstore.options import build, check_choice, several

_TEXT_LISTS = ("dimension", "system", "set", "columns", "fit_on", "score_on")
_NOT_LOGGED = ("jobs", "scheduler", "register", "holdout")  # they change no result


@dataclass
class TrainOptions(Recipe):
    dataset: str = ""
    dimension: Any = ()
    system: Any = PAPER_SYSTEMS
    cv: Any = ""  # chosen from the data
    group_by: str = "subject"
    fit_on: Any = ()
    score_on: Any = ()
    set: Any = ()
    columns: Any = ()
    where: str = ""
    fuse: str = "early"
    delay: float = 0.0
    register: str | None = None
    holdout: str | None = None
    jobs: int | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in _TEXT_LISTS:
            words = [str(value) for value in several(getattr(self, name))]
            if name in ("fit_on", "score_on"):
                words = [split.strip() for word in words for split in word.split(",")]
            setattr(self, name, several(words))
        self.system = self.system or PAPER_SYSTEMS
        self.cv = str(self.cv)
        if not self.dataset:
            raise OptionError("Name a dataset, in the command or as `dataset` in the experiment file.")
        for system in self.system:
            check_choice("system", system, SYSTEMS)
        check_choice("grouping", self.group_by, ("subject", "sequence"))
        check_choice("fusion", self.fuse, ("early", "late"))
        if self.cv not in ("", "split", "subject") and not (self.cv.isdecimal() and int(self.cv) >= 2):
            raise OptionError(f"--cv is split, subject or a number of folds from 2, not {self.cv!r}.")
        if not math.isfinite(self.delay):
            raise OptionError(f"--delay is a number of seconds, not {self.delay!r}.")
        if self.holdout and not self.register:
            raise OptionError(
                "--holdout decides whether a registered model is replaced, so it needs --register."
            )

    def logged(self) -> dict[str, Any]:
        """All that decides the results, in plain types. A classifier object is only described."""
        values = {
            field.name: getattr(self, field.name) for field in fields(self) if field.name not in _NOT_LOGGED
        }
        values["classifier"] = [" ".join(str(classifier).split()) for classifier in self.classifier]
        return values

    def params(self) -> dict[str, str]:
        return {
            name: ",".join(value) if isinstance(value, list | tuple) else str(value)
            for name, value in self.logged().items()
        }

    def toml(self) -> str:
        # These values are strings, numbers, booleans and lists, which JSON and TOML spell alike.
        return "".join(
            f"{name} = {json.dumps(value, ensure_ascii=False)}\n" for name, value in self.logged().items()
        )


def train_options(options: Mapping[str, Any]) -> TrainOptions:
    """Options given by name win over those in the file that `config` names."""
    given = {name: value for name, value in options.items() if value is not None}
    config = given.pop("config", None)
    return build(TrainOptions, (read_config(Path(config)) if config else {}) | given)


def read_config(path: Path) -> dict[str, Any]:
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise OptionError(f"{path} cannot be read as a UTF-8 TOML file: {error}") from None
    return {key.replace("-", "_"): value for key, value in table.items()}
