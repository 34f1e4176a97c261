"""The configuration of one model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from affstore.errors import OptionError
from affstore.options.declaration import defaults, flag
from affstore.options.training import ModelOptions


@dataclass(frozen=True)
class ModelConfig:
    """A system, and the checked value of each of the `ModelOptions`."""

    system: str
    target: str
    k: tuple[int, int]
    classifier: tuple[Any, ...]
    scale: str
    components: int | float | str
    context: tuple[int, ...]
    sample: float
    seed: int
    emissions: str
    evidence_weight: float
    balance: bool
    smoothing: float
    run_lengths: bool
    decoder: str
    lag: int

    @classmethod
    def of(cls, system: str, given: Mapping[str, Any], spell: Callable[[str], str] = flag) -> "ModelConfig":
        """Complete checked options with their defaults. `spell` names an option in a message."""
        options = defaults(ModelOptions) | dict(given)
        if options["decoder"] is None:
            options["decoder"] = "posterior" if options["balance"] or options["smoothing"] < 1 else "viterbi"
        if options["smoothing"] < 1 and options["decoder"] == "viterbi":
            raise OptionError(
                f"{spell('smoothing')} weighs probabilities, so it cannot go with {spell('decoder')} viterbi."
            )
        if options["lag"] and options["decoder"] != "online":
            raise OptionError(
                f"{spell('lag')} is for {spell('decoder')} online. The other decoders see the whole sequence."
            )
        return cls(system, **options)

    @property
    def ks(self) -> range:
        """The numbers of neighbours that the system uses."""
        lowest, highest = self.k
        if self.system in ("b", "c"):
            return range(lowest, highest + 1)
        k = lowest if self.system in ("one-stage", "a") else highest
        return range(k, k + 1)

    @property
    def regresses(self) -> bool:
        """Whether the first stage learns the values themselves, and not levels."""
        return self.target == "value" and self.system in ("one-stage", "auto")

    @property
    def look_ahead(self) -> int | None:
        """How many later units an answer may depend on, or None for the whole sequence."""
        return self.lag if self.decoder == "online" else None

    @property
    def scale_by(self) -> str | None:
        """Whose own statistics scale the features: subject, sequence, or running for the sequence so far."""
        if self.scale not in ("subject", "sequence"):
            return None
        return "running" if self.decoder == "online" else self.scale
