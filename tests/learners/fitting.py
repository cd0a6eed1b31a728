"""Short ways to fit one base learner, to check parameters, and to score on unseen rows."""

import numpy as np

from tallywood.learners.catalog import ALGORITHMS
from tallywood.learners.selection.submodel import Submodel
from tallywood.run import Run
from tests.examples import examples_of


def labelled(matrix, labels, categories=None):
    return examples_of(matrix, labels, int(max(labels)) + 1, categories)


def fit_alone(estimator, examples, **params):
    return Submodel(algorithm=estimator, params=params).fit(examples, Run(threads=1))


def resolve(algorithm, n_classes, **params):
    return ALGORITHMS[algorithm].params.model_validate(params).resolved(10, n_classes)


def halves(examples):
    rows = np.random.default_rng(0).permutation(len(examples))
    return examples.take(rows[::2]), examples.take(rows[1::2])


def accuracy(fitted, unseen):
    return np.mean(fitted.ensemble.predict(unseen.matrix).argmax(axis=1) == unseen.target)


def rmse(predicted, unseen):
    return np.sqrt(np.mean((predicted.ravel() - unseen.target) ** 2))
