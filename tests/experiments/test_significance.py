from itertools import product
from operator import eq, ne

import numpy as np
import pandas as pd
import pingouin
import pytest
from scipy import stats
from statsmodels.formula.api import ols
from statsmodels.stats.anova import anova_lm
from statsmodels.stats.multitest import multipletests

from affstore.experiments import paper_statistics, significance
from affstore.experiments.tallies import LevelTally, ValueTally
from affstore.models import agreement
from affstore.models.metrics import unweighted_accuracy


def test_anova_agrees_with_pingouin():
    cube = np.random.default_rng(0).normal(size=(3, 9, 4)).cumsum(axis=2)
    cells = [(d, d * 9 + k, s, y) for (d, k, s), y in np.ndenumerate(cube)]
    theirs = pingouin.mixed_anova(
        pd.DataFrame(cells, columns=list("dksy")), dv="y", within="s", subject="k", between="d"
    )
    ours = paper_statistics.anova(cube)
    assert [row["F"] for row in ours] == pytest.approx(list(theirs["F"][1:]))
    assert [row["partial eta squared"] for row in ours] == pytest.approx(list(theirs["np2"][1:]))
    centred = (cube - cube.mean(axis=1, keepdims=True)).reshape(-1, 4)
    assert ours[0]["epsilon"] == pytest.approx(pingouin.epsilon(pd.DataFrame(centred), correction="gg"))


def test_post_hoc_holm_and_one_tailed_agree_with_libraries():
    a, b, c = np.random.default_rng(1).normal([[3], [0.2], [0]], 1, (3, 12))
    first = paper_statistics.post_hoc({"a": a, "b": b})[0]
    assert first["p"] == pytest.approx(max(stats.ttest_rel(a, b).pvalue, stats.wilcoxon(a, b).pvalue))
    assert paper_statistics.ranking({"a": a, "b": b, "c": c})["ranking"].startswith("a > ")
    tailed = paper_statistics.one_tailed(b, c)
    assert tailed["p (t)"] == pytest.approx(stats.ttest_rel(b, c, alternative="greater").pvalue)
    assert tailed["p (Wilcoxon)"] == pytest.approx(stats.wilcoxon(b, c, alternative="greater").pvalue)
    ps = [0.04, 0.001, 0.03, 0.6]
    assert significance.holm([None, *ps]) == [None, *significance.holm(ps)]
    assert significance.holm(ps) == pytest.approx(multipletests(ps, method="holm")[1])


def test_tests_over_subjects_agree_with_scipy():
    hits = np.random.default_rng(2).integers(10, 40, (2, 8, 2))
    counts = np.where(np.eye(2), hits[..., None], 50 - hits[..., None])
    run, other = (LevelTally.of(list("abcdefgh"), one, cross_validated=False) for one in counts)
    both = np.concatenate(counts)

    def gain(x, y):
        return unweighted_accuracy(both[x].sum(axis=0)) - unweighted_accuracy(both[y].sum(axis=0))

    theirs = stats.permutation_test((np.arange(8), np.arange(8, 16)), gain, permutation_type="samples")
    ours = significance.paired(run, other, "ua")
    assert (ours["difference"], ours["p"]) == pytest.approx((theirs.statistic, theirs.pvalue))
    gains = (hits[0] - hits[1]).sum(axis=1) / 100
    assert ours["p_wilcoxon"] == pytest.approx(stats.wilcoxon(gains).pvalue)
    few = [LevelTally.of(list("abcde"), one[:5]) for one in counts]
    assert significance.paired(*few, "ua")["p"] is None


def test_corrected_anova_p_agrees_with_pingouin():
    random = np.random.default_rng(3)
    scores = random.normal(size=(12, 4)).cumsum(axis=1) + np.array([0, 0.5, 0.6, 1.2])
    theirs = pingouin.rm_anova(pd.DataFrame(scores), correction=True).rename(columns=_plain).iloc[0]
    [ours] = paper_statistics.anova(scores[None])
    assert (ours["F"], ours["epsilon"], ours["p"]) == pytest.approx(tuple(theirs[["F", "eps", "p_GG_corr"]]))
    assert ours["p"] != pytest.approx(theirs["p_unc"], rel=0.1)


