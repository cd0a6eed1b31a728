"""Small generated tables for the tests of kernels and learners."""

import numpy as np

from tallywood.learners.catalog import ALGORITHMS
from tallywood.run import Run
from tallywood.tables.preparing.examples import Examples


def examples_of(matrix, target, n_classes=0, categories=None, weights=None):
    matrix = np.ascontiguousarray(matrix, np.float64).reshape(len(target), -1)
    categories = np.zeros(matrix.shape[1], np.int32) if categories is None else np.array(categories, np.int32)
    weights = np.ones(len(target)) if weights is None else np.array(weights, np.float64)
    return Examples(matrix, categories, np.array(target, np.float64), n_classes, weights)


def mixed_examples(n_rows, n_classes, seed=0):
    """Numbers, a category of 6 and one of 300, missing cells, infinities and weights."""
    random = np.random.default_rng(seed)
    numbers = random.normal(size=(n_rows, 3))
    few, many = random.integers(0, 6, n_rows), random.integers(0, 300, n_rows)
    signal = numbers[:, 0] + numbers[:, 1] ** 2 + 2 * np.isin(few, [1, 4]) + 0.3 * random.normal(size=n_rows)
    matrix = np.column_stack([numbers, few, many])
    matrix[random.random(matrix.shape) < 0.05] = np.nan
    matrix[random.random(n_rows) < 0.02, 2] = np.inf
    target = signal.argsort().argsort() * n_classes // n_rows if n_classes else signal
    return examples_of(matrix, target, n_classes, [0, 0, 0, 6, 300], random.uniform(0.5, 2, n_rows))


def fit(algorithm, examples, seed=0, threads=1, **params):
    recipe = ALGORITHMS[algorithm]
    return recipe.fit(examples, recipe.params(**params), Run(seed, threads))


def single_tree(examples, **params):
    params = ({"criterion": "gini"} if examples.n_classes else {}) | params
    return fit("random_forest", examples, n_estimators=1, bootstrap=False, max_features=1.0, **params).ensemble
