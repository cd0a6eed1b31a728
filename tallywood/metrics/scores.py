"""The metrics' formulas. Each gives its value and every row's influence on it, from which its error follows."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from tallywood.arrays import Flags, Floats, Integers

SMALLEST_PROBABILITY = 1e-15


@dataclass(frozen=True, eq=False)
class Outcomes:
    """What was predicted for some rows, beside what is true."""

    target: Floats
    """Values, or class numbers with -1 for a class that the model does not know."""
    predicted: Floats
    """Rows × classes, or one column of values."""
    weights: Floats
    units: Integers | None = None
    """Rows that share a number here, such as copies or a group, are one piece of evidence. Default: each row is."""
    exposure: Floats | None = None
    """What each row's rate is multiplied by, for a model that predicts rates."""
    answers: Integers | None = None
    """The classes that a decision chose. Default: the likeliest."""
    positive: int | None = None
    """Of two classes, the one that counts as the rarer, where these rows alone would mislead."""

    @property
    def n_classes(self) -> int:
        """0 for regression."""
        return 0 if self.predicted.shape[1] == 1 else self.predicted.shape[1]

    @cached_property
    def classes(self) -> Integers:
        return self.target.astype(np.int64)

    @cached_property
    def labels(self) -> Integers:
        """The classes that were answered."""
        return self.predicted.argmax(axis=1) if self.answers is None else self.answers

    @cached_property
    def shares(self) -> Floats:
        """The weights, summing to 1."""
        return self.weights / self.weights.sum()

    @property
    def rarer_class(self) -> int:
        return rarer_class(self.classes, self.weights) if self.positive is None else self.positive

    def answering(self, predicted: Floats, answers: Integers | None = None) -> Self:
        """The same rows with other predictions, or with one for all, which is a rate if they have exposures."""
        if self.exposure is not None and np.ndim(predicted) == 1:
            predicted = np.outer(self.exposure, predicted)
        return replace(self, predicted=np.broadcast_to(predicted, self.predicted.shape), answers=answers)

    def take(self, rows: Integers) -> Self:
        per_row = {each.name: getattr(self, each.name) for each in fields(self)}
        taken: dict[str, Any] = {name: held[rows] for name, held in per_row.items() if isinstance(held, np.ndarray)}
        return replace(self, **taken)


def rarer_class(classes: Integers, weights: Floats) -> int:
    """Of two. On a tie, the second."""
    return int(weights[classes == 1].sum() <= weights[classes == 0].sum())


class Estimate(NamedTuple):
    value: float
    """NaN where the rows leave it undefined."""
    influence: Floats
    """Per row, the derivative of the value by the logarithm of the row's weight."""


def mean_of(per_row: np.ndarray, outcomes: Outcomes) -> Estimate:
    value = float(np.average(per_row, weights=outcomes.weights))
    return Estimate(value, outcomes.shares * (per_row - value))


def rmse(outcomes: Outcomes) -> Estimate:
    square = mean_of((outcomes.predicted[:, 0] - outcomes.target) ** 2, outcomes)
    root = square.value**0.5
    return Estimate(root, square.influence / (2 * root or 1))


def mae(outcomes: Outcomes) -> Estimate:
    return mean_of(np.abs(outcomes.predicted[:, 0] - outcomes.target), outcomes)


def deviance(power: float, outcomes: Outcomes) -> Estimate:
    """Tweedie's. A prediction of 0 or less, which only another loss gives, counts as next to nothing."""
    predicted, target = outcomes.predicted[:, 0], outcomes.target
    least = SMALLEST_PROBABILITY * (np.abs(target).max() or 1)
    return mean_of(row_deviances(power, target, np.where(predicted > 0, predicted, least)), outcomes)


def row_deviances(power: float, target: Floats, mean: Floats) -> Floats:
    """For a power from 1 (Poisson) to 2 (gamma). NaN for a target that the distribution cannot have."""
    ratio = np.where(target > 0 if power == 2 else target >= 0, target, np.nan) / mean
    if power == 1:
        half = mean * (ratio * np.log(np.where(ratio > 0, ratio, 1)) - ratio + 1)
    elif power == 2:
        half = ratio - np.log(ratio) - 1
    else:
        rest = 2 - power
        half = mean**rest * (ratio**rest / ((1 - power) * rest) - ratio / (1 - power) + 1 / rest)
    return 2 * np.maximum(half, 0)


def pinball(quantile: float, outcomes: Outcomes) -> Estimate:
    return mean_of(row_pinballs(quantile, outcomes.target - outcomes.predicted[:, 0]), outcomes)