@pytest.mark.filterwarnings("ignore:The design matrix")  # a trial determines its dimension
def test_corrected_anova_p_of_several_dimensions_agrees_with_statsmodels():
    """Split-plot sums of squares from a regression, and epsilon from the covariance within dimensions."""
    cube = np.random.default_rng(4).normal(size=(3, 6, 4)).cumsum(axis=2)
    cells = pd.DataFrame(
        [(d, d * 6 + k, s, y) for (d, k, s), y in np.ndenumerate(cube)], columns=list("dksy")
    )
    fits = [ols(f"y ~ C(k){more}", cells).fit() for more in ("", " + C(s)", " + C(s) + C(s):C(d)")]
    theirs = anova_lm(*fits)
    centred = (cube - cube.mean(axis=1, keepdims=True)).reshape(-1, 4)
    epsilon = pingouin.epsilon(pd.DataFrame(centred), correction="gg")
    ps = stats.f.sf(theirs["F"][1:], epsilon * theirs["df_diff"][1:], epsilon * fits[-1].df_resid)
    assert [row["p"] for row in paper_statistics.anova(cube)] == pytest.approx(ps)


def _plain(column):
    return column.replace("-", "_")


def _pingouin_pairs(scores):
    """Bonferroni's p of each pair, from t and from Wilcoxon tests."""
    long = pd.DataFrame(scores).reset_index().melt("index")
    found = {}
    for parametric in (True, False):
        tests = pingouin.pairwise_tests(
            long, dv="value", within="variable", subject="index", padjust="bonf", parametric=parametric
        )
        for test in tests.rename(columns=_plain).itertuples():
            found.setdefault(frozenset((test.A, test.B)), []).append(test.p_corr)
    return found


@pytest.mark.parametrize("trials", [12, 19])  # Wilcoxon's test is enumerated here, or by SciPy
def test_bonferroni_agrees_with_pingouin(trials):
    values = np.random.default_rng(5).normal([[2], [1], [0.8], [0]], 1, (4, trials))
    scores = dict(zip("wxyz", values, strict=True))
    theirs, ours = _pingouin_pairs(scores), paper_statistics.post_hoc(scores)
    assert len(ours) == 6
    for row in ours:
        ps = theirs[frozenset((row["system"], row["other"]))]
        assert [row["p (t)"], row["p (Wilcoxon)"], row["p"]] == pytest.approx([*ps, max(ps)])


@pytest.mark.parametrize(
    ("means", "text", "significant"),
    [
        ((0, 3, 6, 3.1), "b > c = a > one-stage", "bc ba bo co ao"),
        ((0, 0.1, 0.2, 0.3), "c = b = a = one-stage", ""),
        ((0, 0.7, 1.4, 6), "c > b = a = one-stage (but b > one-stage)", "cb ca co bo"),
    ],
)
def test_ranking_says_what_pingouin_finds(means, text, significant):
    noise = stats.zscore(np.random.default_rng(6).normal(size=(4, 19)), axis=1)
    scores = dict(zip(("one-stage", "a", "b", "c"), noise + np.array(means)[:, None], strict=True))
    found = {pair: max(ps) for pair, ps in _pingouin_pairs(scores).items() if max(ps) < 0.05}
    assert {frozenset(name[0] for name in pair) for pair in found} == set(map(frozenset, significant.split()))
    largest = pytest.approx(max(found.values())) if found else None
    assert paper_statistics.ranking(scores) == {"ranking": text, "p (largest)": largest}


def test_the_same_gain_at_every_k_is_no_evidence():
    other = np.linspace(0.5, 0.6, 19)
    tailed = paper_statistics.one_tailed(other + 0.01, other)
    assert (tailed["p (t)"], tailed["p (Wilcoxon)"]) == (1, 1)


def test_a_few_label_runs_give_no_p():
    assert paper_statistics.mann_whitney([3000], [10] * 50 + [20])["p"] is None


def _tally(hits, units=100, **keywords):
    """Subjects with as many units, and as many hits, at each of two levels."""
    hits = np.asarray(hits)[:, None, None]
    confusions = np.where(np.eye(2), hits, np.reshape(units, (-1, 1, 1)) - hits)
    return LevelTally.of(range(len(hits)), confusions, **keywords)


