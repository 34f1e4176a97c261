"""How often `compare` finds a difference that is not there, and one that is, on simulated subjects.

    python benchmarks/null_trials.py [--trials 1000] [--seed 1] [--all | --values]

A trial draws new subjects, and scores system a on two feature sets that are equally good. Every fourth trial
adds a better set, for power. An interval should cover the mean over all trials. On a fixed split, the models
are fitted once and only the scored subjects are new, because the test there is about the fitted models.

For values, the model is a plain ridge regression whose answers are given the ratings' spread, and not one of
affstore's systems. In the design named "unlike" no model is fitted: the predictions themselves are drawn.
"""

import argparse
import logging
from dataclasses import dataclass

import numpy as np

from affstore import MultiStageClassifier
from affstore.experiments.significance import interval, paired
from affstore.experiments.tallies import NAMES, LevelTally, ValueTally
from affstore.models.agreement import moments

FEATURES = 4
TRAINING_SUBJECTS = 12  # of a fixed split
COLUMNS = (
    "design",
    "score",
    "false `p`",
    "false `p_wilcoxon`",
    "power of `p`",
    "power of `p_wilcoxon`",
    "covers score",
    "covers no difference",
    "covers better score",
    "covers gain",
)


@dataclass(frozen=True)
class Design:
    name: str
    subjects: int
    folds: int  # 0 for a fixed split
    changing: bool = False  # whether labels change within a subject
    shares: tuple[float, ...] = (0.5, 0.5)  # of the levels
    lengths: tuple[int, int] = (20, 20)  # the least and most units of a subject
    signal: float = 0.0  # the step between levels in each feature, in standard deviations between subjects
    gain: float = 1.5  # what the better feature set adds to that


DESIGNS = [
    Design("one label, 12 subjects", 12, 5, lengths=(80, 80)),
    Design("one label, 12 subjects, each left out", 12, 12),
    Design("one label, 30 subjects", 30, 5, lengths=(10, 10)),
    Design("one label, 6 subjects", 6, 5, gain=3),
    Design("changing, 12 subjects, informative", 12, 5, True, lengths=(30, 30), signal=0.5, gain=0.5),
    Design("changing, 10 subjects, unbalanced", 10, 5, True, (0.6, 0.3, 0.1), (10, 60), 0.5, 1),
    Design("split, one label, 12 subjects", 12, 0, signal=0.5),
    Design("split, changing, 8 subjects, unbalanced", 8, 0, True, (0.6, 0.3, 0.1), (10, 60), 0.5, 1),
]
MORE_DESIGNS = [
    Design("one label, 8 subjects", 8, 5, gain=2),
    Design("one label, 12 subjects, informative", 12, 5, signal=1),
    Design("one label, 16 subjects, unbalanced", 16, 5, shares=(0.75, 0.25), lengths=(5, 40)),
    Design("changing, 6 subjects, informative", 6, 5, True, lengths=(40, 40), signal=0.5),
]


@dataclass(frozen=True)
class ValueDesign:
    name: str
    subjects: int
    folds: int
    between: float  # the share of the ratings' variance that is between subjects
    lengths: tuple[int, int] = (40, 40)
    spread: float = 0.0  # the SD of the logarithm of a subject's own SD
    signal: float = 0.3  # what a rating of 1 adds to each feature
    gain: float = 0.5
    unlike: bool = False  # whether the equal runs err in different ways


VALUE_DESIGNS = [
    ValueDesign("values, 12 subjects", 12, 5, 0.3),
    ValueDesign("values, 30 subjects", 30, 5, 0.3, gain=0.3),
    ValueDesign("values, 6 subjects", 6, 5, 0.3, gain=1),
    ValueDesign("one value, 12 subjects, uninformative", 12, 5, 1, signal=0, gain=1.5),
    ValueDesign("values, 16 subjects, uneven", 16, 5, 0.3, (10, 100), 0.6),
    ValueDesign("split, values, 8 subjects, uneven", 8, 0, 0.3, (10, 100), 0.6),
    ValueDesign("split, values, 12 subjects, unlike", 12, 0, 0.3, gain=0.2, unlike=True),
]


