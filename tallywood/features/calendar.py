"""Calendar parts that would only stand in for time.

Where the target follows a trend, a split on the month also parts early rows from late ones. Next January would then
be answered as the last January was, though the target has moved on all year.
"""

from dataclasses import replace

import numpy as np

from tallywood.arrays import Floats
from tallywood.tables.encoding.schema import Schema
from tallywood.tables.preparing.examples import Examples
from tallywood.tables.values.dates import PARTS

ROWS_SAMPLED, FEWEST_ROWS = 20_000, 20
TREND_DEGREE = 3
STRONG_TREND = 0.5
"""The share of the target's variance that it explains."""
SIGNIFICANCE = 0.01


def without_false_seasons(schema: Schema, examples: Examples) -> Examples:
    """With those parts of a date left blank that explain nothing beyond a strong trend."""
    instants = [index for index, feature in enumerate(schema.features) if feature.part == "instant"]
    if not instants or examples.n_classes > 2:
        return examples
    rows = np.random.default_rng(0).permutation(len(examples))[:ROWS_SAMPLED]
    idle = []
    for instant in instants:
        dated = rows[np.isfinite(examples.matrix[rows, instant])]
        residuals = _beyond_trend(examples.matrix[dated, instant], examples.target[dated])
        if residuals is not None:
            parts = range(instant + 1, instant + len(PARTS))
            idle += [part for part in parts if not _explains(examples.matrix[dated, part], residuals)]
    if not idle:
        return examples
    matrix = examples.matrix.copy()
    matrix[:, idle] = np.nan
    return replace(examples, matrix=matrix)


def _beyond_trend(times: Floats, target: Floats) -> Floats | None:
    """The residuals, or None if there is no strong trend."""
    if len(times) < FEWEST_ROWS or len(np.unique(times)) <= TREND_DEGREE + 1 or not np.ptp(target):
        return None
    target = (target - target.min()) / np.ptp(target)
    curves = np.polynomial.legendre.legvander(2 * (times - times.min()) / np.ptp(times) - 1, TREND_DEGREE)
    residuals = target - curves @ np.linalg.lstsq(curves, target)[0]
    return residuals if residuals.var() < (1 - STRONG_TREND) * target.var() else None


def _explains(part: Floats, residuals: Floats) -> bool:
    """By a one-way analysis of variance."""
    from scipy.special import fdtrc

    _, groups, sizes = np.unique(part, return_inverse=True, return_counts=True)
    between = (np.bincount(groups, residuals) ** 2 / sizes).sum()
    within, freedom = (residuals**2).sum() - between, len(part) - len(sizes)
    if len(sizes) < 2 or not freedom:
        return False
    ratio = between / (len(sizes) - 1) / max(within / freedom, 1e-20)
    return bool(fdtrc(len(sizes) - 1, freedom, ratio) < SIGNIFICANCE)
