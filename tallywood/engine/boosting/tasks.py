"""The state of a growing boosted tree, and the tasks that threads share: each takes a shard of the rows or features."""

from typing import NamedTuple

import numpy as np

from tallywood.engine.boosting.histogram import COUNTS, Layout, add_histogram, cumulate_numbers, fill_histogram
from tallywood.engine.boosting.loss import hessian_of
from tallywood.engine.boosting.splitting import CategoryScratch, SplitRules, find_split, no_split
from tallywood.engine.boosting.threads import FIRST_TASK, IDLE, RUNNING, STOP, compare_and_swap, spin_while
from tallywood.engine.criteria import CHANCE_PER_CATEGORY
from tallywood.engine.jit import Array, inline, kernel, signed, subroutine
from tallywood.engine.nodes import Nodes, partition_rows

FILL, PARTITION, SEARCH, UPDATE_SCORES = range(FIRST_TASK, FIRST_TASK + 4)
CATEGORY_SMOOTHING = 10
"""In rows."""
LEAST_SHARED_WORK = 8_000
"""A task of fewer additions is done before another core would have heard of it and answered."""

LEAF_STATE = np.dtype(
    [
        ("sums", "i8"),
        ("n_rows", "i8"),
        ("depth", "i8"),
        ("histogram", "i8"),
        ("left_sums", "i8"),
        ("seed", "i8"),
        ("lower", "f8"),
        ("upper", "f8"),
        ("value", "f8"),
    ]
)
SPLIT_INFO = np.dtype([("gain", "f8"), ("feature", "i8"), ("test", "i8"), ("left_sums", "i8")])
TASK_ARGUMENTS = np.dtype(
    [
        ("parent", "i8"),
        ("smaller", "i8"),
        ("larger", "i8"),
        ("n_fillers", "i8"),
        ("n_nodes", "i8"),
        ("n_features", "i8"),
        ("output", "i8"),
        ("min_leaf_rows", "f8"),
        ("min_hessian", "f8"),
        ("l2", "f8"),
        ("chance_gain", "f8"),
        ("random_cuts", "?"),
    ]
)
"""`chance_gain` is Σ gradient² / Σ Hessian: what a split of pure noise gains, on average."""


class GrowerState(NamedTuple):
    """Everything that the threads of one tree share. It is used again for each round."""

    layout: Layout
    directions: Array
    scores: Array
    gradient_pairs: Array
    features: Array
    """The ones that this tree may use."""
    is_drawn: Array
    """Nodes × features: which of those each node may use."""
    nodes: Nodes
    leaves: Array
    spans: Array
    """Shards × nodes: where the node's rows start and end in `rows`."""
    rows: Array
    spare_rows: Array
    histograms: Array
    shard_histograms: Array
    best_splits: Array
    """Shards × the two children: the best split among that shard's share of the features."""
    subsets: Array
    scratch: CategoryScratch
    arguments: Array
    task_slots: Array


@kernel
def run_worker(state: GrowerState, shard: int) -> None:
    slot, task = state.task_slots[shard], signed(IDLE)
    while task != STOP:
        task = spin_while(slot, IDLE)
        if task >= FIRST_TASK and compare_and_swap(slot, task, RUNNING):
            run_shard(state, task, shard)
            compare_and_swap(slot, RUNNING, IDLE)


@subroutine
def run_task(state: GrowerState, task: int, work: int) -> None:
    """Run every shard of a task. `work` is about how many additions to a histogram it is worth."""
    slots, is_shared = state.task_slots, work >= LEAST_SHARED_WORK
    if task == FILL:
        state.arguments[0].n_fillers = len(slots) if is_shared else 1
    if not is_shared:
        for shard in range(1 if task == FILL else len(slots)):
            run_shard(state, task, shard)
        return
    for shard in range(len(slots)):
        compare_and_swap(slots[shard], IDLE, task)
    for shard in range(len(slots)):
        if compare_and_swap(slots[shard], task, IDLE):
            run_shard(state, task, shard)
    for shard in range(len(slots)):
        spin_while(slots[shard], RUNNING)


@subroutine
def run_shard(state: GrowerState, task: int, shard: int) -> None:
    if task == SEARCH:
        search_children(state, shard)
    elif task == UPDATE_SCORES:
        update_scores(state, state.spans[shard])
    elif task == PARTITION:
        partition_parent(state, state.spans[shard])
    else:
        fill_smaller_child(state, shard)


