"""The random tests that a leaf of an online tree tries."""

import numpy as np

from tallywood.engine.jit import Array, inline, signed, subroutine
from tallywood.engine.numerics import random_below
from tallywood.engine.shoot import EVER, NONE, Nodes, Shoot, Stream, child_for
from tallywood.engine.sides import FIRST_SUBSET, TEST_BYTES, goes_right, threshold_test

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
