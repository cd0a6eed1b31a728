"""FLT against a plain transcription of its definition, on scikit-learn's trees."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import log_loss
from sklearn.tree import DecisionTreeClassifier

from tallywood.errors import InvalidInput
from tallywood.run import Run
from tests.examples import examples_of, fit, mixed_examples


def in_unit_space(matrix, training):
    columns = []
    for column, known, n_categories in zip(matrix.T, training.matrix.T, training.categories, strict=True):
        if n_categories:
            columns.append(np.eye(n_categories + 1)[np.nan_to_num(column, nan=n_categories).astype(int)])
        else:
            finite = known[np.isfinite(known)]
            filled = np.nan_to_num(column, nan=finite.mean(), posinf=finite.max(), neginf=finite.min())
            columns.append((filled - finite.min()) / np.ptp(finite))
    return np.column_stack(columns)


def draw_centroids(points, count):
    random, chances, centroids = Run(0).random(), np.full(len(points), 1 / len(points)), []
    for _ in range(count):
        centroids.append(points[random.choice(len(points), p=chances)])
        chances = chances * np.log(1 + np.linalg.norm(points - centroids[-1], axis=1))
        chances /= chances.sum()
    return np.array(centroids)


@pytest.mark.parametrize(("kernel", "power", "bandwidth"), [("exponential", 1, 1.0), ("gaussian", 2, 0.5)])
def test_flt_equals_its_definition(kernel, power, bandwidth):
    random = np.random.default_rng(0)
    matrix = random.integers(0, 20, (1200, 4)) * [1.0, 10, 100, 0.25]
    examples = examples_of(matrix, (matrix[:, 0] + matrix[:, 1] / 10 + random.normal(0, 5, 1200)) // 14 % 3, 3)
    points = in_unit_space(matrix, examples)
    closeness = np.exp(-((cdist(points, draw_centroids(points, 6)) / bandwidth) ** power) / 2)
    trees = [DecisionTreeClassifier(max_depth=3).fit(matrix, examples.target, weights) for weights in closeness.T]
    expected = sum(
        weights[:, None] * tree.predict_proba(matrix) for weights, tree in zip(closeness.T, trees, strict=True)
    )
    expected /= closeness.sum(axis=1, keepdims=True)
    params = {"n_estimators": 6, "max_depth": 3, "max_features": 1.0, "kernel": kernel, "bandwidth": bandwidth}
    params |= {"centroid_rows": 1, "criterion": "gini"}
    published, default = fit("flt", examples, smoothing=0, **params), fit("flt", examples, **params)
    np.testing.assert_allclose(published.ensemble.predict(matrix), expected, atol=1e-5)
    np.testing.assert_allclose(default.ensemble.predict(matrix), 0.98 * expected + 0.02 / 3, atol=1e-5)


def test_noisy_labels_get_a_better_log_loss_than_their_shares_would():
    random = np.random.default_rng(0)
    matrix = np.column_stack([random.integers(2, size=6_000), random.random(6_000)])
    labels = np.where(random.random(6_000) < 0.08, 1 - matrix[:, 0], matrix[:, 0])
    ensemble = fit("flt", examples_of(matrix[:3_000], labels[:3_000], 2)).ensemble
    assert log_loss(labels[3_000:], ensemble.predict(matrix[3_000:])) < np.log(2)


@pytest.mark.parametrize("params", [{}, {"max_depth": 4}, {"rotate": True}])
def test_with_many_classes_a_few_trees_carry_all_the_smoothing(params):
    examples = mixed_examples(600, 12)
    plain, smooth = (
        fit("flt", examples, n_estimators=8, smoothing=share, **params).ensemble.members for share in (0, 0.05)
    )
    smooth.check(examples.categories, 12)
    expected = plain.scores(examples.matrix)
    expected[:, :2] = 0.8 * expected[:, :2] + 0.2 / 12
    np.testing.assert_allclose(smooth.scores(examples.matrix), expected)


def test_a_regression_refuses_smoothing():
    with pytest.raises(InvalidInput, match="smoothing"):
        fit("flt", mixed_examples(50, 0), smoothing=0.1)


def test_distances_count_categories_as_one_hot_and_fill_missing_and_infinite_numbers():
    examples, rows = mixed_examples(300, 2), mixed_examples(100, 2, seed=1).matrix
    centroids = draw_centroids(in_unit_space(examples.matrix, examples), 5)
    distances = fit("flt", examples, n_estimators=5, centroid_rows=1).ensemble.weigh(rows).distances
    np.testing.assert_allclose(distances, cdist(in_unit_space(rows, examples), centroids), atol=1e-5)


@pytest.mark.parametrize("kernel", ["exponential", "gaussian"])
def test_a_far_row_has_finite_probabilities_that_sum_to_one(kernel):
    ensemble = fit("flt", mixed_examples(200, 3), n_estimators=10, kernel=kernel).ensemble
    probabilities = ensemble.predict(np.array([[1e308, -1e308, 1e30, 0, 0], [1e4, 0, 0, 0, 0]]))
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)


def test_centroids_start_again_when_every_row_has_been_one():
    fitted = fit("flt", examples_of([0, 1, 2], [0, 1, 0], 2), n_estimators=9, centroid_rows=1)
    centroids = fitted.ensemble.locality.centroids
    assert np.sort(centroids.reshape(3, 3)).tolist() == [[0, 0.5, 1]] * 3
