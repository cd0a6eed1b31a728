"""An online tree, growing and stored, and its bins: edges are never moved, so splits keep their thresholds."""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from tallywood.arrays import Bytes, Floats, Integers
from tallywood.engine.binning import MAX_BINS, Bins
from tallywood.engine.jit import Array
from tallywood.engine.nodes import FIRST_SUBSET, LEAF, TEST_BYTES, breadth_first
from tallywood.engine.online.grower import learn_rows
from tallywood.engine.online.state import (
    DRIFT_SIZE,
    EVER,
    NONE,
    GrowerState,
    Nodes,
    OutputSums,
    Stream,
    TreeParams,
    sum_covers,
)
from tallywood.ensemble.members.online import Memory, OnlineTrees
from tallywood.tables.preparing.examples import Examples

FIRST_EDGES = 96
"""The first rows get this many. The rest are kept for values that turn up later."""
CROWD = 8
"""A bin is cut again if it holds one in this many of a batch's distinct values, and at least this many.

A batch may take one in this many of the edges that are left.
"""


def widened(bins: Bins | None, examples: Examples) -> Bins:
    """The bins, with more edges where the new rows need them."""
    known = np.split(bins.edges, bins.starts[1:-1]) if bins else [np.empty(0)] * examples.n_features
    edges = [
        np.empty(0) if n_categories else _with_new_edges(old, column)
        for old, column, n_categories in zip(known, examples.matrix.T, examples.categories, strict=True)
    ]
    starts = np.cumsum([0, *map(len, edges)], dtype=np.int64)
    return Bins(np.concatenate(edges), starts, examples.categories.astype(np.int32))


