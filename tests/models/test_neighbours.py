import numpy as np
import pytest
from sklearn.neighbors import NearestNeighbors

from affstore import InputError, MultiStageClassifier
from affstore.models import neighbours
from affstore.models.neighbours import Index, NeighbourGraph


def by_definition(pool, queries, k):
    pool = pool.astype(float)
    return np.array([np.argsort(((pool - query) ** 2).sum(axis=1), kind="stable")[:k] for query in queries])


def test_matches_scikit_learn():
    pool, queries = np.split(np.random.default_rng(0).normal(size=(1500, 30)).astype("f4"), [1100])
    expected = NearestNeighbors(n_neighbors=20, algorithm="ball_tree").fit(pool).kneighbors(queries)[1]
    assert np.array_equal(Index(pool, 20).search(queries), expected)


AWKWARD = {
    "many ties": lambda random: random.integers(0, 3, (900, 4)),
    "one point": lambda random: np.ones((700, 3)),
    "zeros": lambda random: np.zeros((50, 2)),
    "large offset": lambda random: 1e6 + random.integers(0, 40, (900, 8)) / 8,
    "far clusters": lambda random: random.integers(0, 2, (900, 1)) * 1e5 + random.normal(size=(900, 40)),
    "huge": lambda random: random.normal(size=(700, 5)) * 1e36,
    "tiny": lambda random: random.normal(size=(700, 5)) * 1e-36,
    "one outlier": lambda random: np.vstack([random.normal(size=(700, 5)), np.full((1, 5), 1e30)]),
    "one column": lambda random: random.integers(0, 200, (900, 1)),
}


@pytest.mark.parametrize("kind", AWKWARD)
def test_order_is_by_float64_distance_then_row(kind):
    vectors = AWKWARD[kind](np.random.default_rng(1)).astype("f4")
    pool, queries = vectors[:-30], vectors[-30:]
    assert np.array_equal(Index(vectors, 7).search_itself(), by_definition(vectors, vectors, 7))
    assert np.array_equal(Index(pool, 7).search(queries), by_definition(pool, queries, 7))


def test_a_bound_on_few_axes_changes_nothing(monkeypatch):
    monkeypatch.setattr(neighbours, "WORTH_TUNING", 0)
    random = np.random.default_rng(2)
    vectors = (
        random.normal(size=(2000, 4)) @ random.normal(size=(4, 200)) + random.normal(0, 0.02, (2000, 200))
    ).astype("f4")
    pool = Index(vectors, 3)
    assert np.array_equal(pool.search_itself(), by_definition(vectors, vectors, 3))
    assert pool.bound.axes.shape[1] < 50
    assert np.array_equal(
        pool.search(vectors[:99] + 0.1), by_definition(vectors, vectors[:99] + np.float32(0.1), 3)
    )


def test_the_graph_gives_each_folds_own_neighbours():
    random = np.random.default_rng(3)
    vectors, rows = random.integers(0, 6, (800, 4)).astype("f4"), np.arange(800) * 2
    graph = NeighbourGraph.of(rows, vectors, 5)
    for share in (0.95, 0.3):
        keep = random.random(800) < share
        found = graph.search_within(rows[keep], vectors[keep], 5)
        assert np.array_equal(found, by_definition(vectors[keep], vectors[keep], 5))


def test_k_larger_than_the_pool_is_refused():
    with pytest.raises(InputError, match=r"k = 9 .* there are 4\. Lower k"):
        MultiStageClassifier("a").fit(np.eye(4), [0, 0, 1, 1])
