import numpy as np
import pytest
from sklearn import metrics as reference

from tallywood.analysis.measures import calibration, confusion_matrix, measure
from tallywood.metrics import Outcomes


def calibrated_outcomes(n_classes, n_rows=400):
    random = np.random.default_rng(0)
    predicted = random.dirichlet(np.ones(n_classes), n_rows)
    target = (random.random((n_rows, 1)) > predicted.cumsum(axis=1)).sum(axis=1)
    return Outcomes(target.astype(float), predicted, random.uniform(0.5, 2, n_rows))


def test_the_confusion_matrix_and_r2_equal_scikit_learns():
    outcomes = calibrated_outcomes(5)
    expected = reference.confusion_matrix(outcomes.classes, outcomes.predicted.argmax(axis=1))
    assert confusion_matrix(outcomes) == expected.tolist()
    truth, error, weights = np.random.default_rng(0).uniform(1, 3, (3, 100))
    r2 = measure(Outcomes(truth, (truth + error / 5)[:, None], weights))["r2"]
    assert r2 == pytest.approx(reference.r2_score(truth, truth + error / 5, sample_weight=weights))


def test_an_unknown_class_counts_as_wrong():
    outcomes = Outcomes(np.array([0.0, 1, -1, -1]), np.eye(2)[[0, 1, 1, 0]], np.ones(4))
    assert measure(outcomes)["accuracy"] == 0.5
    assert confusion_matrix(outcomes) == [[1, 0], [0, 1]]


def test_metrics_that_the_rows_leave_undefined_are_none():
    assert measure(Outcomes(np.zeros(3), np.full((3, 2), 0.5), np.ones(3)))["auc"] is None
    assert measure(Outcomes(np.full(3, 0.1), np.zeros((3, 1)), np.ones(3)))["r2"] is None


def test_calibration_tells_honest_probabilities_from_overconfident_ones():
    honest = calibrated_outcomes(3, n_rows=5_000)
    certain = Outcomes(honest.target, np.eye(3)[honest.predicted.argmax(axis=1)], honest.weights)
    assert calibration(honest)["error"] < 0.03
    assert calibration(certain)["error"] == pytest.approx(1 - measure(honest)["accuracy"])
    assert sum(each["rows"] for each in calibration(honest)["bins"]) == 5_000
