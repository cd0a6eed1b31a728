import numpy as np
import pytest
from sklearn import metrics as reference

from tallywood.analysis.metrics import (
    Outcomes,
    best_constant,
    calibration,
    confusion_matrix,
    measure,
    measure_with_baseline,
)


def calibrated_outcomes(n_classes, n_rows=400):
    random = np.random.default_rng(0)
    predicted = random.dirichlet(np.ones(n_classes), n_rows)
    target = (random.random((n_rows, 1)) > predicted.cumsum(axis=1)).sum(axis=1)
    return Outcomes(target.astype(float), predicted, random.uniform(0.5, 2, n_rows))


@pytest.mark.parametrize("n_classes", [2, 5])
def test_classification_metrics_equal_scikit_learns(n_classes):
    outcomes = calibrated_outcomes(n_classes)
    truth, predicted, weighted = outcomes.classes, outcomes.predicted, {"sample_weight": outcomes.weights}
    guess = predicted.argmax(axis=1)
    scores = predicted[:, 1] if n_classes == 2 else predicted
    assert measure(outcomes) == pytest.approx(
        {
            "accuracy": reference.accuracy_score(truth, guess, **weighted),
            "balanced_accuracy": reference.balanced_accuracy_score(truth, guess, **weighted),
            "f1": reference.f1_score(truth, guess, average="macro", **weighted),
            "log_loss": reference.log_loss(truth, predicted, **weighted),
            "auc": reference.roc_auc_score(truth, scores, multi_class="ovr", **weighted),
        }
    )
    assert confusion_matrix(outcomes) == reference.confusion_matrix(truth, guess).tolist()


def test_regression_metrics_equal_scikit_learns():
    truth, error, weights = np.random.default_rng(0).uniform(1, 3, (3, 100))
    predicted = truth + error / 5
    assert measure(Outcomes(truth, predicted[:, None], weights)) == pytest.approx(
        {
            "rmse": reference.root_mean_squared_error(truth, predicted, sample_weight=weights),
            "mae": reference.mean_absolute_error(truth, predicted, sample_weight=weights),
            "r2": reference.r2_score(truth, predicted, sample_weight=weights),
        }
    )


def test_the_baseline_always_answers_the_commonest_class():
    target, weights = np.array([0.0, 1, 1, 1]), np.ones(4)
    scores = measure_with_baseline(
        Outcomes(target, np.eye(2)[[0, 1, 1, 1]], weights), best_constant(target, weights, 2)
    )
    assert (scores["accuracy"], scores["baseline_accuracy"], scores["baseline_auc"]) == (1, 0.75, 0.5)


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
