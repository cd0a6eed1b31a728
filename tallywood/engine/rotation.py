"""The arithmetic of a rotation forest. It uses no BLAS, whose sums depend on threads and on the size of a batch."""

import numpy as np

from tallywood.engine.jit import Array, inline, kernel
from tallywood.engine.numerics import random_below

MOST_ROWS_SAMPLED = 2_048
"""A longer table is sampled at even steps: more rows would barely turn the axes."""


@kernel
def group_covariances(
    points: Array, labels: Array, weights: Array, n_classes: int, size: int, state: Array
) -> tuple[Array, Array]:
    """Shuffle the columns into groups, and give each one's covariances on half the rows of some of the classes.

    Only the lower triangles are filled. A short last group is filled up with column 0, at a negative variance
    and no covariance: such a filler gets a principal axis to itself, and that comes last.
    """
    n_rows, n_columns = points.shape
    n_groups, step = -(-n_columns // size), -(-n_rows // MOST_ROWS_SAMPLED)
    order = np.zeros(n_groups * size, np.uint32)
    for column in range(n_columns):
        place = random_below(state, column + 1)
        order[column] = order[place]
        order[place] = column
    covariances = np.zeros((n_groups, size, size))
    chosen, rows = np.empty(n_classes, np.bool_), np.empty(n_rows // step + 2, np.uint32)
    means = np.empty(size)
    for group in range(n_groups):
        for label in range(n_classes):
            chosen[label] = random_below(state, 2)
        chosen[random_below(state, n_classes)] |= not chosen.any()
        count = 0
        for row in range(random_below(state, step), n_rows, step):
            rows[count] = row
            count += random_below(state, 2) * chosen[labels[row]]
        columns = order[group * size : min((group + 1) * size, n_columns)]
        fill_covariances(points, weights, rows[:count], columns, means, covariances[group])
        for filler in range(len(columns), size):
            covariances[group, filler, filler] = -1
    return order.reshape(n_groups, size), covariances


@inline
def fill_covariances(points: Array, weights: Array, rows: Array, columns: Array, means: Array, found: Array) -> None:
    total = 1e-300
    for row in rows:
        total += weights[row]
    for one in range(len(columns)):
        moment = 0.0
        for row in rows:
            moment += weights[row] * points[row, columns[one]]
        means[one] = moment / total
        for other in range(one + 1):
            moment = 0.0
            for row in rows:
                apart = (points[row, columns[one]] - means[one]) * (points[row, columns[other]] - means[other])
                moment += weights[row] * apart
            found[one, other] = moment / total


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
