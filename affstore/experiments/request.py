"""What a `train` or `sweep` was asked for, and the same as a run's parameters and experiment file."""

import json
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from affstore.errors import OptionError
from affstore.models.config import ModelConfig
from affstore.options.declaration import declared, defaults, parse
from affstore.options.training import PAPER_SYSTEMS, ExperimentOptions, ModelOptions, TrainOptions


@dataclass(frozen=True)
class Request:
    """The checked value of each of the `TrainOptions`."""

    dataset: str
    # Only the `ModelOptions` that were given, as `auto` chooses those that were not.
    model_options: Mapping[str, Any]
    dimension: tuple[str, ...]
    system: tuple[str, ...]
    where: str | None
    set: tuple[str, ...]
    columns: tuple[str, ...]
    fuse: str
    delay: float
    cv: str | None
    group_by: str
    fit_on: tuple[str, ...]
    score_on: tuple[str, ...]
    register: str | None
    holdout: str | None
    track: bool
    jobs: int | None
    scheduler: str | None

    @classmethod
    def of(cls, dataset: str | None, given: Mapping[str, Any], group: type = TrainOptions) -> "Request":
        """Options given by name win over those in the file that `config` names."""
        options = parse(group, given)
        if "config" in options:
            in_file = read_config(Path(options.pop("config")))
            named_there = in_file.pop("dataset", None)
            dataset, options = dataset or named_there, parse(group, in_file) | options
        if not dataset or not isinstance(dataset, str):
            raise OptionError("Name a dataset, in the command or as `dataset` in the experiment file.")
        model_options = {name: options[name] for name in declared(ModelOptions) if name in options}
        options = defaults(TrainOptions) | options
        options["system"] = options["system"] or PAPER_SYSTEMS
        for name in (*declared(ModelOptions), "config"):
            del options[name]
        return cls(dataset, model_options, **options)

    def __post_init__(self) -> None:
        self.configs()  # which checks the model's options against one another
        if self.holdout and not self.register:
            raise OptionError(
                "--holdout decides whether a registered model is replaced, so it needs --register."
            )
        if self.register is not None and not self.track:
            raise OptionError("--register needs a run, so it cannot go with --no-track.")

    @property
    def target(self) -> str:
        return self.configs()[0].target

    def configs(self) -> list[ModelConfig]:
        """One for each system. That of `auto` only stands for the search."""
        return [ModelConfig.of(system, self.model_options) for system in self.system]

    def logged(self, used: ModelConfig | None = None) -> dict[str, Any]:
        """All that decides the results, in plain types. A classifier object is only described."""
        config = used or self.configs()[0]
        values: dict[str, Any] = {"dataset": self.dataset}
        for name in declared(ExperimentOptions):
            value = getattr(config if name in declared(ModelOptions) else self, name)
            values[name] = "" if value is None else value
        values["k"] = "{}:{}".format(*config.k)
        values["classifier"] = tuple(" ".join(str(classifier).split()) for classifier in config.classifier)
        return values

    def params(self, used: ModelConfig | None = None) -> dict[str, str]:
        return {
            name: ",".join(map(str, value)) if isinstance(value, tuple) else str(value)
            for name, value in self.logged(used).items()
        }

    def toml(self, without: Collection[str] = ()) -> str:
        # These values are strings, numbers, booleans and lists, which JSON and TOML spell alike.
        return "".join(
            f"{name} = {json.dumps(value, ensure_ascii=False)}\n"
            for name, value in self.logged().items()
            if name not in without
        )


def default_params(dataset: str) -> dict[str, str]:
    return Request.of(dataset, {}).params()


def read_config(path: Path) -> dict[str, Any]:
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise OptionError(f"{path} cannot be read as a UTF-8 TOML file: {error}") from None
    return {key.replace("-", "_"): value for key, value in table.items()}