@pytest.mark.parametrize("score", LevelTally.scores)
def test_cross_validated_tests_are_scipys_t_tests_with_more_variance(score):
    gains = np.array([9, 14, -3, 0, 22, 9, 5, -1, 17, 11, 0, 6])
    ours = significance.paired(_tally(50 + gains), _tally([50] * 12), score)
    ranks = np.zeros(12)
    ranks[gains != 0] = stats.rankdata(np.abs(gains[gains != 0]))
    for name, values in (("p", gains), ("p_wilcoxon", np.sign(gains) * ranks)):
        t = stats.ttest_1samp(values, 0).statistic / np.sqrt(1 + 5 / 4)
        assert ours[name] == pytest.approx(2 * stats.t.sf(t, 11))


@pytest.mark.parametrize("count", range(6, 11))
def test_a_large_consistent_gain_reaches_the_exact_tests_smallest_p_and_no_less(count):
    ours = significance.paired(_tally(80 + np.arange(count) % 2), _tally([50] * count), "ua")
    assert ours["p"] == 2 / 2**count
    assert ours["p"] <= ours["p_wilcoxon"] < 0.05
    assert ours["low"] > 0


def test_equal_runs_and_equal_gains_need_no_variance():
    same = significance.paired(_tally([60] * 8), _tally([60] * 8), "wa")
    assert [same[name] for name in ("low", "high", "p", "p_wilcoxon")] == [0, 0, 1, 1]
    better = significance.paired(_tally([100] * 8), _tally([0] * 8), "wa")
    assert (better["high"], better["p"], better["p_wilcoxon"]) == (1, 2 / 256, 2 / 256)


def test_cross_validated_noise_is_seldom_significant():
    """Each of 12 subjects has one label, and gets those of the three nearest subjects in the other folds."""
    random, places = np.random.default_rng(0), np.arange(12)
    apart = places[:, None] % 5 != places % 5
    wrong = []
    for _ in range(600):
        labels, runs = random.permutation(12) % 2, []
        for offsets in random.normal(size=(2, 12, 2)):
            units = offsets[:, None] + random.normal(0, 0.3, (12, 20, 2))
            distances = np.where(apart[:, None], ((units[:, :, None] - offsets) ** 2).sum(axis=3), np.inf)
            said = labels[distances.argsort(axis=2)[..., :3]].sum(axis=2) // 2
            counts = np.zeros((12, 2, 2), int)
            np.add.at(counts, (places[:, None], labels[:, None], said), 1)
            runs.append(LevelTally.of(places, counts))
        test = significance.paired(*runs, "wa")
        wrong.append([test["p"] < 0.05, test["p_wilcoxon"] < 0.05, not test["low"] <= 0 <= test["high"]])
    assert np.mean(wrong, axis=0).max() <= 0.07


