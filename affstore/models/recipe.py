"""How a model is made: the options that `train` and the estimators share."""

from contextlib import suppress
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, NamedTuple

from affstore.errors import OptionError
from affstore.limits import MAX_K
from affstore.options import check_choice, several

PAPER_SYSTEMS = ("one-stage", "a", "b", "c")
SYSTEMS = (*PAPER_SYSTEMS, "auto")
SCALES = ("standard", "subject", "sequence", "none")
CLASSIFIERS = ("knn", "logistic", "svm", "boosting")
_KINDS: dict[Any, Any] = {int: Integral, float: Real, Any: object}


class Trial(NamedTuple):
    """One system at one k. `b` and `c` have a channel for each k from here to the recipe's `k_max`."""

    system: str
    k_min: int

    def k_range(self, k_max: int) -> tuple[int, int]:
        return self.k_min, k_max if self.system in ("b", "c") else self.k_min


@dataclass
class Recipe:
    k: Any = "9:20"
    scale: str = "standard"
    components: Any = 100
    sample: float = 1.0
    seed: int = 0
    classifier: Any = "knn"
    emissions: str = "training"
    balance: bool = False
    decoder: str = ""  # viterbi, or posterior under `balance`
    lag: int = 0

    def __post_init__(self) -> None:
        for option in fields(self):
            value, kind = getattr(self, option.name), _KINDS.get(option.type, option.type)
            if not isinstance(value, kind) or isinstance(value, bool) != (kind is bool):
                raise OptionError(
                    f"--{option.name.replace('_', '-')} cannot be {value!r}. See `affstore train --help`."
                )
        self.k = "{}:{}".format(*_k_range(self.k))
        self.components = _components(self.components)
        self.classifier = several(self.classifier) or ("knn",)
        self.decoder = self.decoder or ("posterior" if self.balance else "viterbi")
        check_choice("scale", self.scale, SCALES)
        check_choice("kind of emissions", self.emissions, ("training", "held-out"))
        check_choice("decoder", self.decoder, ("viterbi", "posterior", "online"))
        for classifier in self.classifier:
            if not hasattr(classifier, "fit"):
                check_choice("classifier", classifier, CLASSIFIERS)
        if not 0 < self.sample <= 1:
            raise OptionError(f"--sample is a fraction above 0 and up to 1, not {self.sample!r}.")
        for name in ("seed", "lag"):
            if not 0 <= (value := getattr(self, name)) < 2**32:
                raise OptionError(f"--{name} is a whole number from 0, not {value!r}.")
        if self.lag and self.decoder != "online":
            raise OptionError("--lag is for --decoder online. The other decoders see the whole sequence.")

    @property
    def k_min(self) -> int:
        return _k_range(self.k)[0]

    @property
    def k_max(self) -> int:
        return _k_range(self.k)[1]

    @property
    def own_scale(self) -> str | None:
        """The scaling that comes from the features being classified, not from the training side."""
        if self.scale not in ("subject", "sequence"):
            return None
        return "running" if self.decoder == "online" else self.scale

    def trial(self, system: str) -> Trial:
        return Trial(system, self.k_max if system == "auto" else self.k_min)


def _k_range(k: Any) -> tuple[int, int]:
    ends = [str(end).strip() for end in (k if isinstance(k, tuple | list) else str(k).split(":"))]
    if not (len(ends) in (1, 2) and all(map(str.isdecimal, ends)) and 1 <= int(ends[0]) <= int(ends[-1])):
        raise OptionError(f"--k is a number from 1, or MIN:MAX such as 9:20, not {k!r}.")
    if int(ends[-1]) > MAX_K:
        raise OptionError(f"--k {k} is past the limit of {MAX_K} neighbours.")
    return int(ends[0]), int(ends[-1])


def _components(value: Any) -> int | float | str:
    text = str(value).lower()
    if text == "none":
        return text
    if text.isdecimal() and int(text) > 0:
        return int(text)
    with suppress(ValueError):
        if 0 < float(text) < 1:
            return float(text)
    raise OptionError(f"--components is a count, a fraction of the variance below 1, or none, not {value!r}.")
