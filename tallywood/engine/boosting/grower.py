"""Grow one boosted tree, best leaf first.

After a split only the smaller child's histogram is filled; the other's is what remains of the parent's.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from tallywood.arrays import Floats, Integers
from tallywood.engine.boosting.histogram import Layout
from tallywood.engine.boosting.loss import PairScale, gradient_of, hessian_of, pack_gradients
from tallywood.engine.boosting.splitting import CategoryScratch
from tallywood.engine.boosting.tasks import (
    FILL,
    LEAF_STATE,
    PARTITION,
    SEARCH,
    SPLIT_INFO,
    TASK_ARGUMENTS,
    UPDATE_SCORES,
    GrowerState,
    run_task,
    run_worker,
)
from tallywood.engine.boosting.threads import STOP, new_task_slots
from tallywood.engine.criteria import BIN_ROOM
from tallywood.engine.jit import Array, inline, kernel, pasted, signed, subroutine
from tallywood.engine.monotonic import make_monotonic, split_direction
from tallywood.engine.nodes import (
    FIRST_SUBSET,
    TEST_BYTES,
    TOP_LEVELS,
    Grown,
    Nodes,
    breadth_first,
    compact,
    new_nodes,
    subset_bytes,
)
from tallywood.engine.numerics import random_below

MIN_HESSIAN = 1e-3
CELLS_PER_SHARD = 30_000
"""With fewer cells of the table than this each, threads spend more time waiting than they save."""


class TreeParams(NamedTuple):
    """An int in place of a float would compile the grower again."""

    max_leaves: int
    max_depth: int
    min_leaf_rows: float
    l2: float
    colsample_bynode: float = 1.0
    """The share of the tree's features that each node draws."""
    random_cuts: bool = False
    """Each node tries one random threshold for each number, as extremely randomised trees do."""


