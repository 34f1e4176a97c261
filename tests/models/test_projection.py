import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

from affstore.models import projection, readers
from affstore.models.frames import find_sequences
from affstore.models.projection import fit_projection
from affstore.models.readers import ArrayReader
from affstore.models.scaling import GroupScaling


@pytest.fixture(autouse=True)
def short_batches(monkeypatch):
    monkeypatch.setattr(readers, "BATCH_CELLS", 2000)


@pytest.fixture
def features():
    random = np.random.default_rng(0)
    mixed = (random.normal(size=(600, 30)) / np.arange(1, 31)) @ random.normal(size=(30, 30))
    return (mixed + 1000 + np.linspace(0, 3, 600)[:, None]).astype("f4")


def fit(features, standard=True, components="none"):
    return fit_projection(
        ArrayReader(features), np.ones(len(features), bool), standard=standard, components=components
    )


def scale_by(by, features, lengths, subjects=None):
    data = find_sequences([ArrayReader(features)], len(features), {}, lengths, subjects, {})
    (reader,) = GroupScaling(by).views(data, data.everything())
    return np.vstack([batch for _, batch in reader.batches(np.ones(len(features), bool))])


@pytest.mark.parametrize("missing", [False, True])
@pytest.mark.parametrize("float32", [False, True])
@pytest.mark.parametrize(("standard", "components"), [(True, 5), (False, 5), (True, 0.95)])
def test_matches_scikit_learn(monkeypatch, features, standard, components, float32, missing):
    if float32:
        monkeypatch.setattr(projection, "FLOAT32_WIDTH", 0)
    if missing:
        features[400::7, 3] = np.nan
    scaled = np.nan_to_num(StandardScaler(with_std=standard).fit_transform(features.astype(float)))
    expected = PCA(components, svd_solver="full").fit_transform(scaled)
    found = fit(features, standard, components)(features)
    assert found.dtype == np.float32
    np.testing.assert_allclose(
        found * np.sign((found * expected).sum(axis=0)), expected, atol=1e-4 if float32 else 2e-6
    )


@pytest.mark.parametrize("components", [4, 0.9, 25])
def test_fewer_units_than_features(features, components):
    scaled = StandardScaler().fit(features[:12].astype(float)).transform(features.astype(float))
    expected = PCA(min(components, 11), svd_solver="full").fit(scaled[:12]).transform(scaled)
    found, spare = np.hsplit(fit(features[:12], components=components)(features), [expected.shape[1]])
    np.testing.assert_allclose(found * np.sign((found * expected).sum(axis=0)), expected, atol=1e-5)
    assert not spare.any()


def test_no_pca_unless_there_are_more_features(features):
    expected = StandardScaler().fit_transform(features.astype(float))
    np.testing.assert_allclose(fit(features, components=30)(features), expected, atol=1e-6)


def test_constant_and_missing_columns_become_zero(features):
    features[:, 0], features[:, 1] = 0.1, np.nan
    assert not fit(features)(np.full((1, 30), 7, "f4"))[0, :2].any()


def test_unscaled_features_are_kept_and_a_missing_cell_takes_the_mean(features):
    features[5, 2] = np.nan
    expected = features.copy()
    expected[5, 2] = np.nanmean(features[:, 2], dtype=float)
    assert np.array_equal(fit(features, standard=False)(features), expected)


def test_a_row_projects_alike_in_any_batch():
    features = np.random.default_rng(1).normal(size=(333, 700)).astype("f4")
    project = fit(features, components=101)
    for rows in (slice(0, 1), slice(7, 10), slice(101, 333)):
        assert np.array_equal(project(features[rows]), project(features)[rows])


def test_group_scaling_uses_each_groups_own_rows(features):
    groups = np.repeat([0, 1, 0], 200)
    features[10] = np.nan
    found = scale_by("subject", features, [200] * 3, "aba")
    for group in (0, 1):
        expected = StandardScaler().fit_transform(features[groups == group].astype(float))
        np.testing.assert_allclose(found[groups == group], expected, atol=1e-9)


def test_running_scaling_uses_the_sequence_so_far(features):
    found = scale_by("running", features, [300, 300])
    for first, unit in [(0, 150), (0, 299), (300, 305)]:
        expected = StandardScaler().fit_transform(features[first : unit + 1].astype(float))[-1]
        np.testing.assert_allclose(found[unit], expected, atol=1e-8)
    assert not found[300].any()