@inline
def update_scores(state: GrowerState, spans: Array) -> None:
    scores = state.scores[state.arguments[0].output]
    for node in range(state.arguments[0].n_nodes):
        if state.nodes.left[node] == 0:
            value = state.leaves[node].value
            for row in state.rows[spans[node, 0] : spans[node, 1]]:
                scores[row] += value


@inline
def fill_smaller_child(state: GrowerState, shard: int) -> None:
    """A lone filler takes every shard's rows, and leaves no histograms to add up."""
    node, n_fillers = state.arguments[0].smaller, state.arguments[0].n_fillers
    spans = state.spans[shard : shard + len(state.task_slots) // n_fillers, node]
    for span in range(len(spans) if node == 0 else 0):
        for row in range(spans[span, 0], spans[span, 1]):
            state.rows[row] = row
    histogram = state.shard_histograms[shard] if shard else state.histograms[state.leaves[node].histogram]
    fill_histogram(state.layout, state.gradient_pairs, state.rows, spans, histogram)


@inline
def partition_parent(state: GrowerState, spans: Array) -> None:
    nodes, node = state.nodes, state.arguments[0].parent
    start, end, left = spans[node, 0], spans[node, 1], nodes.left[node]
    column, spare = state.layout.columns[nodes.feature[node]], state.spare_rows[start:]
    middle = start + partition_rows(state.rows[start:end], column, nodes.bitsets, nodes.test[node], spare)
    spans[left, 0], spans[left, 1], spans[left + 1, 0], spans[left + 1, 1] = start, middle, middle, end


@inline
def search_children(state: GrowerState, shard: int) -> None:
    """Finish both children's histograms for this shard's share of the features, and search them."""
    arguments, n_shards, n_features = state.arguments[0], len(state.task_slots), state.arguments[0].n_features
    features = state.features[n_features * shard // n_shards : n_features * (shard + 1) // n_shards]
    finish_histograms(state, features)
    scratch = CategoryScratch(
        order=state.scratch.order[shard], keys=state.scratch.keys[shard], running=state.scratch.running[shard]
    )
    for node in range(min(arguments.smaller, arguments.larger), max(arguments.smaller, arguments.larger) + 1):
        rules, split = split_rules(state, node), no_split()
        if 2 * rules.min_hessian <= hessian_of(rules.sums):
            histogram, subset = state.histograms[state.leaves[node].histogram], state.subsets[shard, node & 1]
            split = find_split(state.layout, histogram, features, rules, scratch, subset)
        best = state.best_splits[shard, node & 1]
        best.gain, best.feature, best.test, best.left_sums = split.gain, split.feature, split.test, split.left_sums


@inline
def finish_histograms(state: GrowerState, features: Array) -> None:
    """Add up the shards' parts of the smaller child's, and take it from the parent's to leave the larger child's."""
    arguments, start, end = (
        state.arguments[0],
        state.layout.offsets[features[0]],
        state.layout.offsets[features[-1] + 1],
    )
    smaller = state.histograms[state.leaves[arguments.smaller].histogram]
    for other in range(1, arguments.n_fillers):
        add_histogram(smaller, state.shard_histograms[other], start, end, 1)
    cumulate_numbers(state.layout, smaller, features)
    if arguments.larger != arguments.smaller:
        add_histogram(state.histograms[state.leaves[arguments.larger].histogram], smaller, start, end, -1)


@inline
def split_rules(state: GrowerState, node: int) -> SplitRules:
    arguments, leaf = state.arguments[0], state.leaves[node]
    hessian = hessian_of(leaf.sums)
    per_row = hessian / max(leaf.n_rows, 1)
    # Without counts, a side's rows are read from its share of the Hessian, as in LightGBM.
    for_rows = 0.0 if state.histograms.shape[1] > COUNTS else (arguments.min_leaf_rows - 0.5) * per_row
    return SplitRules(
        sums=leaf.sums,
        n_rows=leaf.n_rows,
        min_rows=int(arguments.min_leaf_rows + 0.5),
        min_hessian=int(min(max(for_rows, arguments.min_hessian, 1.0), 2.0**30)),
        l2=arguments.l2,
        category_smoothing=CATEGORY_SMOOTHING * per_row,
        category_penalty=CHANCE_PER_CATEGORY * arguments.chance_gain * hessian,
        lower=leaf.lower,
        upper=leaf.upper,
        random_cuts=arguments.random_cuts,
        seed=leaf.seed,
        is_drawn=state.is_drawn[node],
        directions=state.directions,
    )
