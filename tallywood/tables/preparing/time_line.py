"""Which date, if any, says when each row came about. A date of birth or of the last complaint does not."""

import re
from collections.abc import Collection, Mapping

import numpy as np

from tallywood.arrays import Floats

LEAST_SHARE_DATED = 0.8
MOST_SHARE_AT_ONE_TIME = 2 / 3
LEAST_SHARE_IN_ORDER = 0.75
"""Of the steps from row to row. Rows in order within each shop or sensor pass; shuffled ones get a half."""
LONGEST_LOG_SECONDS = 10 * 365.25 * 86_400
_PERSONAL = re.compile(r"(?i)birth|born|hire[d_ ]|hire$|(?<![a-z])dob(?![a-z])")


def find_time_line(dates: Mapping[str, Floats], features: Collection[str]) -> str | None:
    """The date that best orders the rows, learnt from or not; else the first feature that reads as a shuffled log.

    Dates are in seconds, with NaN where missing.
    """
    dated = {name: times[~np.isnan(times)] for name, times in dates.items() if _tells_rows_apart(times)}
    order = {name: _share_in_order(times) for name, times in dated.items()}
    if order and max(order.values()) >= LEAST_SHARE_IN_ORDER:
        return max(order, key=order.__getitem__)
    logs = (name for name in dated if name in features and not _PERSONAL.search(name) and _is_log(dated[name]))
    return next(logs, None)


def _tells_rows_apart(times: Floats) -> bool:
    dated = times[~np.isnan(times)]
    if len(dated) < LEAST_SHARE_DATED * len(times):
        return False
    # A value that most rows share is the median.
    return bool(np.mean(dated == np.median(dated)) <= MOST_SHARE_AT_ONE_TIME)


def _share_in_order(times: Floats) -> float:
    steps = np.diff(times)
    rising = float(np.mean(steps[steps != 0] > 0))
    return max(rising, 1 - rising)


def _is_log(times: Floats) -> bool:
    """Records are kept over some years, or at regular steps. Dates that describe people scatter over decades."""
    first, last = np.quantile(times, [0.01, 0.99])
    if last - first <= LONGEST_LOG_SECONDS:
        return True
    instants, counts = np.unique(times, return_counts=True)
    return _are_even(np.diff(instants)) and _are_even(counts)


def _are_even(values: np.ndarray) -> bool:
    """Whether most lie near their median, as the lengths of months do, or the gaps between working days."""
    return bool(np.mean(np.abs(values / np.median(values) - 1) < 0.15) >= 0.75)
