"""Grow one deep tree on weighted rows. A bootstrap is a weight per row, so forests, FLT and AdaBoost all come here."""

import heapq
from typing import NamedTuple

import numpy as np

from tallywood.engine.criteria import FULL_SCALE, pair, weight_of
from tallywood.engine.forest.histogram import CLASSES_UNKNOWN, fill_pairs, prepare_pairs
from tallywood.engine.forest.splitting import find_split
from tallywood.engine.forest.state import BinnedData, GrowerParams, Node, Scratch, new_scratch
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
    data: BinnedData, nodes: Nodes, order: Array, spans: Array, rows: Array, weights: Array, least_cover: float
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
    data: BinnedData, nodes: Nodes, leaves: Array, spans: Array, rows: Array, weights: Array, least_cover: float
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
        total = majority = 0.0
        for row in rows[spans[node, 0] : spans[node, 1]]:
            class_weights[labels[row]] += weights[row]
            total += weights[row]
            majority = max(majority, class_weights[labels[row]])
        errors[node] = pessimistic_errors(max(total - majority, 0.0), total)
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


PENDING_NODE = np.dtype([("node", "i8"), ("depth", "i8"), ("n_constant", "i8"), ("sums", "i8")])
N_NODES, BITSETS_END = range(2)


class Sample(NamedTuple):
    n_rows: int
    weight: float


class GrowerState(NamedTuple):
    nodes: Nodes
    rows: Array
    spans: Array
    """Per node, where its rows start and end in `rows`."""
    weights: Array
    weight_scale: float
    """From a row's weight to the integer in its pair."""
    used: Array
    """At N_NODES and BITSETS_END."""
    candidates: Array
    spare_rows: Array
    stack: Array


@kernel
def grow_trees(data: BinnedData, weights: Array, allowed: Array, params: GrowerParams, seeds: Array) -> list[Grown]:
    """A tree for each seed, on that row of `weights` (0 leaves a row out) and of the features `allowed` to split."""
    grown = []
    for tree in range(len(seeds)):
        features, random = np.flatnonzero(allowed[tree]), seeds[tree : tree + 1].copy()
        grown.append(grow_tree(data, weights[tree], features, params, random))
    return grown


