"""Names for what an HMM observes: the columns of its emission matrix."""

from collections.abc import Sequence

from affstore.models.votes import outcomes


def observation_names(size: int, system: str, levels: Sequence[str]) -> tuple[str, list[str]]:
    """A heading for the `size` observations of a system's last HMM, and a name for each."""
    voters = "neighbours" if system == "a" else "channels"
    if len(levels) == 2:
        return f"{voters} at level {levels[0]}", [str(votes) for votes in range(size)]
    count = next(count for count in range(1, size + 1) if len(outcomes(count, len(levels))) == size)
    names = [f"{levels[level]}: {votes}" for level, votes in outcomes(count, len(levels))]
    return f"winning level and its {voters}", names
