"""Which nodes of a deep tree end as leaves, and what they predict.

Grow one deep tree on weighted rows. A bootstrap is a weight per row, so forests, FLT and AdaBoost all come here.
"""

import heapq
from typing import NamedTuple

import numpy as np

from tallywood.engine.criteria import FULL_SCALE, pair, weight_of
from tallywood.engine.forest.histogram import CLASSES_UNKNOWN, fill_cells, prepare_cells
from tallywood.engine.forest.splitting import find_split
from tallywood.engine.forest.state import Binned, Growth, Node, Scratch, new_scratch
from tallywood.engine.jit import Array, inline, kernel, pasted, signed, subroutine, unsigned
from tallywood.engine.nodes import (
    FIRST_SUBSET,
    TOP_LEVELS,
    Grown,
    Nodes,
    breadth_first,
    compact,
    new_nodes,
    partition_rows,
    subset_bytes,
)

CONFIDENCE = 0.25
Z = 0.6745
"""The normal quantile for that confidence."""


@kernel
def score_leaves(
    data: Binned, nodes: Nodes, order: Array, spans: Array, rows: Array, weights: Array, least_cover: float
) -> Array:
    """Set each leaf's cover and test, and return the rows of scores that the tests name.

    A leaf of one class needs no row: its test is that class, and the other tests count on from the classes.
    """
    leaves, n_leaves = np.empty(len(order), np.uint32), 0
    for node in order:
        leaves[unsigned(n_leaves)] = node
        n_leaves += nodes.left[node] == 0
    if data.n_classes:
        return class_shares(data, nodes, leaves[:n_leaves], spans, rows, weights, least_cover)
    means = np.empty((n_leaves, 1))
    for leaf in range(n_leaves):
        node = leaves[leaf]
        # A mean taken around one of the values is exact where they are all the same.
        origin, cover, moment = data.target[rows[spans[node, 0]]], weights[rows[spans[node, 0]]], 0.0
        for row in rows[spans[node, 0] + 1 : spans[node, 1]]:
            cover += weights[row]
            moment += weights[row] * (data.target[row] - origin)
        nodes.cover[node], nodes.test[node], means[leaf, 0] = max(cover, least_cover), leaf, origin + moment / cover
    return means


@kernel
def class_shares(
    data: Binned, nodes: Nodes, leaves: Array, spans: Array, rows: Array, weights: Array, least_cover: float
) -> Array:
    n_mixed, mixed_leaves, covers = 0, np.empty_like(leaves), np.empty(len(leaves))
    for node in leaves:
        cover, first, mixed = 0.0, data.labels[rows[spans[node, 0]]], False
        for index in range(spans[node, 0], spans[node, 1]):
            cover += weights[rows[index]]
            mixed |= data.labels[rows[index]] != first
        nodes.cover[node], nodes.test[node] = max(cover, least_cover), data.n_classes + n_mixed if mixed else first
        mixed_leaves[n_mixed], covers[n_mixed] = node, cover
        n_mixed += mixed
    shares = np.zeros((n_mixed, data.n_classes))
    for leaf in range(n_mixed):
        for row in rows[spans[mixed_leaves[leaf], 0] : spans[mixed_leaves[leaf], 1]]:
            shares[leaf, data.labels[row]] += weights[row] / covers[leaf]
    return shares


@kernel
def prune(left: Array, spans: Array, rows: Array, weights: Array, labels: Array, n_classes: int) -> None:
    """C4.5's subtree replacement: a split stays only if it lowers the pessimistic count of errors."""
    errors = np.empty(len(left))
    class_weights = np.empty(n_classes)
    for node in range(len(left) - 1, -1, -1):
        class_weights[:] = 0
        total = heaviest = 0.0
        for row in rows[spans[node, 0] : spans[node, 1]]:
            class_weights[labels[row]] += weights[row]
            total += weights[row]
            heaviest = max(heaviest, class_weights[labels[row]])
        errors[node] = pessimistic_errors(max(total - heaviest, 0.0), total)
        if left[node]:
            below = errors[left[node]] + errors[left[node] + 1]
            if errors[node] <= below + 0.1:
                left[node] = 0
            else:
                errors[node] = below