def draw_labels(design, count, random):
    """Each subject's labels."""
    lengths = random.integers(*design.lengths, count, endpoint=True)
    if design.changing:  # every five units
        return [random.choice(len(design.shares), n, p=design.shares).repeat(5)[:n] for n in lengths]
    levels = np.searchsorted(np.cumsum(design.shares), (random.permutation(count) + 0.5) / count)
    return [np.full(n, level) for n, level in zip(lengths, levels, strict=True)]


def draw_features(labels, signal, random):
    """A subject's units share an offset, which is what makes them resemble another subject's."""
    return [
        random.normal(size=FEATURES) + random.normal(0, 0.5, (len(y), FEATURES)) + signal * y[:, None]
        for y in labels
    ]


def fit(features, labels):
    model = MultiStageClassifier("a", k="9")
    return model.fit(np.vstack(features), np.concatenate(labels), [len(y) for y in labels])


def confusions(model, features, labels, levels):
    lengths = [len(y) for y in labels]
    counts = np.zeros((len(labels), levels, levels), int)
    subjects = np.repeat(np.arange(len(labels)), lengths)
    np.add.at(counts, (subjects, np.concatenate(labels), model.predict(np.vstack(features), lengths)), 1)
    return counts


def cross_validate(design, features, labels):
    levels = len(design.shares)
    counts = np.zeros((design.subjects, levels, levels), int)
    for fold in range(design.folds):
        held_out = np.arange(design.subjects) % design.folds == fold
        train, test = (
            [[part[place] for place in np.flatnonzero(mask)] for part in (features, labels)]
            for mask in (~held_out, held_out)
        )
        counts[held_out] = confusions(fit(*train), *test, levels)
    return counts


def simulate(design, trials, seed):
    """For each trial, the confusions of two equal runs, and in every fourth those of a better one."""
    random = np.random.default_rng([seed, *design.name.encode()])
    signals = (design.signal, design.signal, design.signal + design.gain)
    if not design.folds:
        labels = draw_labels(design, TRAINING_SUBJECTS, random)
        # Two fitted models are never equally good, so the equal runs share one.
        models = {signal: fit(draw_features(labels, signal, random), labels) for signal in signals[1:]}
    for trial in range(trials):
        labels, runs = draw_labels(design, design.subjects, random), []
        for signal in signals[: 2 if trial % 4 else 3]:
            features = draw_features(labels, signal, random)
            runs.append(
                cross_validate(design, features, labels)
                if design.folds
                else confusions(models[signal], features, labels, len(design.shares))
            )
        yield runs


def draw_ratings(design, count, random):
    """Each subject's ratings, which change every five units."""
    own = np.sqrt(1 - design.between) * random.lognormal(0, design.spread, count)
    return [
        np.sqrt(design.between) * random.normal() + sd * random.normal(size=n).repeat(5)[:n]
        for n, sd in zip(random.integers(*design.lengths, count, endpoint=True), own, strict=True)
    ]


def regress(features, ratings):
    """Returns the fitted model as a function."""
    centre = features.mean(axis=0)
    centred = features - centre
    weights = np.linalg.solve(centred.T @ centred + np.eye(FEATURES), centred.T @ ratings)
    weights *= ratings.std() / (centred @ weights).std()
    return lambda new: ratings.mean() + (new - centre) @ weights


def draw_unlike(design, ratings, subjects, random):
    """One run errs by an offset for each subject, and the others by as much noise on each unit."""
    offsets, noise = random.normal(size=design.subjects)[subjects], random.normal(size=(2, len(ratings)))
    better = 0.5 + design.gain
    return [0.5 * ratings + 0.8 * offsets, 0.5 * ratings + 0.8 * noise[0], better * ratings + 0.7 * noise[1]]


