"""Counting the distinct values of a column of numbers, faster than Polars hashes them."""

import numpy as np

_BLOCK = 2**16
_STEPS_PER_VALUE = 4
_MOST_DECIMALS = 8


def count_distinct(values: np.ndarray) -> int:
    """None of the values may be NaN."""
    if len(values) > _BLOCK and (count := _count_on_grid(values)):
        return count
    ordered = values.astype(np.promote_types(values.dtype, np.int32))  # Narrower types have no fast sort.
    ordered.sort()
    return int(np.count_nonzero(ordered[1:] != ordered[:-1])) + (len(values) > 0)


def _count_on_grid(values: np.ndarray) -> int | None:
    """Counts and rounded measurements lie on a short grid of steps, and need no sort. None for any others."""
    low, high = values.min().item(), values.max().item()
    if max(-low, high) > 2**53 / 10**_MOST_DECIMALS:
        return None
    head = values[:100]
    scale = next((10**places for places in range(_MOST_DECIMALS) if (head.round(places) == head).all()), None)
    if scale is None or (high - low) * scale > _STEPS_PER_VALUE * len(values):
        return None
    first, last = round(low * scale), round(high * scale)
    seen = np.zeros(last - first + 1, dtype=bool)
    for start in range(0, len(values), _BLOCK):
        steps = block = values[start : start + _BLOCK]
        if values.dtype.kind == "f":
            steps = np.rint(block * scale)
            if (steps / scale != block).any():
                return None
        seen[steps.astype(np.intp) - first] = True
    return int(np.count_nonzero(seen))
