"""The random tests that a leaf of an online tree tries.

One tree of an online forest (Saffari et al. 2009), learning a row at a time.
"""

import numpy as np

from tallywood.engine.jit import Array, inline, kernel, signed, subroutine
from tallywood.engine.nodes import FIRST_SUBSET, TEST_BYTES, goes_right, threshold_test
from tallywood.engine.numerics import random_below
from tallywood.engine.online.state import (
    EVER,
    NONE,
    TRIED,
    Habit,
    Nodes,
    Shoot,
    Stream,
    child_for,
    descend,
    has_drifted,
    link,
    new_leaf,
    note_error,
    plant,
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
def try_tests(shoot: Shoot, stream: Stream, row: int, leaf: int, rights: Array, state: Array) -> None:
    nodes = shoot.nodes
    if nodes.seen[leaf] == 0:
        draw_tests(shoot, stream, row, leaf, state)
    for index in range(nodes.tried_tests.shape[1]):
        code = stream.codes[row, nodes.tried_features[leaf, index]]
        rights[index] = goes_right(stream.sides, nodes.tried_tests[leaf, index], code)
        nodes.met_missing[leaf, index] |= code == 0


@subroutine
def draw_tests(shoot: Shoot, stream: Stream, row: int, leaf: int, state: Array) -> None:
    """Tests near the row at hand: in a deep leaf, most others would send every row the same way."""
    nodes, tally = shoot.nodes, shoot.nodes.first_tally[leaf]
    while tally != NONE:
        shoot.tallies.sums[tally, :EVER] = 0
        tally = shoot.tallies.following[tally]
    nodes.weights[leaf, :EVER], nodes.squares[leaf], nodes.met_missing[leaf] = 0, 0, False
    for index in range(nodes.tried_tests.shape[1]):
        feature = test = 0
        for _ in range(FEATURE_DRAWS):
            feature = random_below(state, len(stream.sizes))
            if stream.categorical[feature]:
                subset = signed(stream.codes[row, feature]) if index % 2 else 256 + random_below(state, SUBSETS - 256)
                test = FIRST_SUBSET + 2 * subset * TEST_BYTES
            else:
                test = threshold_test(draw_cut(nodes, stream, row, feature, state), False)
            if test:
                break
        # A test for missing values alone must not send them the way of all others.
        missing_right = random_below(state, 2) if 0 < test != FIRST_SUBSET else test > 0
        nodes.tried_features[leaf, index], nodes.tried_tests[leaf, index] = feature, test + missing_right * TEST_BYTES


@inline
def draw_cut(nodes: Nodes, stream: Stream, row: int, feature: int, state: Array) -> int:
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
    far = low + 1 + random_below(state, high - low - 1)
    if stream.codes[row, feature] == 0:
        return far * random_below(state, 2)
    near = min(max(stream.codes[row, feature] - random_below(state, 2), low + 1), high - 1)
    return min(near, far) + random_below(state, abs(far - near) + 1)


PATIENCE = 4
"""Times the rows that a split needs, after which tests that led to none are drawn anew."""
LEAST_SIDE = 1e-6
"""Of a leaf's weight. The left side is found by subtraction, so a lighter one would be mostly rounding."""


@kernel
def learn_rows(shoot: Shoot, stream: Stream, repeats: Array, start: int, habit: Habit, state: Array) -> int:
    """Learn each row so many times, from the stream's first and round. Gives how many fitted into the arrays."""
    nodes, rights = shoot.nodes, np.ones(shoot.nodes.weights.shape[1])
    for step in range(start, len(repeats)):
        if shoot.used[0] + 2 > len(nodes.left) or shoot.used[1] + stream.n_classes + 2 > len(shoot.tallies.leaf):
            return step
        row = (stream.first + step) % len(repeats)
        if repeats[step] == 0:
            if habit.replant and shoot.used[0]:
                note_error(shoot.health, error_on(shoot, stream, row), stream.n_classes > 0)
            continue
        if shoot.used[0] == 0 or has_drifted(shoot.health):
            plant(shoot)
        leaf, depth = descend(nodes, stream, row)
        may_split = depth < habit.max_depth and shoot.used[0] < 2 * habit.max_leaves - 1
        if may_split:
            try_tests(shoot, stream, row, leaf, rights, state)
            nodes.seen[leaf] += repeats[step]
        add_row(shoot, stream, row, leaf, repeats[step] * stream.weights[row], rights)
        if may_split and nodes.seen[leaf] > habit.least_rows:
            consider_split(shoot, leaf, stream.n_classes, habit)
    return len(repeats)


@subroutine
def error_on(shoot: Shoot, stream: Stream, row: int) -> float:
    """Whether the tree's class is wrong, or how far off its value is."""
    tallies, leaf = shoot.tallies, descend(shoot.nodes, stream, row)[0]
    top = tally = shoot.nodes.first_tally[leaf]
    while tally != NONE:
        top = tally if tallies.sums[tally, EVER] > tallies.sums[top, EVER] else top
        tally = tallies.following[tally]
    if stream.n_classes:
        return 1.0 * (tallies.output[top] != stream.outputs[row])
    return abs(tallies.sums[top, EVER] / shoot.nodes.weights[leaf, EVER] - stream.amounts[row])


@inline
def add_row(shoot: Shoot, stream: Stream, row: int, leaf: int, weight: float, rights: Array) -> None:
    nodes, tallies, amount = shoot.nodes, shoot.tallies, stream.amounts[row]
    tally = signed(nodes.first_tally[leaf])
    while tally != NONE and tallies.output[tally] != stream.outputs[row]:
        tally = tallies.following[tally]
    if tally == NONE:
        tally = shoot.used[1]
        shoot.used[1] += 1
        link(shoot, tally, leaf, stream.outputs[row], 0.0)
    before = nodes.weights[leaf, TRIED]
    if before > 0 and not stream.n_classes:
        nodes.squares[leaf] += (amount - tallies.sums[tally, TRIED] / before) ** 2 * before / (before + weight) * weight
    for index in range(len(rights)):
        nodes.weights[leaf, index] += weight * rights[index]
        tallies.sums[tally, index] += weight * amount * rights[index]


@subroutine
def consider_split(shoot: Shoot, leaf: int, n_classes: int, habit: Habit) -> None:
    nodes = shoot.nodes
    impurity = gini(shoot, leaf) if n_classes else nodes.squares[leaf]
    best, best_gain = NONE, habit.least_gain * impurity
    for index in range(nodes.tried_tests.shape[1] if impurity > 0 else 0):
        gain = gain_of(shoot, leaf, index)
        if gain > best_gain:
            best, best_gain = index, gain
    if best != NONE:
        shoot.gains[nodes.tried_features[leaf, best]] += best_gain
        split(shoot, leaf, best, n_classes)
    elif nodes.seen[leaf] > PATIENCE * habit.least_rows:
        nodes.seen[leaf] = 0


@inline
def gini(shoot: Shoot, leaf: int) -> float:
    tally, total, impurity = shoot.nodes.first_tally[leaf], shoot.nodes.weights[leaf, TRIED], 0.0
    while tally != NONE:
        impurity += shoot.tallies.sums[tally, TRIED] * (1 - shoot.tallies.sums[tally, TRIED] / total)
        tally = shoot.tallies.following[tally]
    return impurity


@inline
def gain_of(shoot: Shoot, leaf: int, index: int) -> float:
    """The fall in Gini impurity or in squared error: both are the weighted squared gap between the sides' means."""
    total, right = shoot.nodes.weights[leaf, TRIED], shoot.nodes.weights[leaf, index]
    if min(right, total - right) <= LEAST_SIDE * total:
        return 0.0
    tally, sums, gap = shoot.nodes.first_tally[leaf], shoot.tallies.sums, 0.0
    while tally != NONE:
        gap += (sums[tally, index] / right - (sums[tally, TRIED] - sums[tally, index]) / (total - right)) ** 2
        tally = shoot.tallies.following[tally]
    return gap * (right / total) * (total - right)


@inline
def split(shoot: Shoot, leaf: int, index: int, n_classes: int) -> None:
    """The children inherit the sums of their side. The left one takes over the leaf's tallies."""
    nodes, tallies = shoot.nodes, shoot.tallies
    total, right_weight = nodes.weights[leaf, TRIED], nodes.weights[leaf, index]
    left, right = new_leaf(shoot, total - right_weight), new_leaf(shoot, right_weight)
    test = nodes.tried_tests[leaf, index]
    if not nodes.met_missing[leaf, index]:
        test = test - test % (2 * TEST_BYTES) + (2 * right_weight > total) * TEST_BYTES
    nodes.left[leaf], nodes.feature[leaf], nodes.test[leaf] = left, nodes.tried_features[leaf, index], test
    tally = signed(nodes.first_tally[leaf])
    while tally != NONE:
        following, output, on_right = tallies.following[tally], tallies.output[tally], tallies.sums[tally, index]
        on_left = tallies.sums[tally, TRIED] - on_right
        if on_left > 0 or not n_classes:
            link(shoot, tally, left, output, on_left)
        if on_right > 0 or not n_classes:
            link(shoot, shoot.used[1], right, output, on_right)
            shoot.used[1] += 1
        tally = following