@inline
def pessimistic_errors(wrong: float, total: float) -> float:
    """The upper confidence limit of a leaf's errors: exact for none, Wilson's from one up, a line between."""
    none_wrong = total * (1 - CONFIDENCE ** (1 / total))
    rate = min((max(wrong, 1.0) + 0.5) / total, 1.0)
    margin = Z * np.sqrt(rate * (1 - rate) / total + (Z / total) ** 2 / 4)
    limit = total * min((rate + Z * Z / (2 * total) + margin) / (1 + Z * Z / total), 1.0)
    return none_wrong + min(wrong, 1.0) * (limit - none_wrong)


DENSE_NODE = 32
"""A node with more than one in so many rows finds several of them in each cache line of a column."""
LEAST_WEIGHT = 1e-20
"""A lighter sample is scaled up, or its nodes' float32 covers would be 0."""


class Sapling(NamedTuple):
    nodes: Nodes
    rows: Array
    spans: Array
    """Per node, where its rows start and end in `rows`."""
    weights: Array
    weight_scale: float
    """From a row's weight to the integer in its cell."""
    used: Array
    """How many nodes, and how many bytes of `sides`."""
    candidates: Array
    spare_rows: Array
    stack: Array


@kernel
def grow_trees(data: Binned, weights: Array, allowed: Array, growth: Growth, seeds: Array) -> list[Grown]:
    """A tree for each seed, on that row of `weights` (0 leaves a row out) and of the features `allowed` to split."""
    grown = []
    for tree in range(len(seeds)):
        features, random = np.flatnonzero(allowed[tree]), seeds[tree : tree + 1].copy()
        grown.append(grow_tree(data, weights[tree], features, growth, random))
    return grown


