"""Distances in FLT's space, and how well each member did on the kept rows nearest to a new one.

In that space numbers run from 0 to 1 and categories count as one-hot.
"""

from typing import NamedTuple

import numpy as np

from tallywood.engine.jit import Array, inline, kernel, signed, single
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


NEIGHBOURS = 15
ROW_BITS = 32
"""A candidate is one integer, its distance above its row number, so that ties go to the earlier row."""


class Scratch(NamedTuple):
    candidates: Array
    counts: Array


@kernel
def merits_by_distance(distances: Array, merits: Array, unseen: Array) -> Array:
    """Rows × members, from the float32 distances of rows × kept rows."""
    local = np.empty((len(distances), merits.shape[1]))
    scratch = Scratch(candidates=np.empty(len(merits), np.int64), counts=np.empty(merits.shape[1], np.int32))
    # The bits of floats that are not negative sort as the floats do.
    ranks = distances.view(np.uint32)
    for row in range(len(local)):
        for kept in range(len(merits)):
            scratch.candidates[kept] = signed(ranks[row, kept]) << ROW_BITS | kept
        average_nearest(scratch, len(merits), merits, unseen, local[row])
    return local


@kernel
def merits_by_leaves(leaves: Array, sorted_leaves: Array, sorted_rows: Array, merits: Array, unseen: Array) -> Array:
    """Rows × trees. Only kept rows that share a leaf are visited: each tree lists them in the order of its leaves."""
    n_rows, n_trees = leaves.shape
    local = np.empty((n_rows, n_trees))
    scratch = Scratch(candidates=np.empty(len(merits) + 1, np.int64), counts=np.empty(n_trees, np.int32))
    shared = np.zeros(len(merits), np.int32)
    for row in range(n_rows):
        n_met = 0
        for tree in range(n_trees):
            place = np.searchsorted(sorted_leaves[tree], leaves[row, tree])
            while place < len(merits) and sorted_leaves[tree, place] == leaves[row, tree]:
                kept = sorted_rows[tree, place]
                scratch.candidates[n_met] = kept
                n_met += shared[kept] == 0
                shared[kept] += 1
                place += 1
        for met in range(n_met):
            kept = scratch.candidates[met]
            scratch.candidates[met] |= (n_trees - shared[kept]) << ROW_BITS
            shared[kept] = 0
        average_nearest(scratch, n_met, merits, unseen, local[row])
    return local


@inline
def average_nearest(scratch: Scratch, n_candidates: int, merits: Array, unseen: Array, means: Array) -> None:
    """Each member's mean merit on the nearest candidates that it did not train on; NaN if there is none.

    A heap, because a few dozen of thousands of candidates are enough for every member.
    """
    heap, counts = scratch.candidates, scratch.counts
    for place in range(n_candidates // 2 - 1, -1, -1):
        sift_down(heap, place, n_candidates)
    means[:] = 0
    counts[:] = 0
    wanted = NEIGHBOURS * len(means)
    while wanted and n_candidates:
        kept = heap[0] & ((1 << ROW_BITS) - 1)
        n_candidates -= 1
        heap[0] = heap[n_candidates]
        sift_down(heap, signed(0), n_candidates)
        for member in range(len(means)):
            counted = (counts[member] < NEIGHBOURS) & unseen[kept, member]
            means[member] += counted * merits[kept, member]
            counts[member] += counted
            wanted -= counted
    for member in range(len(means)):
        means[member] /= counts[member]


@inline
def sift_down(heap: Array, place: int, size: int) -> None:
    sinking, child = heap[place], 2 * place + 1
    while child < size:
        child += heap[min(child + 1, size - 1)] < heap[child]
        if sinking <= heap[child]:
            break
        heap[place] = heap[child]
        place, child = child, 2 * child + 1
    heap[place] = sinking
