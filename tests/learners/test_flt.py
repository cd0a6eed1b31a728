"""FLT against a plain transcription of its definition, on scikit-learn's trees."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.tree import DecisionTreeClassifier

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
    fitted = fit("flt", examples, n_estimators=6, max_depth=3, max_features=1.0, kernel=kernel, bandwidth=bandwidth)
    np.testing.assert_allclose(
        fitted.ensemble.predict(matrix), expected / closeness.sum(axis=1, keepdims=True), atol=1e-5
    )


def test_distances_count_categories_as_one_hot_and_fill_missing_and_infinite_numbers():
    examples, rows = mixed_examples(300, 2), mixed_examples(100, 2, seed=1).matrix
    centroids = draw_centroids(in_unit_space(examples.matrix, examples), 5)
    distances = fit("flt", examples, n_estimators=5).ensemble.ballot(rows).distances
    np.testing.assert_allclose(distances, cdist(in_unit_space(rows, examples), centroids), atol=1e-5)


@pytest.mark.parametrize("kernel", ["exponential", "gaussian"])
def test_a_far_row_has_finite_probabilities_that_sum_to_one(kernel):
    ensemble = fit("flt", mixed_examples(200, 3), n_estimators=10, kernel=kernel).ensemble
    probabilities = ensemble.predict(np.array([[1e308, -1e308, 1e30, 0, 0], [1e4, 0, 0, 0, 0]]))
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)


def test_centroids_start_again_when_every_row_has_been_one():
    centroids = fit("flt", examples_of([0, 1, 2], [0, 1, 0], 2), n_estimators=9).ensemble.locality.centroids
    assert np.sort(centroids.reshape(3, 3)).tolist() == [[0, 0.5, 1]] * 3
