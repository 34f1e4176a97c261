import numpy as np
import pandas as pd
import pingouin
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests

from affstore.experiments import paper_statistics, significance
from affstore.models.scores import unweighted_accuracy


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
