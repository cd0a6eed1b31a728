"""Distances in FLT's space, where numbers run from 0 to 1 and categories count as one-hot."""

import numpy as np

from tallywood.engine.jit import Array, inline, kernel, single
from tallywood.engine.numerics import exp

FARTHEST = 1e15
"""Beyond this a squared distance would overflow."""


@kernel
def place_rows(matrix: Array, low: Array, high: Array, mean: Array, categorical: Array) -> Array:
    """Features × rows. A missing number is the mean, an infinite one the end of the range; categories keep codes."""
    points = np.empty((matrix.shape[1], len(matrix)), np.float32)
    for start in range(0, len(matrix), 256):
        for feature in range(matrix.shape[1]):
            # Halved, because the range of two huge values can overflow.
            origin, span = low[feature] / 2, high[feature] / 2 - low[feature] / 2
            for row in range(start, min(start + 256, len(matrix))):
                value = mean[feature] if np.isnan(matrix[row, feature]) else matrix[row, feature]
                if np.isinf(value):
                    value = high[feature] if value > 0 else low[feature]
                if not categorical[feature]:
                    value = min(max((value / 2 - origin) / span, -FARTHEST), FARTHEST) if span > 0 else 0.0
                points[feature, row] = value
    return points


@inline
def measure(point: Array, others: Array, categorical: Array, distances: Array) -> None:
    distances[:] = 0
    for feature in range(len(point)):
        value, column = point[feature], others[feature]
        if categorical[feature]:
            for other in range(len(distances)):
                distances[other] += single(2) * single(column[other] != value)
        else:
            for other in range(len(distances)):
                distances[other] += (column[other] - value) * (column[other] - value)
    for other in range(len(distances)):
        distances[other] = np.sqrt(distances[other])


@kernel
def pairwise_distances(points: Array, others: Array, categorical: Array) -> Array:
    """Points × others, both given as features × rows."""
    distances = np.empty((points.shape[1], others.shape[1]), np.float32)
    for point in range(len(distances)):
        measure(points[:, point], others, categorical, distances[point])
    return distances


@kernel
def kernel_shares(distances: Array, bandwidth: float, gaussian: bool) -> Array:
    """exp(−d/2) or exp(−d²/2) of distances in bandwidths, scaled so that each row sums to 1."""
    shares = np.empty(distances.shape)
    for row in range(len(distances)):
        nearest = np.inf
        for other in range(distances.shape[1]):
            reach = distances[row, other] / bandwidth
            shares[row, other] = reach * reach if gaussian else reach
            nearest = min(nearest, shares[row, other])
        # Log space: a far row would underflow every weight to zero.
        for other in range(distances.shape[1]):
            shares[row, other] = exp((nearest - shares[row, other]) / 2)
        per_total = 1 / shares[row].sum()
        for other in range(distances.shape[1]):
            shares[row, other] *= per_total
    return shares
