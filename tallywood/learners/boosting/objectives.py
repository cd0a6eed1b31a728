"""What gradient boosting minimises. Each objective keeps the rows' scores, outputs × rows."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from tallywood.arrays import Floats, Integers
from tallywood.engine.boosting.grower import TreeGrower
from tallywood.engine.boosting.loss import class_probabilities, huber_gradients, log_loss_gradients
from tallywood.engine.nodes import Grown
from tallywood.engine.numerics import softmax
from tallywood.learners.base.tree import TrainingSet

MAX_LOG_ODDS_STEP = 10.0
"""A Newton step on a confidently wrong leaf can be huge, and boosting would not recover from it."""
HUBER_QUANTILE = 0.9


Rows = Integers | slice


class Objective(Protocol):
    scores: Floats
    base: Floats
    link: str
    outputs: list[int]
    """The model's output behind each row of `scores`."""
    unit: float
    """The size of one unit of `scores` in the model's output."""

    def begin_round(self, weights: np.ndarray) -> None: ...
    def grow(self, grower: TreeGrower, features: Integers, index: int, rate: float) -> Grown:
        """The next tree for one row of `scores`, which move by this share of it."""

    def totals(self, rows: Rows) -> Floats:
        """Rows × outputs: the model so far, before its link."""

    def row_losses(self, rows: Rows) -> Floats: ...


class LogLoss:
    """Two classes take one tree a round, for the second's log odds; more take one tree each."""

    link = "softmax"
    unit = 1.0

    def __init__(self, data: TrainingSet) -> None:
        self.labels, n_classes = data.labels, data.n_classes
        priors = np.log(np.maximum(np.bincount(self.labels, data.weights, n_classes) / len(data), 1e-9))
        self.base = priors - (priors[0] if n_classes == 2 else priors.mean())
        self.outputs = [1] if n_classes == 2 else list(range(n_classes))
        self.scores = np.repeat(self.base[self.outputs, None], len(data), axis=1)
        self.probabilities = np.empty(self.scores.shape, np.float32)

    def begin_round(self, weights: np.ndarray) -> None:
        self.weights = weights
        class_probabilities(self.scores, self.probabilities)

    def grow(self, grower: TreeGrower, features: Integers, index: int, rate: float) -> Grown:
        log_loss_gradients(
            self.probabilities[index], self.labels, self.outputs[index], self.weights, grower.gradients, grower.hessians
        )
        return grower.grow(features, index, MAX_LOG_ODDS_STEP, rate)

    def totals(self, rows: Rows) -> Floats:
        totals = np.zeros((len(self.labels[rows]), len(self.base)))
        totals[:, self.outputs] = self.scores[:, rows].T
        return totals

    def row_losses(self, rows: Rows) -> Floats:
        truth = np.take_along_axis(softmax(self.totals(rows)), self.labels[rows, None], axis=1)
        return -np.log(np.maximum(truth[:, 0], 1e-300))


class SquaredError:
    link = "identity"
    clip = np.inf

    def __init__(self, data: TrainingSet) -> None:
        self.base = np.array([self.centre(data.target, data.weights)])
        offsets = data.target - self.base
        # Gradients are float32, so the target is brought to a scale where they neither overflow nor vanish.
        self.unit = float(np.abs(offsets).mean()) or 1.0
        self.target = offsets / self.unit
        self.outputs = [0]
        self.scores = np.zeros((1, len(data)))

    def centre(self, values: Floats, weights: np.ndarray) -> float:
        return float(np.average(values, weights=weights))

    def begin_round(self, weights: np.ndarray) -> None:
        self.weights = weights

    def grow(self, grower: TreeGrower, features: Integers, index: int, rate: float) -> Grown:
        huber_gradients(self.target, self.scores[0], self.clip, self.weights, grower.gradients, grower.hessians)
        return grower.grow(features, index, np.inf, rate)

    def totals(self, rows: Rows) -> Floats:
        return self.base + self.unit * self.scores[0, rows, None]

    def row_losses(self, rows: Rows) -> Floats:
        return (self.unit * (self.target[rows] - self.scores[0, rows])) ** 2


class AbsoluteError(SquaredError):
    """Trees split on the residuals' signs, and each leaf then takes its rows' median (Friedman 2001)."""

    clip = 1e-200

    def centre(self, values: Floats, weights: np.ndarray) -> float:
        return weighted_quantile(values, weights, 0.5)

    def grow(self, grower: TreeGrower, features: Integers, index: int, rate: float) -> Grown:
        tree = super().grow(grower, features, index, 0.0)

        def value_of(rows: Integers) -> float:
            return self.leaf_value(self.target[rows] - self.scores[0, rows], self.weights[rows])

        grower.refit_leaves(tree, index, rate, value_of)
        return tree

    def leaf_value(self, residuals: Floats, weights: np.ndarray) -> float:
        return self.centre(residuals, weights)

    def row_losses(self, rows: Rows) -> Floats:
        return self.unit * np.abs(self.target[rows] - self.scores[0, rows])


class Huber(AbsoluteError):
    """Squared for all but the largest tenth of each round's residuals."""

    def begin_round(self, weights: np.ndarray) -> None:
        super().begin_round(weights)
        self.clip = max(weighted_quantile(np.abs(self.target - self.scores[0]), weights, HUBER_QUANTILE), 1e-200)

    def leaf_value(self, residuals: Floats, weights: np.ndarray) -> float:
        median = self.centre(residuals, weights)
        return median + float(np.average(np.clip(residuals - median, -self.clip, self.clip), weights=weights))


def weighted_quantile(values: Floats, weights: np.ndarray, share: float) -> float:
    return float(np.quantile(values, share, weights=weights.astype(np.float64), method="inverted_cdf"))


OBJECTIVES: dict[str, Callable[[TrainingSet], Objective]] = {
    "log_loss": LogLoss,
    "squared_error": SquaredError,
    "absolute_error": AbsoluteError,
    "huber": Huber,
}