def simulate_values(design, trials, seed):
    """As `simulate`, with moments for confusions."""
    random = np.random.default_rng([seed, *design.name.encode()])
    signals = (design.signal, design.signal, design.signal + design.gain)
    fitted = draw_ratings(design, TRAINING_SUBJECTS, random)
    models = {
        signal: regress(np.vstack(draw_features(fitted, signal, random)), np.concatenate(fitted))
        for signal in signals[1:]
    }

    def predict(own, ratings, subjects, signal):
        features, answers = np.vstack(draw_features(own, signal, random)), np.empty(len(ratings))
        for fold in range(design.folds):
            out = subjects % design.folds == fold
            answers[out] = regress(features[~out], ratings[~out])(features[out])
        return answers if design.folds else models[signal](features)

    for trial in range(trials):
        own = draw_ratings(design, design.subjects, random)
        ratings, subjects = np.concatenate(own), np.repeat(np.arange(len(own)), [len(y) for y in own])
        runs = (
            draw_unlike(design, ratings, subjects, random)
            if design.unlike
            else [predict(own, ratings, subjects, signal) for signal in signals]
        )
        yield [moments(ratings, answers, subjects) for answers in runs[: 2 if trial % 4 else 3]]


def percent(outcomes):
    return f"{100 * np.mean(outcomes):.1f}" if outcomes else "-"


def significant(tests, name):
    return percent([test[name] < 0.05 for test in tests if test[name] is not None])


def covered(values, bounds):
    """Of the intervals that are given, the share that hold the mean over the trials."""
    truth = np.mean(values)
    return percent([low <= truth <= high for low, high in bounds if low is not None])


def pair_up(kind, trials, *, cross_validated):
    """The pairs of equal runs, and the pairs of a better run and a worse."""
    tallies = [
        [kind.of(range(len(counts)), counts, cross_validated=cross_validated) for counts in runs]
        for runs in trials
    ]
    return [runs[:2] for runs in tallies], [(runs[2], runs[0]) for runs in tallies if len(runs) == 3]


def rows(design, count, seed):
    kind, draw = (ValueTally, simulate_values) if isinstance(design, ValueDesign) else (LevelTally, simulate)
    trials = list(draw(design, count, seed))
    plain, now = (pair_up(kind, trials, cross_validated=flag) for flag in (False, design.folds > 0))
    for score in kind.scores:
        rates, coverages = [], []
        for plain_pairs, pairs in zip(plain, now, strict=True):
            before, after = ([paired(*pair, score) for pair in own] for own in (plain_pairs, pairs))
            rates += [f"{significant(before, p)} → {significant(after, p)}" for p in ("p", "p_wilcoxon")]
            runs = [run for run, _ in pairs]
            coverages += [
                covered([run.jackknife(score).value for run in runs], [interval(run, score) for run in runs]),
                covered(
                    [test["difference"] for test in after], [(test["low"], test["high"]) for test in after]
                ),
            ]
        yield [design.name, NAMES[score], *rates, *coverages]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1, help="the method was chosen on seed 0")
    parser.add_argument("--all", action="store_true", help="add four designs, which take half as long again")
    parser.add_argument("--values", action="store_true", help="only the designs with values, which are quick")
    options = parser.parse_args()
    logging.getLogger("affstore").setLevel(logging.ERROR)  # some simulated people are far from all the others
    if options.trials < 1 or options.seed < 0:
        parser.error("--trials must be at least 1, and --seed at least 0")
    print(f"Percentages of {options.trials:,} trials, or of every fourth where one run is better.")
    print("An arrow leads from the test that takes subjects as independent to the test that is used.\n")
    print("|", " | ".join(COLUMNS), "|\n" + "|---" * len(COLUMNS) + "|")
    levels = [] if options.values else DESIGNS + (MORE_DESIGNS if options.all else [])
    for design in levels + VALUE_DESIGNS:
        for cells in rows(design, options.trials, options.seed):
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
