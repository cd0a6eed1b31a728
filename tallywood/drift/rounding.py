"""Round numbers near a column's quantiles: the edges of its bins, and the fences past which a value is far out."""

import math

import numpy as np

from tallywood.arrays import Floats

MOST_BINS, FEWEST_PER_BIN = 10, 20
COMMON_SHARE = 0.05
TAIL_ROWS = 10
"""Fences start from the tenth value from each end, so that probing for them finds no one row's value."""
FEWEST_FENCED = 50
MARGIN = 3
"""How far past that a fence stands, in spans of the column."""
LARGEST = 1e150
"""Anything past this is treated as infinite, so that no difference overflows."""


def usable(values: Floats) -> Floats:
    return values[np.abs(values) < LARGEST]


def quantile_edges(values: Floats) -> list[float]:
    """Edges of bins that hold about equally many of the values."""
    n_bins = min(MOST_BINS, len(values) // FEWEST_PER_BIN)
    if n_bins < 2:
        return []
    places = (np.arange(1, n_bins)[:, None] + [-0.2, 0.2]) * len(values) / n_bins
    return sorted({_roundest(low, high) for low, high in np.sort(values)[places.astype(np.intp)].tolist()})


def number_edges(values: Floats) -> list[float]:
    """A common value, such as the 0 of a sparse column, is a bin of its own, between two equal edges."""
    distinct, counts = np.unique(values, return_counts=True)
    is_common = counts >= max(COMMON_SHARE * (len(values) - counts.max(initial=0)), TAIL_ROWS)
    common = distinct[is_common].tolist()
    between = quantile_edges(distinct[~is_common].repeat(counts[~is_common]))
    return sorted([*common, *{*common, *between}])


def fences(values: Floats) -> tuple[float | None, float | None]:
    """The lower and the upper one. A column that was never negative is fenced at zero."""
    if len(values) < FEWEST_FENCED:
        return None, None
    ordered = np.sort(values)
    span = float(ordered[-TAIL_ROWS] - ordered[TAIL_ROWS - 1] or abs(ordered[-TAIL_ROWS]))
    low = high = None
    if span > 1 / LARGEST:
        low, high = -_upper_fence(-ordered[TAIL_ROWS - 1 :: -1], span), _upper_fence(ordered, span)
    return max(low or 0.0, 0.0) if ordered[0] >= 0 else low, high


def _upper_fence(ordered: Floats, span: float) -> float:
    start, margin = float(ordered[-TAIL_ROWS]), MARGIN * span
    # A heavy tail needs more room. One stray value makes none, and tenfold steps tell little of the second.
    while ordered[-2] > start + margin / MARGIN:
        margin *= 10
    digits = -math.floor(math.log10(margin))
    return round(math.ceil((start + margin) * 10.0**digits) / 10.0**digits, digits)


def _roundest(low: float, high: float) -> float:
    """A number from low to high with as few digits as can be."""
    if high - low < 1 / LARGEST:
        return low
    middle, enough = (low + high) / 2, -math.floor(math.log10(high - low))
    rounded = (round(middle, digits) + 0.0 for digits in (enough - 2, enough - 1, enough))
    return next((each for each in rounded if low <= each <= high), middle)
