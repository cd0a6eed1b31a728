"""Conformal prediction intervals: as wide as past errors were, and wider where the members disagree."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from tallywood.arrays import Floats, row_blocks
from tallywood.ensemble.ensemble import Ensemble
from tallywood.errors import InvalidInput

MOST_ERRORS_KEPT = 1_999


def disagreement(ensemble: Ensemble, matrix: Floats) -> Floats:
    """Per row, the weighted spread of the members' values. Under the `exp` link, the root of the prediction."""
    if ensemble.link == "exp":
        # As for a Poisson count. Divided by the prediction itself, every outcome of 0 would make the same error.
        return np.sqrt(ensemble.predict(matrix)[:, 0])
    spread = np.empty(len(matrix))
    for rows in row_blocks(len(matrix), len(ensemble.members)):
        weighting = ensemble.weigh(matrix[rows])
        values, weights = weighting.members.predictions(matrix[rows])[:, :, 0], np.abs(weighting.weights)
        mean = (weights * values).sum(axis=1, keepdims=True) / weights.sum(axis=1, keepdims=True)
        spread[rows] = np.sqrt((weights * (values - mean) ** 2).sum(axis=1))
    return spread


@dataclass(frozen=True, eq=False)
class Intervals:
    errors: Floats
    """Out-of-sample errors in rising order, each divided by its row's disagreement plus `floor`."""
    floor: float
    """Keeps the interval open where the members happen to agree."""
    is_non_negative: bool = False
    """Whether the target has never been below 0, so that no interval is."""

    @classmethod
    def calibrate(cls, residuals: Floats, spread: Floats, is_non_negative: bool = False) -> Self:
        floor = float(spread.mean()) / 4 or 1.0
        errors = np.sort(np.abs(residuals) / (spread + floor))
        if len(errors) > MOST_ERRORS_KEPT:
            levels = np.arange(1, MOST_ERRORS_KEPT + 1) / (MOST_ERRORS_KEPT + 1)
            errors = errors[np.ceil(levels * (len(errors) + 1)).astype(int) - 1]
        return cls(errors, floor, is_non_negative)

    def bounds(self, level: float, predicted: Floats, spread: Floats) -> Floats:
        """Rows × (low, high)."""
        bounds = predicted + np.outer(self.half_widths(level, spread), [-1, 1])
        return np.maximum(bounds, 0) if self.is_non_negative else bounds

    def half_widths(self, level: float, spread: Floats) -> Floats:
        # A new error is as likely to take any of the n + 1 ranks among n past ones.
        known = len(self.errors)
        rank = max(1, math.ceil(round(level * (known + 1), 9)))
        if rank > known:
            highest = math.floor(known / (known + 1) * 10_000) / 10_000
            raise InvalidInput(
                f"This model keeps {known} out-of-sample errors, too few for an interval of {level}. "
                f"Ask for {highest} or less.",
                "interval_unavailable",
            )
        return self.errors[rank - 1] * (spread + self.floor)

    def check(self) -> None:
        if not (self.floor > 0 and np.isfinite(self.errors).all() and (np.diff(self.errors, prepend=0) >= 0).all()):
            raise ValueError("the errors behind the intervals are not finite and rising")