def _with_new_edges(edges: Floats, column: Floats) -> Floats:
    values = np.sort(column[np.isfinite(column)])
    distinct = np.unique(values)
    # Half by rows and half by distinct values, so that a value in most rows cannot use up the edges.
    wanted = np.setdiff1d([*_spread(values, FIRST_EDGES // 2), *_spread(distinct, FIRST_EDGES // 2)], edges)
    if len(distinct) > 1:
        wanted = wanted[wanted < distinct[-1]]
    quota = max(FIRST_EDGES - len(edges), math.ceil((MAX_BINS - 1 - len(edges)) / CROWD))
    if len(edges) < FIRST_EDGES:
        return np.union1d(edges, _spread(wanted, quota))
    counts = np.bincount(edges.searchsorted(distinct), minlength=len(edges) + 1)
    crowded = counts[edges.searchsorted(wanted)] >= max(len(distinct) / CROWD, CROWD)
    reach = edges[-1] / CROWD - edges[0] / CROWD
    outside = (wanted - reach > edges[-1]) | (wanted + reach < edges[0])
    return np.union1d(edges, _spread(wanted[crowded | outside], quota))


def _spread(ordered: Floats, count: int) -> Floats:
    """At most this many, evenly spaced."""
    return ordered if len(ordered) <= count else ordered[(2 * np.arange(count) + 1) * len(ordered) // (2 * count)]


class Recoding:
    """Turns tests on the codes of earlier bins into the same tests on widened ones."""

    def __init__(self, old: Bins, new: Bins) -> None:
        self.keeps_kinds = np.array_equal(old.categorical, new.categorical)
        """False where a column that was empty has its first categories."""
        self._cuts = np.zeros((len(new.categories), MAX_BINS + 1), np.int64)
        pairs = zip(np.split(old.edges, old.starts[1:-1]), np.split(new.edges, new.starts[1:-1]), strict=True)
        for cuts, (before, after) in zip(self._cuts, pairs, strict=True):
            cuts[1 : len(before) + 1] = after.searchsorted(before) + 1

    def __call__(self, features: Integers, tests: Integers) -> Integers:
        cuts = np.where(tests < FIRST_SUBSET, tests // (2 * TEST_BYTES), 0)
        return tests + (self._cuts[features, cuts] - cuts) * 2 * TEST_BYTES


Arrays = TypeVar("Arrays", Nodes, OutputSums)
LEAF_FIELDS = ("seen", "squares", "tried_features", "tried_tests", "met_missing", "weights")
"""What Nodes and Memory share."""
LEAST_COVER = 1e-20


class StoredTree(NamedTuple):
    feature: Integers
    test: Integers
    cover: Floats
    memory: Memory


def new_tree(n_features: int, n_tests: int, n_nodes: int = 0) -> GrowerState:
    """A tree that has learnt nothing."""
    nodes = Nodes(
        left=np.zeros(n_nodes, np.int32),
        feature=np.zeros(n_nodes, np.uint16),
        test=np.zeros(n_nodes, np.uint32),
        first_entry=np.zeros(n_nodes, np.int32),
        seen=np.zeros(n_nodes, np.int64),
        squares=np.zeros(n_nodes),
        tried_features=np.zeros((n_nodes, n_tests), np.uint16),
        tried_tests=np.zeros((n_nodes, n_tests), np.uint16),
        met_missing=np.zeros((n_nodes, n_tests), np.bool_),
        weights=np.zeros((n_nodes, n_tests + 2)),
    )
    entries = OutputSums(
        following=np.zeros(0, np.int32),
        leaf=np.zeros(0, np.int32),
        output=np.zeros(0, np.int32),
        sums=np.zeros((0, n_tests + 2)),
    )
    return GrowerState(
        nodes=nodes, entries=entries, used=np.zeros(2, np.int64), drift=np.zeros(DRIFT_SIZE), gains=np.zeros(n_features)
    )


def resume(trees: OnlineTrees, index: int, recode: Recoding, outputs: Integers) -> GrowerState:
    """One of the trees, ready for more rows. `outputs` is the new number of each of its outputs."""
    tree, memory = trees.tree(index), trees.memories[index]
    nodes = new_tree(0, memory.tried_tests.shape[1], len(tree)).nodes
    leaves, splits = np.flatnonzero(tree.left == 0), np.flatnonzero(tree.left)
    nodes.left[:], nodes.feature[:] = tree.left, tree.feature
    nodes.test[splits] = recode(tree.feature[splits], trees.test[trees.starts[index] + splits])
    for name in LEAF_FIELDS:
        getattr(nodes, name)[leaves] = getattr(memory, name)
    nodes.seen[leaves] *= recode.keeps_kinds
    trying = np.flatnonzero(nodes.seen)
    nodes.tried_tests[trying] = recode(nodes.tried_features[trying], nodes.tried_tests[trying])

    firsts = np.flatnonzero(np.diff(memory.tally_leaves, prepend=NONE))
    nodes.first_entry[leaves] = firsts
    following = np.arange(1, len(memory.sums) + 1, dtype=np.int32)
    following[firsts - 1] = NONE
    owners, renumbered = leaves[memory.tally_leaves].astype(np.int32), outputs[memory.tally_outputs].astype(np.int32)
    entries = OutputSums(following=following, leaf=owners, output=renumbered, sums=memory.sums.copy())
    return GrowerState(
        nodes=nodes,
        entries=entries,
        used=np.array([len(tree), len(following)]),
        drift=memory.health.copy(),
        gains=memory.gains.copy(),
    )


def learn(state: GrowerState, stream: Stream, repeats: Bytes, tree_params: TreeParams, random: Array) -> StoredTree:
    done = 0
    while done < len(repeats):
        n_nodes, n_entries = 2 * state.used + min(len(repeats) // 8, 2_000) + stream.n_classes + 2
        state = state._replace(nodes=_with_room(state.nodes, n_nodes), entries=_with_room(state.entries, n_entries))
        done = learn_rows(state, stream, repeats, done, tree_params, random)
    return _store(state)


def _with_room(arrays: Arrays, length: int) -> Arrays:
    def longer(array: Array) -> Array:
        return np.concatenate([array, np.zeros((max(length - len(array), 0), *array.shape[1:]), array.dtype)])

    return type(arrays)(*map(longer, arrays))


def _store(state: GrowerState) -> StoredTree:
    nodes, entries = state.nodes, state.entries
    order = breadth_first(nodes.left)
    is_leaf = nodes.left[order] == 0
    leaves = order[is_leaf]
    places = np.full(len(nodes.left), NONE, np.int32)
    places[leaves] = np.arange(len(leaves))
    owners = places[entries.leaf[: state.used[1]]]
    kept = np.lexsort((entries.output[: len(owners)], owners))[np.count_nonzero(owners == NONE) :]
    memory = Memory(
        **{name: getattr(nodes, name)[leaves] for name in LEAF_FIELDS},
        tally_leaves=owners[kept],
        tally_outputs=entries.output[kept],
        sums=entries.sums[kept],
        health=state.drift,
        gains=state.gains,
    )
    cover = np.zeros(len(order))
    cover[is_leaf] = np.maximum(memory.weights[:, EVER] / memory.weights[:, EVER].sum(), LEAST_COVER)
    sum_covers(cover, is_leaf)
    return StoredTree(
        feature=np.where(is_leaf, LEAF, nodes.feature[order]), test=nodes.test[order], cover=cover, memory=memory
    )


def join(bins: Bins, subsets: Bytes, stored: Sequence[StoredTree], n_outputs: int, rows_learnt: int) -> OnlineTrees:
    features, tests, covers, memories = zip(*stored, strict=True)
    feature, test = np.concatenate(features), np.concatenate(tests)
    outputs = np.concatenate([memory.tally_outputs for memory in memories])
    means = np.concatenate([memory.sums[:, EVER] / memory.weights[memory.tally_leaves, EVER] for memory in memories])
    sizes = np.concatenate([np.bincount(memory.tally_leaves) for memory in memories])
    # A leaf of one class needs no row of values: its test is that class.
    mixed = (sizes > 1) | (n_outputs == 1)
    rows = np.cumsum(mixed) - 1
    test[feature == LEAF] = np.where(mixed, rows + (n_outputs if n_outputs > 1 else 0), outputs[np.cumsum(sizes) - 1])
    values, in_mixed = np.zeros((rows[-1] + 1, n_outputs)), np.repeat(mixed, sizes)
    values[np.repeat(rows, sizes)[in_mixed], outputs[in_mixed]] = means[in_mixed]
    starts = np.cumsum([0, *map(len, features)], dtype=np.int64)
    cover = (np.concatenate(covers) * rows_learnt).astype(np.float32)
    firsts = np.zeros(len(stored), np.int32)
    return OnlineTrees(bins, starts, feature, test, cover, subsets, values, firsts, n_outputs, memories, rows_learnt)
