"""How far a score, or the gap between two on the same rows, could be chance.

A standard error is the root of the summed squares of each unit's influence: the infinitesimal jackknife.
"""

import math
from typing import NamedTuple

import numpy as np

from tallywood.arrays import Floats
from tallywood.metrics.catalog import METRICS, Metric
from tallywood.metrics.scores import Estimate, Outcomes

SIGNIFICANCE = 0.05
"""Two-sided, in tests and in intervals."""


class _Error(NamedTuple):
    standard: float
    n_units: int


def is_worse(metric: Metric, first: Outcomes, second: Outcomes) -> bool:
    """Whether the first predictions are worse by more than chance. Both are of the same rows, in the same order."""
    gap = _gap(metric, first, second)
    return metric.sign * gap.value > 0 and p_value_of(gap, first) < SIGNIFICANCE


def beats_baseline(metric: Metric, outcomes: Outcomes, constant: Floats | None = None) -> bool:
    """Whether the predictions are better than a constant by more than chance. Default: the best for these rows."""
    if constant is None:
        constant = metric.baseline(outcomes.target, outcomes.weights, outcomes.n_classes, outcomes.exposure)
    return all(is_worse(judge, outcomes.answering(constant), outcomes) for judge in proofs_of_skill(metric))


def proofs_of_skill(metric: Metric) -> list[Metric]:
    """The metrics by which a model must beat a constant. Blind guesses beat its F1, but not its balanced accuracy."""
    return [metric, METRICS["balanced_accuracy"]] if metric.name == "f1" else [metric]


def p_value(metric: Metric, first: Outcomes, second: Outcomes) -> float:
    """Of a paired test that two sets of predictions for the same rows score alike."""
    return p_value_of(_gap(metric, first, second), first)


def unpaired_p_value(metric: Metric, first: Outcomes, second: Outcomes) -> float:
    """Of a test that two sets of predictions, each for rows of its own, score alike.

    Losses are skewed, so a small side that has met no bad row yet looks both better and surer than it is. The error
    is therefore Welch's or the pooled one, whichever is larger.
    """
    from scipy.special import binom, stdtr

    one, other = metric.estimate(first), metric.estimate(second)
    (error, n), (other_error, m) = _error(one, first), _error(other, second)
    gap = abs(one.value - other.value)
    if min(n, m) < 2 or not gap > 0 or math.isclose(one.value, other.value):
        return 1.0
    pooled_variance = (error**2 * n * (n - 1) + other_error**2 * m * (m - 1)) / (n + m - 2)
    standard = max(math.hypot(error, other_error), math.sqrt(pooled_variance * (1 / n + 1 / m)))
    if standard < 1e-9 * gap:
        return float(2 / binom(n + m, n))  # The chance of so clean a split, as neither side shows any variance.
    return float(2 * stdtr(min(n, m) - 1, -gap / standard))


def p_value_of(estimate: Estimate, outcomes: Outcomes) -> float:
    """Of Student's test that the estimate's true value is 0."""
    from scipy.special import stdtr

    error = _error(estimate, outcomes)
    if error.n_units < 2 or not abs(estimate.value) > 0:
        return 1.0
    if error.standard < 1e-9 * abs(estimate.value):
        return 0.5 ** (error.n_units - 1)  # The sign test, as units that are all alike show no variance.
    return float(2 * stdtr(error.n_units - 1, -abs(estimate.value) / error.standard))


def confidence_interval(metric: Metric, outcomes: Outcomes) -> tuple[float, float] | None:
    """Where this model's score on endless such rows lies, 19 times in 20. None if the rows cannot say."""
    from scipy.special import stdtrit

    estimate = metric.estimate(outcomes)
    value, error = estimate.value, _error(estimate, outcomes)
    if error.n_units < 2 or math.isnan(value):
        return None
    t = float(stdtrit(error.n_units - 1, 1 - SIGNIFICANCE / 2))
    if metric.is_loss:
        # Losses are skewed, so the interval is even on a logarithmic scale.
        factor = math.exp(t * error.standard / value) if value else 1.0
        return value / factor, value * factor
    # Wilson's interval, for as many rows as would give a share this error. It stays open at a perfect score.
    variance = value * (1 - value)
    rows = variance / error.standard**2 if min(variance, error.standard) > 1e-12 else error.n_units
    pull = t**2 / rows
    middle, reach = value + pull / 2, math.sqrt(pull * max(variance, 0) + pull**2 / 4)
    return max((middle - reach) / (1 + pull), 0.0), min((middle + reach) / (1 + pull), 1.0)


def _gap(metric: Metric, first: Outcomes, second: Outcomes) -> Estimate:
    one, other = metric.estimate(first), metric.estimate(second)
    gap = 0.0 if math.isclose(one.value, other.value) else one.value - other.value
    return Estimate(gap, one.influence - other.influence)


def _error(estimate: Estimate, outcomes: Outcomes) -> _Error:
    influence = estimate.influence
    if outcomes.units is not None:
        influence = np.bincount(np.unique(outcomes.units, return_inverse=True)[1], influence).astype(np.float64)
    count = len(influence)
    return _Error(math.sqrt((influence**2).sum() * count / max(count - 1, 1)), count)
