"""The metrics by which a model may be judged."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from tallywood.arrays import Floats
from tallywood.errors import InvalidInput
from tallywood.metrics import scores
from tallywood.metrics.scores import Estimate, Outcomes

MetricName = Literal["log_loss", "auc", "average_precision", "accuracy", "balanced_accuracy", "f1", "rmse", "mae"]


def mean_outcome(target: Floats, weights: Floats, n_classes: int) -> Floats:
    """The shares of the classes, or the mean."""
    if not n_classes:
        return np.array([np.average(target, weights=weights)])
    return np.bincount(target.astype(np.int64) + 1, weights, n_classes + 1)[1:] / weights.sum()


def median_outcome(target: Floats, weights: Floats, n_classes: int) -> Floats:
    return np.quantile(target, [0.5], weights=weights, method="inverted_cdf")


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

    def score(self, outcomes: Outcomes) -> float:
        """NaN where the rows leave it undefined, as rows of one class do the AUC."""
        return self.estimate(outcomes).value

    def loss(self, outcomes: Outcomes) -> float:
        """The score, with the sign that makes lower better."""
        return self.sign * self.score(outcomes)

    @property
    def sign(self) -> int:
        return 1 if self.is_loss else -1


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
        Metric("mae", "MAE", "regression", True, scores.mae, median_outcome),
    )
}
"""The first of a task is its default."""


def metrics_for(n_classes: int) -> dict[str, Metric]:
    task = "classification" if n_classes else "regression"
    return {name: metric for name, metric in METRICS.items() if metric.task == task}


def choose_metric(name: str | None, n_classes: int) -> Metric:
    """The metric of that name, or the task's default. Raises InvalidInput for one that does not fit the task."""
    fitting = metrics_for(n_classes)
    default = next(iter(fitting.values()))
    if name is not None and name not in fitting:
        raise InvalidInput(
            f'The metric "{name}" does not fit {default.task}. Use one of: {", ".join(fitting)}; or set `task`.',
            "invalid_metric",
        )
    return fitting[name] if name else default
