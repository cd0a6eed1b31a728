"""Scores of predictions against the truth. Rows count by their weight."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tallywood.arrays import Flags, Floats, Integers

CALIBRATION_BINS = 10
SMALLEST_PROBABILITY = 1e-15


@dataclass(frozen=True, eq=False)
class Outcomes:
    """What was predicted for some rows, beside what is true."""

    target: Floats
    """Values, or class numbers with -1 for a class that the model does not know."""
    predicted: Floats
    """Rows × classes, or one column of values."""
    weights: Floats

    @property
    def n_classes(self) -> int:
        """0 for regression."""
        return 0 if self.predicted.shape[1] == 1 else self.predicted.shape[1]

    @property
    def classes(self) -> Integers:
        return self.target.astype(np.int64)

    def mean(self, per_row: np.ndarray) -> float:
        return float(np.average(per_row, weights=self.weights))


def main_metric(n_classes: int) -> str:
    return "accuracy" if n_classes else "rmse"


def main_score(outcomes: Outcomes) -> float:
    """The value of the `main_metric`."""
    if outcomes.n_classes:
        return outcomes.mean(outcomes.predicted.argmax(axis=1) == outcomes.target)
    return outcomes.mean((outcomes.predicted[:, 0] - outcomes.target) ** 2) ** 0.5


def measure(outcomes: Outcomes) -> dict[str, float | None]:
    """Every metric of the task; None for one that these rows leave undefined."""
    return _classification_metrics(outcomes) if outcomes.n_classes else _regression_metrics(outcomes)


def measure_with_baseline(outcomes: Outcomes, constant: Floats) -> dict[str, float | None]:
    """Every metric, and as `baseline_…` what predicting `constant` for all rows would score."""
    trivial = Outcomes(outcomes.target, np.broadcast_to(constant, outcomes.predicted.shape), outcomes.weights)
    return measure(outcomes) | {f"baseline_{name}": score for name, score in measure(trivial).items()}


def best_constant(target: Floats, weights: Floats, n_classes: int) -> Floats:
    """The shares of the classes, or the mean."""
    if not n_classes:
        return np.array([np.average(target, weights=weights)])
    return np.bincount(target.astype(np.int64) + 1, weights, n_classes + 1)[1:] / weights.sum()


def confusion_matrix(outcomes: Outcomes) -> list[list[int]]:
    """Counts of rows: a list for each actual class, with a count for each predicted one."""
    n_classes, known = outcomes.n_classes, outcomes.classes >= 0
    cells = outcomes.classes * n_classes + outcomes.predicted.argmax(axis=1)
    return np.bincount(cells[known], minlength=n_classes**2).reshape(n_classes, n_classes).tolist()


def calibration(outcomes: Outcomes) -> dict[str, Any]:
    """How often the predicted class is right, by the probability that it was given."""
    confidence = outcomes.predicted.max(axis=1)
    right = outcomes.predicted.argmax(axis=1) == outcomes.target
    bins = np.minimum(confidence * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(np.int64)
    weight, claimed, earned = (np.bincount(bins, outcomes.weights * part) for part in (1, confidence, right))
    return {
        "error": float(np.abs(claimed - earned).sum() / weight.sum()),
        "bins": [
            {"rows": rows, "probability": float(claimed[at] / weight[at]), "accuracy": float(earned[at] / weight[at])}
            for at, rows in enumerate(np.bincount(bins).tolist())
            if rows
        ],
    }


def _classification_metrics(outcomes: Outcomes) -> dict[str, float | None]:
    truth, guess, weights = outcomes.classes, outcomes.predicted.argmax(axis=1), outcomes.weights
    actual, called, right = (
        np.bincount(classes + 1, counted, outcomes.n_classes + 1)
        for classes, counted in ((truth, weights), (guess, weights), (truth, weights * (truth == guess)))
    )
    present, involved = actual > 0, actual + called > 0
    given = np.where(truth >= 0, outcomes.predicted[np.arange(len(truth)), truth], 0)
    return {
        "accuracy": main_score(outcomes),
        "balanced_accuracy": float(np.mean(right[present] / actual[present])),
        "f1": float(np.mean(2 * right[involved] / (actual + called)[involved])),
        "log_loss": outcomes.mean(-np.log(np.maximum(given, SMALLEST_PROBABILITY))),
        "auc": _auc(outcomes),
    }


def _auc(outcomes: Outcomes) -> float | None:
    """Each class against the rest, averaged."""
    present = np.unique(outcomes.classes)
    if len(present) < 2:
        return None
    areas = [
        _area(outcomes.target == label, outcomes.predicted[:, label], outcomes.weights)
        for label in present[present >= 0]
    ]
    return float(np.mean(areas))


def _area(positive: Flags, scores: Floats, weights: Floats) -> float:
    """The chance that a positive row outscores a negative one, a tie counting half."""
    ranks = np.unique(scores, return_inverse=True)[1]
    positives, negatives = np.bincount(ranks, weights * positive), np.bincount(ranks, weights * ~positive)
    outscored = (negatives.cumsum() - negatives / 2) / negatives.sum()
    return float(np.average(outscored, weights=positives))


def _regression_metrics(outcomes: Outcomes) -> dict[str, float | None]:
    rmse = main_score(outcomes)
    variance = outcomes.mean((outcomes.target - outcomes.mean(outcomes.target)) ** 2)
    return {
        "rmse": rmse,
        "mae": outcomes.mean(np.abs(outcomes.predicted[:, 0] - outcomes.target)),
        "r2": 1 - rmse**2 / variance if np.ptp(outcomes.target) and variance else None,
    }
