import numpy as np
import pytest
from sklearn.datasets import load_digits, make_classification
from sklearn.ensemble import AdaBoostClassifier
from sklearn.metrics import log_loss
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from tests.examples import examples_of, fit


def classes(n_classes):
    matrix, labels = make_classification(1200, 8, n_informative=5, n_classes=n_classes, flip_y=0.05, random_state=0)
    return examples_of(np.round(matrix * 8), labels, n_classes)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_samme_has_scikit_learns_errors_weights_and_labels(n_classes):
    examples = classes(n_classes)
    theirs = AdaBoostClassifier(DecisionTreeClassifier(max_depth=2), n_estimators=12, learning_rate=0.7, random_state=0)
    theirs.fit(examples.matrix, examples.target)
    ours = fit("adaboost", examples, n_estimators=12, max_depth=2, learning_rate=0.7)
    np.testing.assert_allclose([each["error"] for each in ours.notes["rounds"]], theirs.estimator_errors_)
    np.testing.assert_allclose([each["weight"] for each in ours.notes["rounds"]], theirs.estimator_weights_)
    np.testing.assert_array_equal(
        ours.ensemble.predict(examples.matrix).argmax(axis=1), theirs.predict(examples.matrix)
    )


@pytest.mark.parametrize("depth", [1, 8])
def test_held_out_log_loss_is_no_worse_than_scikit_learns(depth):
    examples = classes(2)
    train, test = examples.take(np.arange(800)), examples.take(np.arange(800, 1200))
    theirs = AdaBoostClassifier(DecisionTreeClassifier(max_depth=depth), n_estimators=100, random_state=0)
    expected = log_loss(test.target, theirs.fit(train.matrix, train.target).predict_proba(test.matrix))
    assert log_loss(test.target, fit("adaboost", train, max_depth=depth).ensemble.predict(test.matrix)) <= expected


def test_r2_equals_a_plain_transcription():
    matrix = classes(2).matrix
    target = matrix[:, 0] * matrix[:, 1] + np.random.default_rng(0).normal(0, 20, len(matrix))
    weights, total, say = np.full(len(target), 1 / len(target)), 0, 0
    for _ in range(6):
        answers = DecisionTreeRegressor(max_depth=2).fit(matrix, target, weights).predict(matrix)
        losses = np.abs(answers - target) / np.abs(answers - target).max()
        beta = weights @ losses / (1 - weights @ losses)
        weights = weights * beta ** (1 - losses)
        weights /= weights.sum()
        total, say = total + np.log(1 / beta) * answers, say + np.log(1 / beta)
    ours = fit(
        "adaboost", examples_of(matrix, target), n_estimators=6, max_depth=2, learning_rate=1, sampling="reweighting"
    )
    np.testing.assert_allclose(ours.ensemble.predict(matrix)[:, 0], total / say, atol=1e-6)


def test_a_perfect_round_is_kept_and_ends_training():
    fitted = fit("adaboost", examples_of(np.arange(20), np.arange(20) > 9, 2), calibrate=False)
    assert [each["error"] for each in fitted.notes["rounds"]] == [0]
    assert fitted.ensemble.predict(np.array([[15.0]]))[0, 1] > 0.99


def test_a_round_no_better_than_chance_is_dropped_and_ends_training():
    fitted = fit("adaboost", examples_of(np.zeros(10), np.arange(10) < 3, 2), calibrate=False)
    assert [each["error"] for each in fitted.notes["rounds"]] == [pytest.approx(0.3)]
    np.testing.assert_allclose(fitted.ensemble.predict(np.zeros((1, 1))), [[0.7, 0.3]])


def test_the_default_depth_copes_with_many_classes():
    matrix, labels = load_digits(return_X_y=True)
    ensemble = fit("adaboost", examples_of(matrix[::2], labels[::2], 10)).ensemble
    assert np.mean(ensemble.predict(matrix[1::2].copy()).argmax(axis=1) == labels[1::2]) > 0.93