@pasted
def grow_tree(data: Binned, weights: Array, features: Array, growth: Growth, random: Array) -> Grown:
    rows, cells = np.zeros(len(weights) + 8, np.uint32), np.empty(len(weights), np.int64)
    n_rows, total = list_rows(weights, rows)
    if total < LEAST_WEIGHT:
        weights, total = weights / total, 1.0
    weight_scale = 2.0 ** np.floor(np.log2(FULL_SCALE / total))  # A power of two keeps a bootstrap's counts exact.
    scratch = new_scratch(cells, fill_cells(cells, data.labels, weights, weight_scale), data, features, random)
    max_nodes = 2 * min(n_rows, 2 * growth.max_leaves or n_rows, 1 << min(growth.max_depth, 32)) + 1
    sapling = Sapling(
        new_nodes(max_nodes, data.sizes, data.categorical),
        rows,
        np.empty((max_nodes, 2), np.uint32),
        weights,
        weight_scale,
        np.array([1, FIRST_SUBSET]),
        np.zeros((TOP_LEVELS, len(data.sizes)), np.int32),
        np.empty(n_rows + 8, np.uint32),
        np.empty((max_nodes // 2 + 2, 4), np.int64),
    )
    nodes, spans = sapling.nodes, sapling.spans
    nodes.left[0], spans[0, 0], spans[0, 1] = 0, 0, n_rows
    if growth.max_leaves:
        grow_best_first(data, growth, scratch, sapling)
    else:
        expand(data, growth, scratch, sapling, signed(0), signed(0))
    if growth.prune:
        prune(nodes.left[: sapling.used[0]], spans, rows, weights, data.labels, data.n_classes)
    order = breadth_first(nodes.left[: sapling.used[0]])
    scores = score_leaves(data, nodes, order, spans, rows, weights, 1 / weight_scale)
    return compact(nodes, order, sapling.used[1], scores, sapling.candidates)


@inline
def list_rows(weights: Array, rows: Array) -> tuple[int, float]:
    """List the rows that have weight; gives their count and their weight."""
    n_rows, total = 0, 0.0
    for row in range(len(weights)):
        rows[unsigned(n_rows)] = row
        n_rows += weights[row] > 0
        total += weights[row]
    return n_rows, total


@pasted
def grow_best_first(data: Binned, growth: Growth, scratch: Scratch, sapling: Sapling) -> None:
    """Each leaf's split is made ready, and the one that gains most is taken."""
    nodes = sapling.nodes
    ready = [(0.0, 0, 0, 0)][:0]
    first, end, depth = signed(0), 1, signed(0)
    for _ in range(growth.max_leaves - 1):
        for node in range(first, end):
            for row in sapling.rows[sapling.spans[node, 0] : sapling.spans[node, 1]]:
                scratch.cells[row] = pair(data.labels[row], weight_of(scratch.cells[row]))  # As in a new tree.
            expand(data, growth, scratch, sapling, node, depth)
            if nodes.left[node]:
                heapq.heappush(ready, (-nodes.gain[node], node, signed(nodes.left[node]), depth))
                nodes.left[node] = 0
        if not ready:
            return
        _, node, first, depth = heapq.heappop(ready)
        nodes.left[node], end, depth = first, first + 2, depth + 1


@subroutine
def expand(data: Binned, growth: Growth, scratch: Scratch, sapling: Sapling, root: int, root_depth: int) -> None:
    """Split a leaf, and unless leaves are limited, its descendants too, depth first."""
    nodes, spans, stack, used = sapling.nodes, sapling.spans, sapling.stack, sapling.used
    height = push(stack, 0, root, root_depth, 0, CLASSES_UNKNOWN)
    while height:
        height -= 1
        index, depth, n_constant, total = (stack[height, 0], stack[height, 1], stack[height, 2], stack[height, 3])
        start, end = spans[index, 0], spans[index, 1]
        rows = sapling.rows[start:end]
        if len(rows) < 2 * growth.min_leaf_rows or depth >= growth.max_depth:
            continue
        total, width, noise, gain_scale = prepare_cells(data, growth, scratch, sapling.weight_scale, rows, total)
        if gain_scale == 0:
            continue
        codes = data.columns.T if DENSE_NODE * len(rows) > len(data.codes) else data.codes
        node = Node(rows, codes, total, width, noise)
        split, now_constant, tried = find_split(data, growth, scratch, node, n_constant, nodes.sides, used[1])
        if depth < TOP_LEVELS:
            for feature in tried:
                sapling.candidates[depth, feature] += 1
        if split.score < 0:
            continue
        middle = start + partition_rows(rows, codes[:, split.feature], nodes.sides, split.test, sapling.spare_rows)
        left, right = used[0], used[0] + 1
        used[0] += 2
        used[1] += subset_bytes(data.sizes[split.feature]) * data.categorical[split.feature]
        nodes.left[index], nodes.feature[index], nodes.test[index] = left, split.feature, split.test
        nodes.gain[index] = split.score * gain_scale
        nodes.left[left], spans[left, 0], spans[left, 1] = 0, start, middle
        nodes.left[right], spans[right, 0], spans[right, 1] = 0, middle, end
        if not growth.max_leaves:
            left_total, right_total = split.left_total, node.total - split.left_total
            if node.width:
                left_total = right_total = CLASSES_UNKNOWN
            height = push(stack, height, right, depth + 1, now_constant, right_total)
            height = push(stack, height, left, depth + 1, now_constant, left_total)


@inline
def push(stack: Array, height: int, node: int, depth: int, n_constant: int, total: int) -> int:
    stack[height, 0], stack[height, 1], stack[height, 2], stack[height, 3] = node, depth, n_constant, total
    return height + 1
