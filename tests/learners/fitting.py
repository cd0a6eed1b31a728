"""Short ways to make examples and to fit an algorithm to them."""

import numpy as np

from tallywood.learners.catalog import ALGORITHMS
from tallywood.learners.committee import Member
from tallywood.run import Run
from tallywood.tables.examples import Examples


def examples_of(matrix, target, classes=False, categories=None, weights=None):
    matrix, target = np.ascontiguousarray(matrix, np.float64), np.asarray(target, np.float64)
    return Examples(
        matrix,
        np.zeros(matrix.shape[1], np.int64) if categories is None else np.array(categories),
        target,
        int(target.max()) + 1 if classes else 0,
        np.ones(len(target)) if weights is None else np.asarray(weights, np.float64),
    )


def fit(algorithm, examples, seed=0, threads=1, **params):
    """An algorithm, or one base learner alone."""
    return Member(algorithm=algorithm, params=params).fit(examples, Run(seed, threads))


def resolve(algorithm, n_classes, **params):
    return ALGORITHMS[algorithm].params.model_validate(params).resolved(10, n_classes)


def halves(examples):
    rows = np.random.default_rng(0).permutation(len(examples))
    return examples.take(rows[::2]), examples.take(rows[1::2])


def accuracy(fitted, unseen):
    return np.mean(fitted.ensemble.predict(unseen.matrix).argmax(axis=1) == unseen.target)


def rmse(predicted, unseen):
    return np.sqrt(np.mean((predicted.ravel() - unseen.target) ** 2))
