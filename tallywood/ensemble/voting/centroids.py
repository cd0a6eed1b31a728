"""Points that stand for groups of training rows, so that a model need keep no row itself (microaggregation).

Whoever sees distances or weights can work out the points behind them. Groups share no row, or the difference
between two of them would give one away.
"""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from tallywood.arrays import Integers
from tallywood.ensemble.scaling import UnitSpace

Points = NDArray[np.float32]
"""Features × rows, in a unit space."""

ANONYMOUS_ROWS = 10
"""What this many rows share, or average to, is taken to be no one person's."""
NO_CATEGORY = -2.0
"""As far from every category as from any other."""
DOMINANCE = 0.8
"""The most that one row may make up of its group's deviations from their median."""


def distinct_points(points: Points) -> tuple[Points, Integers]:
    """Each point once, and every given one's place among them."""
    rows = np.ascontiguousarray(points.T) + np.float32(0)  # Adding 0 turns −0 into 0.
    _, first, places = np.unique(rows.view(f"V{rows[0].nbytes}").ravel(), return_index=True, return_inverse=True)
    return np.ascontiguousarray(points[:, first]), places


def group_means(space: UnitSpace, points: Points, around: Iterable[int], size: int) -> Points:
    """For each point in `around`, the mean of a group of `size` points near it. The points must be distinct."""
    group_of = np.full(points.shape[1], -1)
    groups: list[Integers] = []
    chosen = []
    for point in around:
        if group_of[point] >= 0:
            chosen.append(group_of[point])
            continue
        distances, taken = space.distances(points[:, point : point + 1], points)[0], group_of >= 0
        if len(group_of) - size * len(groups) >= size:
            groups.append(np.where(taken, np.inf, distances).argpartition(size - 1)[:size].copy())
            group_of[groups[-1]] = len(groups) - 1
            chosen.append(len(groups) - 1)
        else:
            # Too few are left for a group, so the nearest one serves.
            chosen.append(group_of[np.where(taken, distances, np.inf).argmin()])
    return _anonymous_means(space, points[:, np.array(groups)]).take(chosen, axis=1)


def _anonymous_means(space: UnitSpace, groups: Points) -> Points:
    """From features × groups × rows. A coordinate that would tell of one row is replaced by one that tells of none."""
    # The mean of nine zeros and one salary is that salary, a tenth as large.
    deviations = np.abs(groups - np.median(groups, axis=2, keepdims=True))
    dominated = deviations.max(axis=2) > DOMINANCE * deviations.sum(axis=2)
    numbers = np.where(dominated, space.place(space.mean[None]), groups.mean(axis=2))
    # The commonest category of each column would often spell out the row in the middle of the group.
    categories = np.where(deviations.any(axis=2), np.float32(NO_CATEGORY), groups[:, :, 0])
    return np.where(space.categorical[:, None], categories, numbers)
