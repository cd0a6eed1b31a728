"""The arithmetic of a rotation forest. It uses no BLAS, whose sums depend on threads and on the size of a batch."""

import numpy as np

from tallywood.engine.jit import Array, kernel, unsigned
from tallywood.engine.numerics import random_below


@kernel
def sample_moments(points: Array, labels: Array, weights: Array, groups: Array, chosen: Array, state: Array) -> Array:
    """Per group of columns, Σ weight × v vᵀ over half the rows of its classes, where v is the row's values and a 1.

    Only the lower triangle is filled. `chosen` is classes × groups.
    """
    n_groups, size = groups.shape
    moments = np.zeros((n_groups, size + 1, size + 1))
    values = np.ones(size + 1)
    takers = np.empty(n_groups + 1, np.uint32)
    for row in range(len(points)):
        n_takers = 0
        for group in range(n_groups):
            takers[unsigned(n_takers)] = group
            n_takers += random_below(state, 2) * chosen[labels[row], group]
        for group in takers[:n_takers]:
            for place in range(size):
                values[place] = points[row, groups[group, place]]
            for one in range(size + 1):
                for other in range(one + 1):
                    moments[group, one, other] += weights[row] * values[one] * values[other]
    return moments


@kernel
def rotate_rows(points: Array, columns: Array, loadings: Array, first: int) -> Array:
    """Each row's value on each axis, after `first` columns that are left unset."""
    rotated = np.empty((len(points), first + len(columns)))
    for row in range(len(points)):
        point, values = points[row], rotated[row, first:]
        for axis in range(len(columns)):
            value = 0.0
            for place in range(columns.shape[1]):
                value += loadings[axis, place] * point[columns[axis, place]]
            values[axis] = value
    return rotated
