"""A tree while it grows, and the compact form that it ends in."""

from typing import NamedTuple

import numpy as np

from tallywood.engine.jit import Array, kernel, unsigned
from tallywood.engine.sides import FIRST_SUBSET, THRESHOLD_TESTS, subset_bytes

LEAF = 0xFFFF
"""The feature of a node that does not split."""
TOP_LEVELS = 3


class Nodes(NamedTuple):
    left: Array
    """The left child, with the right one after it; 0 in a leaf."""
    feature: Array
    test: Array
    """In a split, a place in `sides`; in a leaf, which scores it has."""
    gain: Array
    cover: Array
    """The training weight that reached a leaf."""
    sides: Array


class Grown(NamedTuple):
    """One tree, breadth first: the children of its k-th split are nodes 2k + 1 and 2k + 2."""

    feature: Array
    test: Array
    cover: Array
    subsets: Array
    scores: Array
    gains: Array
    """Per feature, the fall in impurity over its splits."""
    candidates: Array
    """Top levels × features: how often each was tried."""


@kernel
def new_nodes(n_nodes: int, sizes: Array, categorical: Array) -> Nodes:
    widest = 0
    for feature in range(len(sizes)):
        widest = max(widest, subset_bytes(sizes[feature]) * categorical[feature])
    sides = np.empty(FIRST_SUBSET + (n_nodes // 2 + 1) * widest, np.uint8)
    for index in range(FIRST_SUBSET):
        sides[index] = THRESHOLD_TESTS[index]
    return Nodes(
        np.empty(n_nodes, np.int32),
        np.empty(n_nodes, np.uint16),
        np.empty(n_nodes, np.uint32),
        np.empty(n_nodes, np.float64),
        np.empty(n_nodes, np.float32),
        sides,
    )


@kernel
def breadth_first(left: Array) -> Array:
    """The nodes that the root leads to."""
    order = np.empty(len(left) + 2, np.uint32)
    order[0] = 0
    done, count = 0, 1
    while done < count:
        child = left[order[done]]
        order[count], order[count + 1] = child, child + 1
        count += 2 * (child != 0)
        done += 1
    return order[:count]


@kernel
def compact(nodes: Nodes, order: Array, sides_end: int, scores: Array, candidates: Array) -> Grown:
    feature = np.empty(len(order), np.uint16)
    test = np.empty(len(order), np.uint32)
    cover = np.empty(len(order), np.float32)
    gains = np.zeros(candidates.shape[1])
    splits, n_splits = np.empty(len(order), np.uint32), 0
    for index in range(len(order)):
        node = order[index]
        is_leaf = nodes.left[node] == 0
        feature[index] = nodes.feature[node] | LEAF * is_leaf
        test[index], cover[index], splits[unsigned(n_splits)] = nodes.test[node], nodes.cover[node], index
        n_splits += not is_leaf
    for split in range(n_splits - 1, -1, -1):
        index = splits[split]
        cover[index] = cover[2 * split + 1] + cover[2 * split + 2]
        gains[feature[index]] += nodes.gain[order[index]]
    return Grown(feature, test, cover, nodes.sides[FIRST_SUBSET:sides_end].copy(), scores, gains, candidates)


@kernel
def shift_tests(
    feature: Array, test: Array, starts: Array, subset_starts: Array, score_starts: Array, n_pure: int
) -> None:
    """After trees are laid end to end, point each one's tests at its own subsets and scores."""
    for tree in range(len(starts) - 1):
        features, tests = feature[starts[tree] : starts[tree + 1]], test[starts[tree] : starts[tree + 1]]
        subset_shift, score_shift = subset_starts[tree], score_starts[tree]
        for node in range(len(tests)):
            is_leaf = features[node] == LEAF
            shifts = tests[node] >= (n_pure if is_leaf else FIRST_SUBSET)
            tests[node] += shifts * (score_shift if is_leaf else subset_shift)
