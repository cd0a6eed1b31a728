"""Monotonic constraints. A feature's *direction* is 1 if predictions must not fall as it rises, -1 if they must not
rise, and otherwise 0.

A tree is monotonic if, at each split on a constrained feature, no leaf on the low side exceeds a leaf on the high
side. The growers refuse splits whose two sides are in the wrong order, and `make_monotonic` settles the leaves below.
"""

from typing import NamedTuple

import numpy as np

from tallywood.engine.jit import Array, inline, kernel, signed
from tallywood.engine.nodes import LEAF, threshold_test

MAX_STEPS = 50


class Leaves(NamedTuple):
    values: Array
    weights: Array


@inline
def split_direction(directions: Array, feature: int, test: int) -> int:
    """A split that only sets the missing values apart puts no numbers in order, so it is free."""
    return signed(directions[feature]) if test >= threshold_test(1, False) else 0


@kernel
def make_monotonic(feature: Array, test: Array, directions: Array, values: Array, weights: Array) -> None:
    """Move a breadth-first tree's leaf values to the nearest monotonic ones, by weighted least squares.

    `values` and `weights` have an entry for each leaf, in the order of the nodes. Splits are settled from the bottom
    up, by clipping, which keeps the order within each side.
    """
    spans = leaf_spans(feature)
    places, n_leaves = np.empty(len(values), np.int64), 0
    leaves = Leaves(values=np.empty(len(values)), weights=np.empty(len(values)))
    for node in range(len(feature)):
        if feature[node] == LEAF:
            places[n_leaves] = place = spans[node, 0]
            leaves.values[place], leaves.weights[place] = values[n_leaves], weights[n_leaves]
            n_leaves += 1
    right = len(feature) - 1
    for node in range(len(feature) - 1, -1, -1):
        if feature[node] != LEAF:
            direction = split_direction(directions, feature[node], test[node])
            if direction:
                low, high = (right - 1, right) if direction > 0 else (right, right - 1)
                clip_to_boundary(leaves, spans[low], spans[high])
            right -= 2
    for leaf, place in enumerate(places):
        values[leaf] = leaves.values[place]


@kernel
def leaf_spans(feature: Array) -> Array:
    """Where each node's leaves start and end, with the tree's leaves listed from left to right."""
    counts, child = np.ones(len(feature), np.int64), len(feature)
    for node in range(len(feature) - 1, -1, -1):
        if feature[node] != LEAF:
            child -= 2
            counts[node] = counts[child] + counts[child + 1]
    spans = np.zeros((len(feature), 2), np.int64)
    for node in range(len(feature)):
        spans[node, 1] = spans[node, 0] + counts[node]
        if feature[node] != LEAF:
            spans[child, 0], spans[child + 1, 0] = spans[node, 0], spans[node, 0] + counts[child]
            child += 2
    return spans


@inline
def leaves_in(leaves: Leaves, span: Array) -> Leaves:
    return Leaves(values=leaves.values[span[0] : span[1]], weights=leaves.weights[span[0] : span[1]])


@inline
def clip_to_boundary(leaves: Leaves, low_span: Array, high_span: Array) -> None:
    low, high = leaves_in(leaves, low_span), leaves_in(leaves, high_span)
    floor, ceiling = np.inf, -np.inf
    for value in high.values:
        floor = min(floor, value)
    for value in low.values:
        ceiling = max(ceiling, value)
    if ceiling <= floor:
        return
    boundary = best_boundary(low, high, floor, ceiling)
    for leaf in range(len(low.values)):
        low.values[leaf] = min(low.values[leaf], boundary)
    for leaf in range(len(high.values)):
        high.values[leaf] = max(high.values[leaf], boundary)


@inline
def best_boundary(low: Leaves, high: Leaves, floor: float, ceiling: float) -> float:
    """The t that minimises Σ_low w max(v − t, 0)² + Σ_high w max(t − v, 0)²: the mean of the leaves that it clips.

    Newton's method, which bisects where a step would leave the bracket.
    """
    boundary, tolerance = floor / 2 + ceiling / 2, 1e-12 * (ceiling - floor)
    for _ in range(MAX_STEPS):
        excess, weight = 0.0, 0.0
        for side, sign in ((low, 1.0), (high, -1.0)):
            for leaf in range(len(side.values)):
                clipped = side.weights[leaf] * (sign * (side.values[leaf] - boundary) >= 0)
                excess += clipped * (side.values[leaf] - boundary)
                weight += clipped
        if abs(excess) <= tolerance * weight:
            break
        floor, ceiling = (boundary, ceiling) if excess > 0 else (floor, boundary)
        mean = boundary + excess / weight
        boundary = mean if floor < mean < ceiling else floor / 2 + ceiling / 2
    return boundary
