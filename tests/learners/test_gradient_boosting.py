from dataclasses import replace

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from tallywood.metrics import METRICS
from tests.examples import examples_of, fit, mixed_examples


def gridded(n_classes, n_rows=3000):
    random = np.random.default_rng(0)
    matrix = random.integers(0, 30, (n_rows, 4)).astype(float)
    signal = matrix[:, 0] * matrix[:, 1] / 15 - matrix[:, 2] + random.normal(0, 8, n_rows)
    return examples_of(matrix, signal.argsort().argsort() * n_classes // n_rows if n_classes else signal, n_classes)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize("shape", [{"max_leaf_nodes": 6}, {"max_depth": 2, "l2_regularization": 30.0}])
def test_boosting_equals_scikit_learns_histogram_boosting(n_classes, shape):
    examples = gridded(n_classes)
    kind = HistGradientBoostingClassifier if n_classes else HistGradientBoostingRegressor
    theirs = kind(max_iter=8, min_samples_leaf=1, early_stopping=False, **shape).fit(examples.matrix, examples.target)
    expected = theirs.predict_proba(examples.matrix) if n_classes else theirs.predict(examples.matrix)[:, None]
    ours = fit("gradient_boosting", examples, n_estimators=8, min_samples_leaf=1, **shape).ensemble
    np.testing.assert_allclose(ours.predict(examples.matrix), expected, atol=1e-4)


@pytest.mark.parametrize("loss", ["absolute_error", "huber"])
def test_robust_losses_shrug_off_outliers(loss):
    clean = gridded(0)
    spoilt = examples_of(clean.matrix, clean.target + 1e5 * (np.arange(len(clean)) % 50 == 0))
    errors = fit("gradient_boosting", spoilt, loss=loss).ensemble.predict(clean.matrix)[:, 0] - clean.target
    assert np.median(np.abs(errors)) < 8


def test_a_leaf_under_absolute_error_takes_its_median():
    examples = examples_of(np.repeat([0, 1], 5), [1, 2, 3, 4, 5, 10, 20, 30, 40, 1000])
    fitted = fit("gradient_boosting", examples, loss="absolute_error", n_estimators=1, learning_rate=1)
    np.testing.assert_allclose(fitted.ensemble.predict(np.array([[0.0], [1.0]]))[:, 0], [3, 30])


@pytest.mark.parametrize("scale", [1e-120, 1e120])
def test_the_targets_unit_does_not_matter(scale):
    examples = gridded(0)
    plain, scaled = (
        fit("gradient_boosting", examples_of(examples.matrix, examples.target * unit), n_estimators=5).ensemble
        for unit in (1, scale)
    )
    np.testing.assert_allclose(scaled.predict(examples.matrix) / scale, plain.predict(examples.matrix), atol=1e-4)


def test_it_learns_from_thirty_rows():
    examples = examples_of(np.arange(30), np.arange(30) // 10, 3)
    assert fit("gradient_boosting", examples).ensemble.predict(np.array([[4.0], [15], [26]])).diagonal().min() > 0.9


def test_early_stopping_keeps_the_rounds_up_to_the_best():
    fitted = fit("gradient_boosting", gridded(2), n_estimators=500, early_stopping=True, n_iter_no_change=5)
    losses = [each["validation_loss"] for each in fitted.notes["rounds"]]
    assert len(fitted.ensemble.members) == np.argmin(losses) + 1 == len(losses) - 5 < 100


def test_leaves_keep_their_fewest_rows():
    trees = fit("gradient_boosting", gridded(0), n_estimators=3, min_samples_leaf=200).ensemble.members
    assert 200 <= trees.cover.min() < 260


@pytest.mark.parametrize("n_classes", [0, 2])
@pytest.mark.parametrize("params", [{}, {"subsample": 0.5, "max_features": 0.6, "early_stopping": True}])
def test_threads_that_share_a_tree_do_not_change_it(n_classes, params):
    examples = mixed_examples(30_000, n_classes)
    one, three = (
        fit("gradient_boosting", examples, threads=threads, n_estimators=6, **params).ensemble.predict(examples.matrix)
        for threads in (1, 3)
    )
    np.testing.assert_array_equal(one, three)


@pytest.mark.parametrize("metric", ["accuracy", "auc"])
def test_the_loss_sizes_the_model_where_the_metric_cannot_tell_rounds_apart(metric):
    x = np.random.default_rng(0).normal(size=1000)
    x[400:] = -np.abs(x[400:])  # So the latest rows, which are held out, are all of one class.
    examples = replace(examples_of(x[:, None], x > 1, 2), times=np.arange(1000.0), chosen_metric=METRICS[metric])
    assert fit("gradient_boosting", examples).ensemble.predict(np.array([[2.0]]))[0, 1] > 0.95


def test_on_small_tables_of_noise_it_keeps_close_to_a_constant():
    excess = []
    for random in map(np.random.default_rng, range(8)):
        examples = examples_of(random.normal(size=(90, 6)), np.arange(90) % 3, 3)
        predicted = fit("gradient_boosting", examples).ensemble.predict(random.normal(size=(500, 6)))
        excess.append(-np.log(predicted).mean() / np.log(3) - 1)
    assert np.median(excess) < 0.003
