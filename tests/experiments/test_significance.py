import numpy as np
import pandas as pd
import pingouin
import pytest
from scipy import stats
from statsmodels.formula.api import ols
from statsmodels.stats.anova import anova_lm
from statsmodels.stats.multitest import multipletests

from affstore.experiments import paper_statistics, significance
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
    assert significance.holm(ps) == pytest.approx(multipletests(ps, method="holm")[1])


def test_tests_over_subjects_agree_with_scipy():
    hits = np.random.default_rng(2).integers(10, 40, (2, 8, 2))
    counts = np.where(np.eye(2), hits[..., None], 50 - hits[..., None])
    run, other = (significance.Tally.of(list("abcdefgh"), one) for one in counts)
    both = np.concatenate(counts)

    def gain(x, y):
        return unweighted_accuracy(both[x].sum(axis=0)) - unweighted_accuracy(both[y].sum(axis=0))

    theirs = stats.permutation_test((np.arange(8), np.arange(8, 16)), gain, permutation_type="samples")
    ours = significance.paired(run, other, "ua")
    assert (ours["difference"], ours["p"]) == pytest.approx((theirs.statistic, theirs.pvalue))
    level = 1 - 2 * stats.norm.sf(np.sqrt(8 / 7) * stats.t.ppf(0.975, 7))
    drawn = stats.bootstrap(
        (hits[0].sum(axis=1) / 100,), np.mean, confidence_level=level, method="percentile", rng=0
    )
    assert significance.interval(run, "wa") == pytest.approx(drawn.confidence_interval, abs=0.01)
    few = [significance.Tally.of(list("abcde"), one[:5]) for one in counts]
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


def test_ua_interval_agrees_with_scipy():
    random = np.random.default_rng(7)
    counts = (
        random.integers(1, 30, (12, 3, 3)) * random.integers(1, 6, (12, 3, 1)) * np.array([[9], [3], [1]])
    )
    other = counts[:, :, ::-1]
    run, second = (significance.Tally.of(list("abcdefghijkl"), one) for one in (counts, other))
    level = 1 - 2 * stats.norm.sf(np.sqrt(12 / 11) * stats.t.ppf(0.975, 11))

    def ua(matrices, drawn):
        return unweighted_accuracy(matrices[drawn].sum(axis=-3))

    for tally, statistic in (
        (run, lambda drawn, axis: ua(counts, drawn)),
        (run - second, lambda drawn, axis: ua(counts, drawn) - ua(other, drawn)),
    ):
        theirs = stats.bootstrap(
            (np.arange(12),),
            statistic,
            n_resamples=50_000,
            confidence_level=level,
            method="percentile",
            rng=1,
        )
        ours = significance.interval(tally, "ua")
        assert ours == pytest.approx(theirs.confidence_interval, abs=0.15 * theirs.standard_error)


def test_a_level_that_two_subjects_show_leaves_ua_without_an_interval():
    counts = np.full((8, 2, 2), 5)
    counts[2:, 1] = 0
    tally = significance.Tally.of(list("abcdefgh"), counts)
    assert significance.interval(tally, "ua") == (None, None)
    assert significance.interval(tally, "wa") == (0.5, 0.5)
    assert "only 2 subject" in significance.caveats(tally)[0]
