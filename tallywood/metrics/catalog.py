"""The metrics by which a model may be judged."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, Self

import numpy as np

from tallywood.arrays import Floats
from tallywood.errors import InvalidInput
from tallywood.metrics import scores
from tallywood.metrics.losses import Loss
from tallywood.metrics.scores import Estimate, Outcomes

MetricName = Literal[
    "log_loss", "auc", "average_precision", "accuracy", "balanced_accuracy", "f1", "rmse", "mae", "deviance", "pinball"
]
NEEDED_LOSSES = {"deviance": '"poisson", "gamma" or "tweedie"', "pinball": '"quantile"'}


def mean_outcome(target: Floats, weights: Floats, n_classes: int) -> Floats:
    """The shares of the classes, or the mean."""
    if not n_classes:
        return np.array([np.average(target, weights=weights)])
    return np.bincount(target.astype(np.int64) + 1, weights, n_classes + 1)[1:] / weights.sum()


def quantile_outcome(quantile: float, target: Floats, weights: Floats, n_classes: int) -> Floats:
    return np.quantile(target, [quantile], weights=weights, method="inverted_cdf")


@dataclass(frozen=True)
class Metric:
    name: str
    title: str
    """As written inside a sentence."""
    task: Literal["classification", "regression"]
    is_loss: bool
    """Whether lower is better. The others lie between 0 and 1."""
    estimate: Callable[[Outcomes], Estimate]
    best_constant: Callable[[Floats, Floats, int], Floats] = mean_outcome
    """From a target, its weights and the number of classes: the baseline's one answer."""
    exposure_power: float = 1.0
    """In the baseline, a row's rate weighs as this power of its exposure."""

    def baseline(self, target: Floats, weights: Floats, n_classes: int, exposure: Floats | None = None) -> Floats:
        """The one answer for all rows, or with exposures the one rate."""
        if exposure is not None:
            target, weights = target / exposure, weights * exposure**self.exposure_power
        return self.best_constant(target, weights, n_classes)

    def score(self, outcomes: Outcomes) -> float:
        """NaN where the rows leave it undefined, as rows of one class do the AUC."""
        return self.estimate(outcomes).value

    def loss(self, outcomes: Outcomes) -> float:
        """The score, with the sign that makes lower better."""
        return self.sign * self.score(outcomes)

    @property
    def sign(self) -> int:
        return 1 if self.is_loss else -1

    def weighing(self, class_weights: Sequence[float]) -> Self:
        """With each row counting for its own weight times that of its class."""
        factors = tuple(class_weights)
        estimate = partial(_weighted_estimate, self.estimate, factors)
        return replace(self, estimate=estimate, best_constant=partial(_weighted_constant, self.best_constant, factors))

    def about(self, positive: int) -> Self:
        """For rows whose weights no longer show which of two classes is the rarer."""
        return replace(self, estimate=partial(_estimate_about, self.estimate, positive))


def _per_row(factors: Sequence[float], target: Floats) -> Floats:
    """1 for a class that the model does not know."""
    return np.array([*factors, 1.0])[np.minimum(target.astype(np.int64), len(factors))]


def _weighted_estimate(
    estimate: Callable[[Outcomes], Estimate], factors: Sequence[float], outcomes: Outcomes
) -> Estimate:
    weights = outcomes.weights * _per_row(factors, outcomes.target)
    return estimate(replace(outcomes, weights=weights, positive=outcomes.rarer_class))


def _weighted_constant(
    constant: Callable[[Floats, Floats, int], Floats],
    factors: Sequence[float],
    target: Floats,
    weights: Floats,
    n_classes: int,
) -> Floats:
    return constant(target, weights * _per_row(factors, target), n_classes)


def _estimate_about(estimate: Callable[[Outcomes], Estimate], positive: int, outcomes: Outcomes) -> Estimate:
    return estimate(replace(outcomes, positive=positive))


METRICS = {
    metric.name: metric
    for metric in (
        Metric("log_loss", "log loss", "classification", True, scores.log_loss),
        Metric("auc", "AUC", "classification", False, scores.auc),
        Metric("average_precision", "average precision", "classification", False, scores.average_precision),
        Metric("accuracy", "accuracy", "classification", False, scores.accuracy),
        Metric("balanced_accuracy", "balanced accuracy", "classification", False, scores.balanced_accuracy),
        Metric("f1", "F1", "classification", False, scores.f1),
        Metric("rmse", "RMSE", "regression", True, scores.rmse),
        Metric("mae", "MAE", "regression", True, scores.mae, partial(quantile_outcome, 0.5)),
    )
}
"""The first of a task is its default."""


def metric_of(loss: Loss) -> Metric:
    parameter = loss.parameter
    if loss.has_log_link:
        deviance = partial(scores.deviance, parameter)
        return Metric("deviance", "deviance", "regression", True, deviance, exposure_power=2 - parameter)
    pinball, constant = partial(scores.pinball, parameter), partial(quantile_outcome, parameter)
    return Metric("pinball", "pinball loss", "regression", True, pinball, constant)


def metrics_for(n_classes: int, loss: Loss | None = None) -> dict[str, Metric]:
    """The default first."""
    own = [metric_of(loss)] if loss else []
    task = "classification" if n_classes else "regression"
    return {metric.name: metric for metric in (*own, *METRICS.values()) if metric.task == task}


def choose_metric(name: str | None, n_classes: int, loss: Loss | None = None) -> Metric:
    """The metric of that name, or the default. Raises InvalidInput for one that does not fit the task and the loss."""
    fitting = metrics_for(n_classes, loss)
    default = next(iter(fitting.values()))
    if name in NEEDED_LOSSES and name not in fitting and not n_classes:
        raise InvalidInput(
            f'The metric "{name}" needs gradient_boosting with the loss {NEEDED_LOSSES[name]}. '
            f"Set `params.loss`, or use one of: {', '.join(fitting)}.",
            "invalid_metric",
        )
    if name is not None and name not in fitting:
        raise InvalidInput(
            f'The metric "{name}" does not fit {default.task}. Use one of: {", ".join(fitting)}; or set `task`.',
            "invalid_metric",
        )
    return fitting[name] if name else default