@pytest.mark.parametrize(("cross_validated", "inflation"), [(False, 1), (True, 2.25)])
def test_intervals_agree_with_scipy(cross_validated, inflation):
    hits = np.array([[95, 60, 88, 71, 99, 52, 83, 77, 75], [70, 64, 51, 70, 80, 45, 90, 58, 66]])
    run, other = (_tally(one, cross_validated=cross_validated) for one in hits)
    gains = (hits[0] - hits[1]) / 100
    error = np.hypot(stats.sem(gains), gains.mean() / 9) * np.sqrt(inflation)
    test = significance.paired(run, other, "wa")
    assert (test["low"], test["high"]) == pytest.approx(stats.t.interval(0.95, 8, gains.mean(), error))
    scores = hits[0] / 100
    error = np.hypot(stats.sem(scores), (scores.mean() - 0.5) / 9) * np.sqrt(inflation)
    shrunk = np.mean([*scores, 0.5])
    # Wilson's interval depends on z^2 / n, so SciPy's whole n will do at a level that makes up for it.
    z = stats.t.ppf(0.975, 8) * error * np.sqrt(9 / (shrunk * (1 - shrunk)))
    theirs = stats.binomtest(hits[0].sum() // 100, 9).proportion_ci(1 - 2 * stats.norm.sf(z), "wilson")
    assert significance.interval(run, "wa") == pytest.approx(theirs)


def test_the_variance_of_an_unbalanced_ua_agrees_with_scipys_bootstrap():
    random = np.random.default_rng(7)
    counts = (
        random.integers(1, 30, (60, 3, 3)) * random.integers(1, 6, (60, 3, 1)) * np.array([[9], [3], [1]])
    )
    other = counts[:, :, ::-1]
    run, second = (LevelTally.of(range(60), one, cross_validated=False) for one in (counts, other))

    def ua(matrices, drawn):
        return unweighted_accuracy(matrices[drawn].sum(axis=-3))

    for estimate, statistic in (
        (run.jackknife("ua"), lambda drawn, axis: ua(counts, drawn)),
        (
            run.jackknife("ua") - second.jackknife("ua"),
            lambda drawn, axis: ua(counts, drawn) - ua(other, drawn),
        ),
    ):
        theirs = stats.bootstrap(
            (np.arange(60),), statistic, n_resamples=20_000, method="percentile", batch=2000, rng=1
        )
        assert estimate.value == pytest.approx(statistic(np.arange(60), None))
        assert np.sqrt(estimate.variance) == pytest.approx(theirs.standard_error, rel=0.03)


def test_a_few_perfect_subjects_do_not_prove_a_perfect_run():
    few, many = (significance.interval(_tally([100] * count), "wa") for count in (6, 60))
    assert 0 < few[0] < 0.6 < 0.9 < many[0] < many[1] == pytest.approx(1)
    assert significance.interval(_tally([0] * 6), "wa") == pytest.approx((0, 1 - few[0]))


def test_a_subject_with_nearly_all_the_units_leaves_little_evidence():
    units = [100_000] + [10] * 7
    run, other = _tally([80_000, 8, 7, 9, 8, 6, 9, 8], units), _tally([50_000] + [5] * 7, units)
    test = significance.paired(run, other, "wa")
    assert -1 <= test["low"] < 0 < test["high"] <= 1


def test_a_level_that_one_subject_shows_still_gives_a_p():
    counts = np.random.default_rng(8).integers(1, 20, (2, 8, 2, 2))
    counts[1] = counts[0, :, :, ::-1]
    counts[:, 1:, 1] = 0
    test = significance.paired(*(LevelTally.of(range(8), one) for one in counts), "ua")
    assert test["low"] is None
    assert 0.05 < test["p"] <= 1


def test_a_level_that_two_subjects_show_leaves_ua_without_an_interval():
    counts = np.full((8, 2, 2), 5)
    counts[2:, 1] = 0
    tally = LevelTally.of(list("abcdefgh"), counts)
    assert significance.interval(tally, "ua") == (None, None)
    assert significance.interval(tally, "wa") == (0.5, 0.5)
    assert "only 2 subject" in significance.caveats(tally)[0]


PLAIN = {
    "ccc": lambda x, y: 2 * np.cov(x, y, ddof=0)[0, 1] / (x.var() + y.var() + (x.mean() - y.mean()) ** 2),
    "pearson": lambda x, y: np.corrcoef(x, y)[0, 1],
    "rmse": lambda x, y: np.sqrt(np.mean((x - y) ** 2)),
}


def _rated(count=8, seed=9):
    """Each unit's subject and rating, and two runs' predictions. Subjects differ in length and in mean."""
    random = np.random.default_rng(seed)
    subjects = np.repeat(np.arange(count), random.integers(10, 30, count))
    truth = random.normal(size=count)[subjects] + random.normal(size=len(subjects))
    noise = random.normal(size=(2, len(subjects)))
    return subjects, truth, 0.7 * truth + noise[0], 0.5 * truth + 0.9 * noise[1] + 0.3


def _value_tallies(subjects, truth, *runs, **keywords):
    names = range(subjects.max() + 1)
    return [ValueTally.of(names, agreement.moments(truth, run, subjects), **keywords) for run in runs]


@pytest.mark.parametrize("score", PLAIN)
@pytest.mark.parametrize(("cross_validated", "inflation"), [(False, 1), (True, 2.25)])
def test_values_are_tested_as_brute_force_tests_their_units(score, cross_validated, inflation):
    subjects, truth, run, other = _rated()

    def gain(kept=..., swapped=False):
        ours, theirs = np.where(swapped, other, run), np.where(swapped, run, other)
        return PLAIN[score](truth[kept], ours[kept]) - PLAIN[score](truth[kept], theirs[kept])

    swaps = np.array([gain(swapped=np.array(pattern)[subjects]) for pattern in product([0, 1], repeat=8)])
    own, left_out = (np.array([gain(test(subjects, one)) for one in range(8)]) for test in (eq, ne))
    error, freedom = np.sqrt(7 * left_out.var()), len(truth) ** 2 / (np.bincount(subjects) ** 2).sum() - 1
    tallies = _value_tallies(subjects, truth, run, other, cross_validated=cross_validated)
    assert sorted(tallies[0].swapped(tallies[1], score, significance._signs(8))) == pytest.approx(
        sorted(swaps)
    )
    t = 2 * stats.t.sf(abs(gain()) / error / np.sqrt(inflation), freedom)
    low, high = stats.t.interval(0.95, freedom, gain(), np.hypot(error, gain() / 8) * np.sqrt(inflation))
    better = sum(own < 0 if score == "rmse" else own > 0)
    assert significance.paired(*tallies, score) == pytest.approx(
        {"difference": gain(), "low": low, "high": high, "better": better, "worse": 8 - better}
        | {"p": max(np.mean(abs(swaps) >= abs(gain()) - 1e-12), t if cross_validated else 0)}
        | {"p_wilcoxon": None if cross_validated else stats.wilcoxon(own).pvalue}
    )


@pytest.mark.parametrize("score", PLAIN)
def test_with_many_subjects_the_interval_of_a_score_of_values_is_the_bootstraps(score):
    subjects, truth, run, _ = _rated(150)
    random, units = np.random.default_rng(0), [np.flatnonzero(subjects == one) for one in range(150)]
    samples = (np.concatenate([units[one] for one in random.integers(0, 150, 150)]) for _ in range(1500))
    low, high = np.percentile([PLAIN[score](truth[drawn], run[drawn]) for drawn in samples], [2.5, 97.5])
    (tally,) = _value_tallies(subjects, truth, run, cross_validated=False)
    assert significance.interval(tally, score) == pytest.approx((low, high), abs=(high - low) / 10)


@pytest.mark.parametrize(("scale", "offset"), [(1e-13, 0), (1e9, 0), (1, 1e6)])
def test_the_ratings_units_change_no_test(scale, offset):
    subjects, *values = _rated()
    plain, moved = (
        _value_tallies(subjects, *own, cross_validated=False)
        for own in (values, scale * np.array(values) + offset)
    )
    for score in PLAIN:
        ours, theirs = significance.paired(*plain, score), significance.paired(*moved, score)
        for name in ("p", "p_wilcoxon", "better", "worse"):
            assert ours[name] == pytest.approx(theirs[name])


def test_flat_ratings_have_no_own_pearson_and_flat_predictions_have_none_at_all():
    subjects, truth, run, other = _rated()
    truth[subjects < 3] = 0.1
    run, other, flat, perfect = _value_tallies(
        subjects, truth, run, other, 0 * run + 0.7, truth, cross_validated=False
    )
    test = significance.paired(run, other, "pearson")
    assert (test["better"] + test["worse"], test["p_wilcoxon"]) == (5, None)
    assert 0 < test["p"] <= 1
    assert set(significance.paired(run, flat, "pearson").values()) == {None, 0}
    assert significance.interval(flat, "pearson") == (None, None)
    assert [note[:23] for note in significance.caveats(flat)] == ["Pearson has no interval"]
    test = significance.paired(run, flat, "ccc")  # A constant has a CCC, of 0.
    assert test["difference"] == pytest.approx(run.jackknife("ccc").value) and 0 < test["p"] < 1
    assert significance.interval(perfect, "rmse") == pytest.approx((0, 0), abs=1e-6)
    low, high = significance.interval(perfect, "ccc")
    assert 0 < low < 0.9 < high == pytest.approx(1)
