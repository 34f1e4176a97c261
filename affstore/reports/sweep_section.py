"""A sweep's figures, and the papers' own tests over its values of k."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from affstore.errors import listing
from affstore.experiments import paper_statistics
from affstore.experiments.results import Row, k_text
from affstore.experiments.tallies import LevelTally
from affstore.reports import score_figures
from affstore.reports.parts import Figure, Heading, Note, Part, Table
from affstore.reports.settings import Setting

Trials = dict[
    tuple[str, str], dict[str, np.ndarray]
]  # by score and dimension, then by system: a value for each k


def sweep_section(setting: Setting) -> Iterator[Part]:
    has_k = setting.swept or any(map(k_text, setting.rows))
    if "model" in setting.options or setting.target == "value" or not has_k:
        return  # There is no k to sweep.
    yield Heading("Accuracy against k")
    if not setting.swept:
        yield Note(
            "`affstore sweep` with the same options provides accuracy against k, and the papers' tests."
        )
        return
    yield Figure(
        "accuracy-against-k",
        "Held-out scores against k. Systems b and c have a channel for each k from there to "
        f"{setting.options['k_max']}. The dashed grey line is the score of always answering the commonest "
        "level.",
        partial(score_figures.against_k, swept=setting.swept, shown=setting.shown),
    )
    curves = [rows for systems in setting.swept.values() for rows in systems.values()]
    yield Table(
        "best-k",
        "Each system at the k with its best UA. That k was chosen on the scored data, so these scores are "
        "optimistic.",
        [
            {
                "dimension": row["dimension"],
                "system": row["system"],
                "k": k_text(row),
                "WA": row["wa"],
                "UA": row["ua"],
            }
            for row in (max(rows, key=lambda row: row["ua"]) for rows in curves)
        ],
        folded=True,
    )
    yield Heading("The papers' tests, over values of k")
    # Sweeps may have been made in several calls. The tests need every system at every k on every dimension.
    systems = [
        name
        for name in next(iter(setting.swept.values()))
        if all(name in own for own in setting.swept.values())
    ]
    ks = set.intersection(*({row["k_min"] for row in rows} for rows in curves))
    if len(systems) < 2 or len(ks) < paper_statistics.FEWEST_TRIALS:
        yield Note(
            f"These need a sweep of at least two systems and {paper_statistics.FEWEST_TRIALS} values of k, "
            "the same on every dimension."
        )
        return
    yield Note(
        f"As in the papers, these tests take each of {len(ks)} values of k ({min(ks)} to {max(ks)}) as a "
        f"sample, for systems {listing(systems)}. All values of k share the same subjects, so a small p "
        "shows that a difference holds across k, and not that it would hold for other people. For that, "
        "use the tests over subjects."
    )
    trials = {
        (score.upper(), dimension): {
            system: np.array([row[score] for row in own[system] if row["k_min"] in ks]) for system in systems
        }
        for score in LevelTally.scores
        for dimension, own in setting.swept.items()
    }
    caption = "Mean scores over the values of k, with the lowest and the highest."
    means = list(_means(trials))
    draw = partial(score_figures.architectures, points=means, shown=setting.shown, measure="mean ")
    yield Figure("architectures", caption, draw)
    yield Table("architectures", caption, means, folded=True)
    yield from _tests(trials)


def _means(trials: Trials) -> Iterator[Row]:
    rows: dict[tuple[str, str], Row] = {}
    for (score, dimension), systems in trials.items():
        for system, values in systems.items():
            row = rows.setdefault((dimension, system), {"dimension": dimension, "system": system})
            row |= {score: values.mean(), f"{score} low": values.min(), f"{score} high": values.max()}
    yield from rows.values()


def _tests(trials: Trials) -> Iterator[Part]:
    effects = []
    for score in map(str.upper, LevelTally.scores):
        cube = np.array(
            [np.column_stack(list(own.values())) for key, own in trials.items() if key[0] == score]
        )
        found = paper_statistics.anova(cube)
        effects += [{"score": score} | effect for effect in found]
        if not found:
            yield Note(
                f"There is no ANOVA of {score}, because the differences between systems do not vary with k."
            )
    yield Table(
        "anova",
        "Repeated-measures ANOVA over values of k, with system within trials and dimension between them. "
        "Degrees of freedom and p have the Greenhouse-Geisser correction.",
        effects,
    )
    cases = [({"dimension": dimension, "score": score}, own) for (score, dimension), own in trials.items()]
    yield Table(
        "ranking",
        "Systems in order of their mean over k. A > means that both post-hoc tests give p < 0.05 for every "
        "pair across it; an = means only that they do not.",
        [case | paper_statistics.ranking(own) for case, own in cases],
    )
    yield Table(
        "post-hoc",
        "Two-sided paired t and Wilcoxon tests over values of k, each with Bonferroni's correction over "
        "the pairs of one dimension and score. The last p is the more conservative of the two.",
        [case | row for case, own in cases for row in paper_statistics.post_hoc(own)],
        folded=True,
    )
    yield Table(
        "one-tailed",
        "One-tailed paired tests, over values of k, that system a scores higher than one-stage.",
        [
            case | paper_statistics.one_tailed(own["a"], own["one-stage"])
            for case, own in cases
            if {"a", "one-stage"} <= own.keys()
        ],
    )
