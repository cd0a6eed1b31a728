"""What a threshold on one class's probability would catch and cost, and the lift of the likeliest rows."""

from typing import Any

import numpy as np

from tallywood.arrays import Floats, Integers
from tallywood.ensemble.decision import TIE, Costs, LeastCost, Threshold, cost_matrix
from tallywood.ensemble.model import Model
from tallywood.metrics import Outcomes

STEPS = 100
LIFT_SHARES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0)


def row_costs(costs: Floats, actual: Integers, answered: Integers | int) -> Floats:
    """A class that the model does not know has the default costs."""
    last = len(costs) - 1
    is_priced = (actual >= 0) & (np.maximum(actual, answered) <= last)
    return np.where(is_priced, costs[np.minimum(actual, last), np.minimum(answered, last)], actual != answered)


def threshold_tables(model: Model, outcomes: Outcomes, costs: Costs | None = None) -> dict[str, Any]:
    """The report's `threshold_curve` and `lift`. `costs` price the curve of a model that has none of its own."""
    if not model.labels or (label := _class_of_interest(model, outcomes)) is None:
        return {}
    if model.decision and model.decision.costs is not None:
        costs = model.decision.costs
    matrix = cost_matrix(costs or {}, model.labels.number, outcomes.n_classes)
    ranking, current = _Ranking(outcomes, label), _current_threshold(model, label)
    others = Threshold(label, np.inf, outcomes.n_classes).choose(outcomes.predicted)
    if_answered, if_not = (row_costs(matrix, outcomes.classes, answered) for answered in (label, others))

    thresholds = _grid(ranking.probabilities, current)
    counts = np.searchsorted(-ranking.probabilities, TIE - thresholds, side="right")
    # Summed from each end, as a difference of large costs would lose the small ones.
    expected = ranking.sums(if_answered)[counts] + ranking.sums_of_rest(if_not)[counts]
    points = [
        {
            "threshold": threshold,
            **ranking.figures(ranking.reached[count], ranking.caught[count]),
            "expected_cost": cost,
        }
        for threshold, count, cost in zip(thresholds.tolist(), counts, expected.tolist(), strict=True)
    ]
    about = {"class": model.target.classes[label]}
    return {
        "threshold_curve": about | {"threshold": current, "costs": costs, "points": points},
        "lift": about | {"points": ranking.lift()},
    }


class _Ranking:
    """The rows from the likeliest to be of one class down, with running shares of their weight."""

    def __init__(self, outcomes: Outcomes, label: int) -> None:
        self._order = np.argsort(-outcomes.predicted[:, label], kind="stable")
        self._shares = outcomes.shares
        self.probabilities = outcomes.predicted[self._order, label]
        self.reached, self.caught = self.sums(np.ones(len(self._order))), self.sums(outcomes.classes == label)

    def sums(self, per_row: np.ndarray) -> Floats:
        """Over none of the rows, the first, the first two, and so on."""
        return np.append(0, (self._shares * per_row)[self._order].cumsum())

    def sums_of_rest(self, per_row: np.ndarray) -> Floats:
        return np.append((self._shares * per_row)[self._order[::-1]].cumsum()[::-1], 0)

    def figures(self, reached: float, caught: float) -> dict[str, float | None]:
        precision = float(caught / reached) if reached else None
        return {
            "share": float(reached / self.reached[-1]),
            "precision": precision,
            "recall": float(caught / self.caught[-1]),
            "lift": None if precision is None else float(precision / self.caught[-1]),
        }

    def lift(self) -> list[dict[str, float | None]]:
        """Rows of equal probability have no order, so a share that ends among them takes its part of each."""
        ends = np.flatnonzero(np.diff(self.probabilities, prepend=np.inf, append=-np.inf))
        caught = np.interp(LIFT_SHARES, self.reached[ends], self.caught[ends])
        return [self.figures(share, part) | {"share": share} for share, part in zip(LIFT_SHARES, caught, strict=True)]


def _class_of_interest(model: Model, outcomes: Outcomes) -> int | None:
    """The threshold's, or else the rarest. None if the rows have none of it."""
    sizes = np.bincount(outcomes.classes + 1, outcomes.weights, outcomes.n_classes + 1)[1:]
    if isinstance(model.decision_rule, Threshold):
        label = model.decision_rule.label
    elif outcomes.n_classes == 2:
        label = outcomes.rarer_class
    else:
        label = int(np.where(sizes > 0, sizes, np.inf).argmin())
    return label if sizes[label] else None


def _current_threshold(model: Model, label: int) -> float | None:
    """Where the model's own decision lies on the curve, if it does: of two classes, costs come to a threshold."""
    rule = model.decision_rule
    if isinstance(rule, Threshold):
        return rule.probability
    if len(model.target.classes) > 2:
        return None
    costs, other = rule.costs if isinstance(rule, LeastCost) else 1 - np.eye(2), 1 - label
    false_alarm, miss = costs[other, label] - costs[other, other], costs[label, other] - costs[label, label]
    return float(false_alarm / (false_alarm + miss)) if false_alarm > 0 and miss > 0 else None


def _grid(probabilities: Floats, current: float | None) -> Floats:
    """Even steps, and round numbers among the probabilities, which for a rare class are all in the first few steps."""
    steps = np.arange(STEPS + 1) / STEPS
    among = [float(f"{each:.2g}") for each in np.quantile(probabilities, steps) if each > 1e-6]
    return np.unique([*steps, *among, *([] if current is None else [current])])
