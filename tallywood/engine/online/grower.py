"""One tree of an online forest (Saffari et al. 2009), learning a row at a time, and the random tests that it tries."""

import numpy as np

from tallywood.engine.jit import Array, inline, kernel, signed, subroutine
from tallywood.engine.nodes import FIRST_SUBSET, TEST_BYTES, goes_right, threshold_test
from tallywood.engine.numerics import random_below
from tallywood.engine.online.state import (
    EVER,
    N_ENTRIES,
    N_NODES,
    NONE,
    TRIED,
    GrowerState,
    Nodes,
    Stream,
    TreeParams,
    add_entry,
    child_for,
    find_leaf,
    has_drifted,
    new_leaf,
    note_error,
    reset_tree,
)

SUBSETS = 512
"""Tests of categories: one for each code alone, then as many random halves."""
FEATURE_DRAWS = 4


def random_subsets(random: np.random.Generator) -> Array:
    """Laid out as threshold tests are: in pairs, of which the second sends missing values right."""
    right = np.repeat(np.vstack([np.eye(256, dtype=np.bool_), random.random((SUBSETS - 256, 256)) < 0.5]), 2, axis=0)
    right[:, 0] = np.arange(len(right)) % 2
    return np.packbits(right, bitorder="little")


@inline
def try_tests(state: GrowerState, stream: Stream, row: int, leaf: int, rights: Array, random: Array) -> None:
    nodes = state.nodes
    if nodes.seen[leaf] == 0:
        draw_tests(state, stream, row, leaf, random)
    for index in range(nodes.tried_tests.shape[1]):
        code = stream.codes[row, nodes.tried_features[leaf, index]]
        rights[index] = goes_right(stream.bitsets, nodes.tried_tests[leaf, index], code)
        nodes.met_missing[leaf, index] |= code == 0


@subroutine
def draw_tests(state: GrowerState, stream: Stream, row: int, leaf: int, random: Array) -> None:
    """Tests near the row at hand: in a deep leaf, most others would send every row the same way."""
    nodes, entry = state.nodes, state.nodes.first_entry[leaf]
    while entry != NONE:
        state.entries.sums[entry, :EVER] = 0
        entry = state.entries.following[entry]
    nodes.weights[leaf, :EVER], nodes.squares[leaf], nodes.met_missing[leaf] = 0, 0, False
    for index in range(nodes.tried_tests.shape[1]):
        feature = test = 0
        for _ in range(FEATURE_DRAWS):
            feature = random_below(random, len(stream.sizes))
            if stream.categorical[feature]:
                subset = signed(stream.codes[row, feature]) if index % 2 else 256 + random_below(random, SUBSETS - 256)
                test = FIRST_SUBSET + 2 * subset * TEST_BYTES
            else:
                test = threshold_test(draw_cut(nodes, stream, row, feature, random), False)
            if test:
                break
        # A test for missing values alone must not send them the way of all others.
        missing_right = random_below(random, 2) if 0 < test != FIRST_SUBSET else test > 0
        nodes.tried_features[leaf, index], nodes.tried_tests[leaf, index] = feature, test + missing_right * TEST_BYTES


@inline
def draw_cut(nodes: Nodes, stream: Stream, row: int, feature: int, random: Array) -> int:
    """A last left code between the row's and a random one that its path leaves open; 0 if there is none."""
    low, high, node = 0, signed(stream.sizes[feature]) - 1, signed(0)
    while nodes.left[node]:
        child = child_for(nodes, stream, row, node)
        if nodes.feature[node] == feature:
            cut = nodes.test[node] // (2 * TEST_BYTES)
            low, high = (low, min(high, cut)) if child == nodes.left[node] else (max(low, cut), high)
        node = child
    if high - low < 2:
        return 0
    far = low + 1 + random_below(random, high - low - 1)
    if stream.codes[row, feature] == 0:
        return far * random_below(random, 2)
    near = min(max(stream.codes[row, feature] - random_below(random, 2), low + 1), high - 1)
    return min(near, far) + random_below(random, abs(far - near) + 1)


PATIENCE = 4
"""Times the rows that a split needs, after which tests that led to none are drawn anew."""
MIN_SIDE_SHARE = 1e-6
"""Of a leaf's weight. The left side is found by subtraction, so a lighter one would be mostly rounding."""


@kernel
def learn_rows(
    state: GrowerState, stream: Stream, repeats: Array, start: int, params: TreeParams, random: Array
) -> int:
    """Learn each row so many times, from the stream's first and round. Gives how many fitted into the arrays."""
    nodes, rights = state.nodes, np.ones(state.nodes.weights.shape[1])
    for step in range(start, len(repeats)):
        if state.used[N_NODES] + 2 > len(nodes.left) or state.used[N_ENTRIES] + stream.n_classes + 2 > len(
            state.entries.leaf
        ):
            return step
        row = (stream.first + step) % len(repeats)
        if repeats[step] == 0:
            if params.replant and state.used[N_NODES]:
                note_error(state.drift, error_on(state, stream, row), stream.n_classes > 0)
            continue
        if state.used[N_NODES] == 0 or has_drifted(state.drift):
            reset_tree(state)
        position = find_leaf(nodes, stream, row)
        leaf = position.leaf
        may_split = position.depth < params.max_depth and state.used[N_NODES] < 2 * params.max_leaves - 1
        if may_split:
            try_tests(state, stream, row, leaf, rights, random)
            nodes.seen[leaf] += repeats[step]
        add_row(state, stream, row, leaf, repeats[step] * stream.weights[row], rights)
        if may_split and nodes.seen[leaf] > params.min_split_rows:
            consider_split(state, leaf, stream.n_classes, params)
    return len(repeats)