class TreeGrower:
    """Grows a tree on whatever `gradients` and `hessians` hold, with memory and threads that serve every round.

    `scores` is outputs × rows, and `seeds` has a random state for each output. Growers that share both can take
    a round's outputs in any order, and the trees stay the same. `params` may change between trees, but not to more
    leaves. `counts_rows` takes longer, and is for rows of unequal weight, which their Hessians do not count.
    """

    def __init__(
        self,
        layout: Layout,
        directions: Integers,
        scores: Floats,
        seeds: Integers,
        params: TreeParams,
        n_features: int,
        threads: int,
        counts_rows: bool,
    ) -> None:
        n_rows, n_nodes = len(layout.codes), 2 * params.max_leaves
        n_shards = max(min(threads, n_features, layout.codes.size // CELLS_PER_SHARD), 1)
        spans = np.zeros((n_shards, n_nodes, 2), np.uint32)
        bounds = np.arange(n_shards + 1) * n_rows // n_shards
        spans[:, 0, 0], spans[:, 0, 1] = bounds[:-1], bounds[1:]
        histogram_shape = (1 + counts_rows, layout.n_bins + 8)
        self.params, self.seeds = params, seeds
        self.gradients, self.hessians = np.empty((2, n_rows), np.float32)
        self.state = GrowerState(
            layout=layout,
            directions=directions,
            scores=scores,
            gradient_pairs=np.empty(n_rows, np.int64),
            features=np.empty(len(layout.categorical), np.uint16),
            is_drawn=np.ones((n_nodes, len(layout.categorical)), np.bool_),
            # Every leaf keeps its best subset ready, so there is room for one per node, not per split.
            nodes=new_nodes(2 * n_nodes, np.diff(layout.offsets).astype(np.int32), layout.categorical),
            leaves=np.zeros(n_nodes, LEAF_STATE),
            spans=spans,
            rows=np.empty(n_rows, np.uint32),
            spare_rows=np.empty(n_rows, np.uint32),
            histograms=np.empty((params.max_leaves, *histogram_shape), np.int64),
            shard_histograms=np.empty((n_shards, *histogram_shape), np.int64),
            best_splits=np.zeros((n_shards, 2), SPLIT_INFO),
            subsets=np.zeros((n_shards, 2, TEST_BYTES), np.uint8),
            scratch=CategoryScratch(
                order=np.zeros((n_shards, BIN_ROOM), np.uint8),
                keys=np.zeros((n_shards, BIN_ROOM), np.int32),
                running=np.zeros((n_shards, BIN_ROOM), np.int64),
            ),
            arguments=np.zeros(1, TASK_ARGUMENTS),
            task_slots=new_task_slots(n_shards),
        )

    @contextmanager
    def thread_pool(self) -> Iterator[None]:
        """Keep a worker ready for each shard but the caller's own."""
        slots = self.state.task_slots
        with ThreadPoolExecutor(len(slots)) as pool:
            try:
                workers = [pool.submit(run_worker, self.state, shard) for shard in range(1, len(slots))]
                yield
            finally:
                slots[:, 0] = STOP
        for worker in workers:
            worker.result()

    def grow(self, features: Integers, output: int, max_step: float, rate: float) -> Grown:
        """A tree of Newton steps that splits on these features, given in rising order.

        The rows' scores for that output move by this share of their step.
        """
        if self.params.max_leaves > len(self.state.histograms):
            raise ValueError("a tree cannot have more leaves than its grower was made for")
        random = self.seeds[output : output + 1]
        return grow_tree(
            self.state, self.gradients, self.hessians, features, self.params, random, output, max_step, rate
        )


@kernel
def grow_tree(
    state: GrowerState,
    gradients: Array,
    hessians: Array,
    features: Array,
    params: TreeParams,
    random: Array,
    output: int,
    max_step: float,
    rate: float,
) -> Grown:
    scale = pack_gradients(gradients, hessians, state.gradient_pairs)
    for index in range(len(features)):
        state.features[index] = features[index]
    arguments = state.arguments[0]
    arguments.n_features, arguments.output = len(features), output
    arguments.min_leaf_rows, arguments.min_hessian = params.min_leaf_rows, MIN_HESSIAN * scale.hessian
    arguments.l2, arguments.random_cuts = min(params.l2 * scale.hessian, 2.0**40), params.random_cuts
    bitsets_end = grow_nodes(state, params, random)
    tree = finish_tree(state, params, scale, bitsets_end, max_step)
    for node in range(arguments.n_nodes):
        if state.nodes.left[node] == 0:
            state.leaves[node].value = rate * tree.scores[state.nodes.test[node], 0]
    run_task(state, signed(UPDATE_SCORES), len(gradients))
    return tree


@pasted
def grow_nodes(state: GrowerState, params: TreeParams, random: Array) -> int:
    """Sets `n_nodes` in the arguments, and gives the end of the nodes' subsets in `bitsets`."""
    nodes, leaves, arguments = state.nodes, state.leaves, state.arguments[0]
    start_root(state)
    n_nodes = signed(1)
    bitsets_end = search_new_leaves(state, params, random, signed(0), n_nodes, signed(FIRST_SUBSET))
    while n_nodes < 2 * params.max_leaves - 1:
        parent = leaf_with_most_gain(nodes, n_nodes)
        if parent < 0:
            break
        left, right = n_nodes, n_nodes + 1
        n_nodes += 2
        split_leaf(state, parent, left)
        if n_nodes < 2 * params.max_leaves - 1 and leaves[left].depth < params.max_depth:
            smaller, larger = (left, right) if leaves[left].n_rows <= leaves[right].n_rows else (right, left)
            arguments.smaller, arguments.larger = smaller, larger
            leaves[smaller].histogram, leaves[larger].histogram = n_nodes // 2, leaves[parent].histogram
            bitsets_end = search_new_leaves(state, params, random, left, n_nodes, bitsets_end)
    arguments.n_nodes = n_nodes
    return bitsets_end


@pasted
def finish_tree(state: GrowerState, params: TreeParams, scale: PairScale, bitsets_end: int, max_step: float) -> Grown:
    """Give each leaf its Newton step, −G / (H + λ)."""
    nodes, n_nodes = state.nodes, state.arguments[0].n_nodes
    order = breadth_first(nodes.left[:n_nodes])
    values, hessians = np.empty((n_nodes + 1) // 2), np.empty((n_nodes + 1) // 2)
    candidates = np.zeros((TOP_LEVELS, len(state.features)), np.int32)
    n_leaves, is_constrained = 0, False
    for node in order:
        leaf = state.leaves[node]
        if nodes.left[node]:
            nodes.gain[node] *= scale.hessian / scale.gradient**2
            is_constrained |= state.directions[nodes.feature[node]] != 0
            if leaf.depth < TOP_LEVELS:
                for feature in state.features[: state.arguments[0].n_features]:
                    candidates[leaf.depth, feature] += state.is_drawn[node, feature]
        else:
            hessians[n_leaves] = max(hessian_of(leaf.sums) / scale.hessian + params.l2, MIN_HESSIAN)
            step = -gradient_of(leaf.sums) / scale.gradient / hessians[n_leaves]
            values[n_leaves] = min(max(step, -max_step), max_step)
            nodes.test[node], nodes.cover[node] = n_leaves, leaf.n_rows
            n_leaves += 1
    tree = compact(nodes, order, bitsets_end, values.reshape(n_leaves, 1), candidates)
    if is_constrained:
        make_monotonic(tree.feature, tree.test, state.directions, values, hessians)
    return tree


@inline
def start_root(state: GrowerState) -> None:
    sums, squares = 0, 0
    for row in range(len(state.gradient_pairs)):
        gradient = gradient_of(state.gradient_pairs[row])
        sums += state.gradient_pairs[row]
        squares += gradient * gradient
    arguments, root = state.arguments[0], state.leaves[0]
    arguments.chance_gain, arguments.smaller, arguments.larger = squares / max(hessian_of(sums), 1), 0, 0
    start_leaf(state, signed(0), sums, signed(0))
    root.histogram, root.lower, root.upper = 0, -np.inf, np.inf


@inline
def split_leaf(state: GrowerState, node: int, left: int) -> None:
    parent = state.leaves[node]
    state.nodes.left[node], state.arguments[0].parent = left, node
    run_task(state, signed(PARTITION), parent.n_rows)
    start_leaf(state, left, parent.left_sums, parent.depth + 1)
    start_leaf(state, left + 1, parent.sums - parent.left_sums, parent.depth + 1)
    bound_children(state, node, left)


@inline
def start_leaf(state: GrowerState, node: int, sums: int, depth: int) -> None:
    leaf = state.leaves[node]
    leaf.sums, leaf.n_rows, leaf.depth = sums, 0, depth
    for shard in range(len(state.task_slots)):
        leaf.n_rows += state.spans[shard, node, 1] - state.spans[shard, node, 0]
    state.nodes.left[node], state.nodes.gain[node] = 0, 0.0


@inline
def bound_children(state: GrowerState, node: int, left: int) -> None:
    """After a monotonic split, neither side is credited with gains from values far beyond the other side's.

    The bounds only steer the search, so they can overlap: `make_monotonic` finds the best boundary once the leaves
    are known. Fixing it midway between the sides now gives a higher held-out loss.
    """
    parent = state.leaves[node]
    for child in (left, left + 1):
        state.leaves[child].lower, state.leaves[child].upper = parent.lower, parent.upper
    direction = split_direction(state.directions, state.nodes.feature[node], state.nodes.test[node])
    if direction:
        low, high = (left, left + 1) if direction > 0 else (left + 1, left)
        low_value, high_value = bounded_value(state, low), bounded_value(state, high)
        gap = high_value - low_value
        state.leaves[low].upper = min(high_value + gap, parent.upper)
        state.leaves[high].lower = max(low_value - gap, parent.lower)


@inline
def bounded_value(state: GrowerState, node: int) -> float:
    leaf = state.leaves[node]
    return min(max(-gradient_of(leaf.sums) / (hessian_of(leaf.sums) + state.arguments[0].l2), leaf.lower), leaf.upper)


@inline
def leaf_with_most_gain(nodes: Nodes, n_nodes: int) -> int:
    best, best_gain = -1, 0.0
    for node in range(n_nodes):
        if (nodes.left[node] == 0) & (nodes.gain[node] > best_gain):
            best, best_gain = node, nodes.gain[node]
    return best


@subroutine
def search_new_leaves(
    state: GrowerState, params: TreeParams, random: Array, first: int, end: int, bitsets_end: int
) -> int:
    """Give each leaf its best split; gives the new end of `bitsets`."""
    nodes, layout, arguments = state.nodes, state.layout, state.arguments[0]
    for node in range(first, end):
        state.leaves[node].seed = random_below(random, 1 << 31)
        draw_features(state.features[: arguments.n_features], params.colsample_bynode, random, state.is_drawn[node])
    run_task(state, signed(FILL), state.leaves[arguments.smaller].n_rows * layout.codes.shape[1])
    run_task(state, signed(SEARCH), 2 * signed(layout.offsets[-1]))
    for node in range(first, end):
        splits, best = state.best_splits[:, node & 1], 0
        for shard in range(len(splits)):
            best = shard if splits[shard].gain > splits[best].gain else best
        split, leaf = splits[best], state.leaves[node]
        if split.gain > 0:
            nodes.gain[node] = regularised_gain(split.gain, leaf.sums, arguments.l2)
            nodes.feature[node], nodes.test[node], leaf.left_sums = split.feature, split.test, split.left_sums
            if layout.categorical[split.feature]:
                nodes.test[node] = bitsets_end
                n_codes = layout.offsets[split.feature + 1] - layout.offsets[split.feature]
                for byte in state.subsets[best, node & 1, : subset_bytes(signed(n_codes))]:
                    nodes.bitsets[bitsets_end] = byte
                    bitsets_end += 1
    return bitsets_end


@inline
def draw_features(features: Array, share: float, random: Array, is_drawn: Array) -> None:
    n_wanted = max(int(share * len(features) + 0.5), 1)
    for index, feature in enumerate(features):
        is_drawn[feature] = share == 1 or random_below(random, len(features) - index) < n_wanted
        n_wanted -= is_drawn[feature]


@inline
def regularised_gain(variance_gain: float, sums: int, l2: float) -> float:
    """G_left² / (H_left + λ) + G_right² / (H_right + λ) − G² / (H + λ)."""
    gradient, hessian = float(gradient_of(sums)), hessian_of(sums) + l2
    return (variance_gain - gradient * gradient * l2 / hessian) / (hessian + l2)