def row_pinballs(quantile: float, residuals: Floats) -> Floats:
    return residuals * (quantile - (residuals < 0))


def log_loss(outcomes: Outcomes) -> Estimate:
    truth = outcomes.classes
    given = np.where(truth >= 0, outcomes.predicted[np.arange(len(truth)), truth], 0)
    return mean_of(-np.log(np.maximum(given, SMALLEST_PROBABILITY)), outcomes)


def accuracy(outcomes: Outcomes) -> Estimate:
    return mean_of(outcomes.labels == outcomes.target, outcomes)


def balanced_accuracy(outcomes: Outcomes) -> Estimate:
    """The mean recall of the classes that occur."""
    truth, shares = outcomes.classes + 1, outcomes.shares
    right = outcomes.labels == outcomes.target
    actual = np.bincount(truth, shares)
    recall = _ratio(np.bincount(truth, shares * right), actual)
    n_present = np.count_nonzero(actual)
    return Estimate(
        float(recall.sum() / n_present), _ratio(shares * (right - recall[truth]), actual[truth]) / n_present
    )


def f1(outcomes: Outcomes) -> Estimate:
    """The mean of 2 × right / (actual + answered) over the classes that occur or are answered."""
    truth, guess, shares = outcomes.classes + 1, outcomes.labels + 1, outcomes.shares
    size = outcomes.n_classes + 1
    involved = np.bincount(truth, shares, size) + np.bincount(guess, shares, size)
    scores = _ratio(2 * np.bincount(truth, shares * (truth == guess), size), involved)
    slopes = _ratio(2 * (truth == guess) - scores[truth], involved[truth]) - _ratio(scores, involved)[guess]
    n_involved = np.count_nonzero(involved)
    return Estimate(float(scores.sum() / n_involved), shares * slopes / n_involved)


def auc(outcomes: Outcomes) -> Estimate:
    return _one_against_rest(_roc_area, outcomes)


def average_precision(outcomes: Outcomes) -> Estimate:
    return _one_against_rest(_precision_area, outcomes)


def _one_against_rest(area: Callable[[Flags, Integers, Floats], Estimate], outcomes: Outcomes) -> Estimate:
    """That of the rarer of two classes; else the mean over those that occur."""
    present = np.flatnonzero(np.bincount(outcomes.classes + 1)) - 1
    value, influence = 0.0, np.zeros(len(outcomes.target))
    if len(present) < 2:
        return Estimate(np.nan, influence)
    is_binary = outcomes.n_classes == 2 and present[0] == 0
    labels = [outcomes.rarer_class] if is_binary else present[present >= 0].tolist()
    for label in labels:
        ranks = np.unique(-outcomes.predicted[:, label], return_inverse=True)[1]
        part = area(outcomes.classes == label, ranks, outcomes.shares)
        value, influence = value + part.value, influence + part.influence
    return Estimate(value / len(labels), influence / len(labels))


def _roc_area(positive: Flags, ranks: Integers, shares: Floats) -> Estimate:
    """The chance that a positive row ranks before a negative one, a tie counting half. The influence is DeLong's."""
    positives, negatives = np.bincount(ranks, shares * positive), np.bincount(ranks, shares * ~positive)
    negatives_after = 1 - (negatives.cumsum() - negatives / 2) / negatives.sum()
    positives_before = (positives.cumsum() - positives / 2) / positives.sum()
    value = float(np.average(negatives_after, weights=positives))
    if_positive, if_negative = (negatives_after - value) / positives.sum(), (positives_before - value) / negatives.sum()
    return Estimate(value, shares * np.where(positive, if_positive[ranks], if_negative[ranks]))


def _precision_area(positive: Flags, ranks: Integers, shares: Floats) -> Estimate:
    """The precision down to each positive row's rank, averaged."""
    positives, reached = np.bincount(ranks, shares * positive), np.bincount(ranks, shares).cumsum()
    precision = _ratio(positives.cumsum(), reached)
    value = float(np.average(precision, weights=positives))
    # A row also moves the precision at every rank from its own on.
    pull = _ratio(positives, reached)
    raised, lowered = (np.cumsum(each[::-1])[::-1] for each in (pull, pull * precision))
    slopes = positive * (precision - value + raised)[ranks] - lowered[ranks]
    return Estimate(value, shares * slopes / positives.sum())


def _ratio(part: np.ndarray, whole: np.ndarray) -> Floats:
    return part / np.where(whole > 0, whole, 1)