@subroutine
def error_on(state: GrowerState, stream: Stream, row: int) -> float:
    """Whether the tree's class is wrong, or how far off its value is."""
    entries, leaf = state.entries, find_leaf(state.nodes, stream, row).leaf
    top = entry = state.nodes.first_entry[leaf]
    while entry != NONE:
        top = entry if entries.sums[entry, EVER] > entries.sums[top, EVER] else top
        entry = entries.following[entry]
    if stream.n_classes:
        return 1.0 * (entries.output[top] != stream.outputs[row])
    return abs(entries.sums[top, EVER] / state.nodes.weights[leaf, EVER] - stream.amounts[row])


@inline
def add_row(state: GrowerState, stream: Stream, row: int, leaf: int, weight: float, rights: Array) -> None:
    nodes, entries, amount = state.nodes, state.entries, stream.amounts[row]
    entry = signed(nodes.first_entry[leaf])
    while entry != NONE and entries.output[entry] != stream.outputs[row]:
        entry = entries.following[entry]
    if entry == NONE:
        entry = state.used[N_ENTRIES]
        state.used[N_ENTRIES] += 1
        add_entry(state, entry, leaf, stream.outputs[row], 0.0)
    before = nodes.weights[leaf, TRIED]
    if before > 0 and not stream.n_classes:
        nodes.squares[leaf] += (amount - entries.sums[entry, TRIED] / before) ** 2 * before / (before + weight) * weight
    for index in range(len(rights)):
        nodes.weights[leaf, index] += weight * rights[index]
        entries.sums[entry, index] += weight * amount * rights[index]


@subroutine
def consider_split(state: GrowerState, leaf: int, n_classes: int, params: TreeParams) -> None:
    nodes = state.nodes
    impurity = gini(state, leaf) if n_classes else nodes.squares[leaf]
    best, best_gain = NONE, params.min_gain * impurity
    for index in range(nodes.tried_tests.shape[1] if impurity > 0 else 0):
        gain = gain_of(state, leaf, index)
        if gain > best_gain:
            best, best_gain = index, gain
    if best != NONE:
        state.gains[nodes.tried_features[leaf, best]] += best_gain
        split(state, leaf, best, n_classes)
    elif nodes.seen[leaf] > PATIENCE * params.min_split_rows:
        nodes.seen[leaf] = 0


@inline
def gini(state: GrowerState, leaf: int) -> float:
    entry, total, impurity = state.nodes.first_entry[leaf], state.nodes.weights[leaf, TRIED], 0.0
    while entry != NONE:
        impurity += state.entries.sums[entry, TRIED] * (1 - state.entries.sums[entry, TRIED] / total)
        entry = state.entries.following[entry]
    return impurity


@inline
def gain_of(state: GrowerState, leaf: int, index: int) -> float:
    """The fall in Gini impurity or in squared error: both are the weighted squared gap between the sides' means."""
    total, right = state.nodes.weights[leaf, TRIED], state.nodes.weights[leaf, index]
    if min(right, total - right) <= MIN_SIDE_SHARE * total:
        return 0.0
    entry, sums, gap = state.nodes.first_entry[leaf], state.entries.sums, 0.0
    while entry != NONE:
        gap += (sums[entry, index] / right - (sums[entry, TRIED] - sums[entry, index]) / (total - right)) ** 2
        entry = state.entries.following[entry]
    return gap * (right / total) * (total - right)


@inline
def split(state: GrowerState, leaf: int, index: int, n_classes: int) -> None:
    """The children inherit the sums of their side. The left one takes over the leaf's entries."""
    nodes, entries = state.nodes, state.entries
    total, right_weight = nodes.weights[leaf, TRIED], nodes.weights[leaf, index]
    left, right = new_leaf(state, total - right_weight), new_leaf(state, right_weight)
    test = nodes.tried_tests[leaf, index]
    if not nodes.met_missing[leaf, index]:
        test = test - test % (2 * TEST_BYTES) + (2 * right_weight > total) * TEST_BYTES
    nodes.left[leaf], nodes.feature[leaf], nodes.test[leaf] = left, nodes.tried_features[leaf, index], test
    entry = signed(nodes.first_entry[leaf])
    while entry != NONE:
        following, output, on_right = entries.following[entry], entries.output[entry], entries.sums[entry, index]
        on_left = entries.sums[entry, TRIED] - on_right
        if on_left > 0 or not n_classes:
            add_entry(state, entry, left, output, on_left)
        if on_right > 0 or not n_classes:
            add_entry(state, state.used[N_ENTRIES], right, output, on_right)
            state.used[N_ENTRIES] += 1
        entry = following
