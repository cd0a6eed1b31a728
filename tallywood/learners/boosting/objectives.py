"""What gradient boosting minimises. Each objective keeps the rows' scores, outputs × rows."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from tallywood.arrays import Floats, Integers
from tallywood.engine.boosting.grower import TreeGrower
from tallywood.engine.boosting.loss import class_probabilities, huber_gradients, log_loss_gradients
from tallywood.engine.boosting.regression import pinball_gradients, refit_leaves, tweedie_gradients, weighted_quantile
from tallywood.engine.nodes import Grown
from tallywood.engine.numerics import softmax
from tallywood.errors import InvalidInput
from tallywood.learners.base.tree import TrainingSet
from tallywood.learners.boosting.params import GradientBoostingParams
from tallywood.metrics import Loss
from tallywood.metrics.catalog import metric_of
from tallywood.metrics.scores import row_deviances, row_pinballs

MAX_LOG_ODDS_STEP = 10.0
"""A Newton step on a confidently wrong leaf can be huge, and boosting would not recover from it."""
MAX_LOG_STEP = 3.0
"""The same for the logarithm of a mean."""
HUBER_QUANTILE = 0.9


Rows = Integers | slice


class Objective(Protocol):
    scores: Floats
    base: Floats
    link: str
    metric_name: str
    """The metric that is the default under it. `row_losses` stands in for that one."""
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
    metric_name = "log_loss"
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
    metric_name = "rmse"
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


class Quantile(SquaredError):
    """Trees split on the residuals' signs, and each leaf then takes its rows' quantile (Friedman 2001)."""

    metric_name = "pinball"

    def __init__(self, data: TrainingSet, quantile: float) -> None:
        self.quantile = quantile
        super().__init__(data)

    def centre(self, values: Floats, weights: np.ndarray) -> float:
        return weighted_quantile(values, weights.astype(np.float32), self.quantile)

    def grow(self, grower: TreeGrower, features: Integers, index: int, rate: float) -> Grown:
        pinball_gradients(self.target, self.scores[0], self.quantile, self.weights, grower.gradients, grower.hessians)
        tree = grower.grow(features, index, np.inf, 0.0)
        refit_leaves(grower, tree, self.target, self.weights, self.quantile, 0.0, rate)
        return tree

    def row_losses(self, rows: Rows) -> Floats:
        return self.unit * row_pinballs(self.quantile, self.target[rows] - self.scores[0, rows])


class AbsoluteError(Quantile):
    metric_name = "rmse"
    clip = 1e-200
    """So small that a gradient is a sign, and a leaf its median."""

    def __init__(self, data: TrainingSet) -> None:
        super().__init__(data, 0.5)

    def grow(self, grower: TreeGrower, features: Integers, index: int, rate: float) -> Grown:
        tree = SquaredError.grow(self, grower, features, index, 0.0)
        reach = self.clip if self.clip > AbsoluteError.clip else 0.0
        refit_leaves(grower, tree, self.target, self.weights, self.quantile, reach, rate)
        return tree

    def row_losses(self, rows: Rows) -> Floats:
        return 2 * super().row_losses(rows)


class Huber(AbsoluteError):
    """Squared for all but the largest tenth of each round's residuals."""

    def begin_round(self, weights: np.ndarray) -> None:
        super().begin_round(weights)
        sizes = np.abs(self.target - self.scores[0])
        self.clip = max(weighted_quantile(sizes, weights, HUBER_QUANTILE), AbsoluteError.clip)


class Deviance:
    """Poisson's, the gamma distribution's or Tweedie's. A score is the logarithm of a row's mean, exposure included."""

    link = "exp"
    metric_name = "deviance"
    unit = 1.0

    def __init__(self, data: TrainingSet, loss: Loss) -> None:
        self.power, self.values, self.outputs = loss.parameter, data.target, [0]
        # Gradients are float32, so they are taken of the target as a multiple of its mean.
        self.mean = float(np.average(data.target, weights=data.weights))
        if not self.mean:
            raise InvalidInput(
                f'The target is 0 in every row that a fit learns from, so the loss "{loss.name}" has no rate to find. '
                'Add rows that are above 0; if there are a few, set `evaluation` to "none".',
                "invalid_target",
            )
        self.target = (data.target / self.mean).astype(np.float32)
        self.base = np.log(metric_of(loss).baseline(data.target, data.weights, 0, data.exposure))
        offsets = np.zeros(len(data)) if data.exposure is None else np.log(data.exposure)
        self.scores = (self.base - np.log(self.mean) + offsets)[None]

    def begin_round(self, weights: np.ndarray) -> None:
        self.weights = weights

    def grow(self, grower: TreeGrower, features: Integers, index: int, rate: float) -> Grown:
        tweedie_gradients(self.target, self.scores[0], self.power, self.weights, grower.gradients, grower.hessians)
        return grower.grow(features, index, MAX_LOG_STEP, rate)

    def totals(self, rows: Rows) -> Floats:
        return np.log(self.mean) + self.scores[0, rows, None]

    def row_losses(self, rows: Rows) -> Floats:
        return row_deviances(self.power, self.values[rows], np.exp(self.totals(rows)[:, 0]))


PLAIN_OBJECTIVES: dict[str, Callable[[TrainingSet], Objective]] = {
    "log_loss": LogLoss,
    "squared_error": SquaredError,
    "absolute_error": AbsoluteError,
    "huber": Huber,
}


def objective_for(data: TrainingSet, params: GradientBoostingParams) -> Objective:
    if loss := params.measured_loss:
        return Deviance(data, loss) if loss.has_log_link else Quantile(data, loss.parameter)
    return PLAIN_OBJECTIVES[str(params.loss)](data)
