import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score, confusion_matrix

from affstore.models import agreement, metrics


# Meng & Bianchi-Berthouze 2014: the confusion matrices of Table III, with their WA from Table II.
@pytest.mark.parametrize(
    ("confusion", "percent"),
    [
        ([[197923, 50397], [96787, 102878]], 67.2),
        ([[63360, 114936], [89371, 180318]], 54.4),
        ([[163327, 99908], [107393, 77357]], 53.7),
        ([[215120, 69464], [87540, 75861]], 65.0),
        ([[7360, 2114], [2197, 4629]], 73.6),
        ([[740, 4710], [586, 10264]], 67.5),
        ([[8884, 2031], [3782, 1603]], 64.3),
        ([[9367, 1287], [3591, 2055]], 70.1),
    ],
)
def test_table_iii(confusion, percent):
    assert 100 * metrics.weighted_accuracy(np.array(confusion)) == pytest.approx(percent, abs=0.06)


def test_table_v():
    pain = np.array([[130, 8239], [1195, 38834]])
    found = [
        score(pain)
        for score in (metrics.weighted_accuracy, metrics.unweighted_accuracy, metrics.majority_accuracy)
    ]
    assert np.round(found, 3).tolist() == [0.805, 0.493, 0.827]


@pytest.mark.filterwarnings("ignore:y_pred contains classes")
def test_ua_is_over_the_levels_present():
    truth, predicted = np.random.default_rng(0).integers([[-1], [0]], [[3], [4]], (2, 500))
    (confusion,) = metrics.confusions(truth, predicted, np.zeros(500, int), 4)
    known = truth >= 0
    assert np.array_equal(confusion, confusion_matrix(truth[known], predicted[known]))
    assert metrics.unweighted_accuracy(confusion) == pytest.approx(
        balanced_accuracy_score(truth[known], predicted[known])
    )


def test_concordance_falls_with_a_shift_that_correlation_ignores():
    truth, groups = 1e6 + np.array([1.0, 2, 3, np.nan]), np.array([0, 1, 1, 1])
    same, shifted = (agreement.summary(agreement.moments(truth, truth + by, groups)) for by in (0, 1))
    assert same == pytest.approx({"ccc": 1, "pearson": 1, "rmse": 0, "units": 3})
    assert shifted == pytest.approx({"ccc": (4 / 3) / (4 / 3 + 1), "pearson": 1, "rmse": 1, "units": 3})