@pasted
def grow_tree(data: BinnedData, weights: Array, features: Array, params: GrowerParams, random: Array) -> Grown:
    rows, pairs = np.zeros(len(weights) + 8, np.uint32), np.empty(len(weights), np.int64)
    sample = list_rows(weights, rows)
    n_rows, total = sample.n_rows, sample.weight
    if total < LEAST_WEIGHT:
        weights, total = weights / total, 1.0
    weight_scale = 2.0 ** np.floor(np.log2(FULL_SCALE / total))  # A power of two keeps a bootstrap's counts exact.
    scratch = new_scratch(pairs, fill_pairs(pairs, data.labels, weights, weight_scale), data, features, random)
    max_nodes = 2 * min(n_rows, 2 * params.max_leaves or n_rows, 1 << min(params.max_depth, 32)) + 1
    state = GrowerState(
        nodes=new_nodes(max_nodes, data.sizes, data.categorical),
        rows=rows,
        spans=np.empty((max_nodes, 2), np.uint32),
        weights=weights,
        weight_scale=weight_scale,
        used=np.array([1, FIRST_SUBSET]),
        candidates=np.zeros((TOP_LEVELS, len(data.sizes)), np.int32),
        spare_rows=np.empty(n_rows + 8, np.uint32),
        stack=np.empty(max_nodes // 2 + 2, PENDING_NODE),
    )
    nodes, spans = state.nodes, state.spans
    nodes.left[0], spans[0, 0], spans[0, 1] = 0, 0, n_rows
    if params.max_leaves:
        grow_best_first(data, params, scratch, state)
    else:
        expand(data, params, scratch, state, signed(0), signed(0))
    if params.prune:
        prune(nodes.left[: state.used[N_NODES]], spans, rows, weights, data.labels, data.n_classes)
    order = breadth_first(nodes.left[: state.used[N_NODES]])
    scores = score_leaves(data, nodes, order, spans, rows, weights, 1 / weight_scale)
    return compact(nodes, order, state.used[BITSETS_END], scores, state.candidates)


@inline
def list_rows(weights: Array, rows: Array) -> Sample:
    """List the rows that have weight."""
    n_rows, total = 0, 0.0
    for row in range(len(weights)):
        rows[unsigned(n_rows)] = row
        n_rows += weights[row] > 0
        total += weights[row]
    return Sample(n_rows=n_rows, weight=total)


@pasted
def grow_best_first(data: BinnedData, params: GrowerParams, scratch: Scratch, state: GrowerState) -> None:
    """Each leaf's split is made ready, and the one that gains most is taken."""
    nodes = state.nodes
    ready = [(0.0, 0, 0, 0)][:0]
    first, end, depth = signed(0), 1, signed(0)
    for _ in range(params.max_leaves - 1):
        for node in range(first, end):
            for row in state.rows[state.spans[node, 0] : state.spans[node, 1]]:
                scratch.pairs[row] = pair(data.labels[row], weight_of(scratch.pairs[row]))  # As in a new tree.
            expand(data, params, scratch, state, node, depth)
            if nodes.left[node]:
                heapq.heappush(ready, (-nodes.gain[node], node, signed(nodes.left[node]), depth))
                nodes.left[node] = 0
        if not ready:
            return
        _, node, first, depth = heapq.heappop(ready)
        nodes.left[node], end, depth = first, first + 2, depth + 1


@subroutine
def expand(
    data: BinnedData, params: GrowerParams, scratch: Scratch, state: GrowerState, root: int, root_depth: int
) -> None:
    """Split a leaf, and unless leaves are limited, its descendants too, depth first."""
    nodes, spans, stack, used = state.nodes, state.spans, state.stack, state.used
    height = push(stack, 0, root, root_depth, 0, CLASSES_UNKNOWN)
    while height:
        height -= 1
        index, depth, n_constant = stack[height].node, stack[height].depth, stack[height].n_constant
        start, end = spans[index, 0], spans[index, 1]
        rows = state.rows[start:end]
        if len(rows) < 2 * params.min_leaf_rows or depth >= params.max_depth:
            continue
        totals = prepare_pairs(data, params.criterion, scratch, state.weight_scale, rows, stack[height].sums)
        if totals.gain_scale == 0:
            continue
        codes = data.columns.T if DENSE_NODE * len(rows) > len(data.codes) else data.codes
        node = Node(
            rows=rows,
            codes=codes,
            sums=totals.sums,
            padded_classes=totals.padded_classes,
            chance_gain=totals.chance_gain,
        )
        search = find_split(data, params, scratch, node, n_constant, nodes.bitsets, used[BITSETS_END])
        split = search.split
        if depth < TOP_LEVELS:
            for feature in search.tried:
                state.candidates[depth, feature] += 1
        if split.gain < 0:
            continue
        middle = start + partition_rows(rows, codes[:, split.feature], nodes.bitsets, split.test, state.spare_rows)
        left, right = used[N_NODES], used[N_NODES] + 1
        used[N_NODES] += 2
        used[BITSETS_END] += subset_bytes(data.sizes[split.feature]) * data.categorical[split.feature]
        nodes.left[index], nodes.feature[index], nodes.test[index] = left, split.feature, split.test
        nodes.gain[index] = split.gain * totals.gain_scale
        nodes.left[left], spans[left, 0], spans[left, 1] = 0, start, middle
        nodes.left[right], spans[right, 0], spans[right, 1] = 0, middle, end
        if not params.max_leaves:
            left_sums, right_sums = split.left_sums, node.sums - split.left_sums
            if node.padded_classes:
                left_sums = right_sums = CLASSES_UNKNOWN
            height = push(stack, height, right, depth + 1, search.n_constant, right_sums)
            height = push(stack, height, left, depth + 1, search.n_constant, left_sums)


@inline
def push(stack: Array, height: int, node: int, depth: int, n_constant: int, sums: int) -> int:
    pending = stack[height]
    pending.node, pending.depth, pending.n_constant, pending.sums = node, depth, n_constant, sums
    return height + 1
