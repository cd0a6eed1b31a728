"""A tree of an online forest while it grows.

A leaf tries a few random tests. It sums the weight that each sends right, in all and for each output that it has
met, so its size does not grow with the number of classes. In regression the one output is the target.

Whether a tree's error on rows that it has not learnt has risen well above the lowest that it sustained.
"""

from typing import NamedTuple

from tallywood.engine.jit import Array, inline, kernel, signed
from tallywood.engine.nodes import goes_right

TRIED, EVER = -2, -1
"""After one sum for each test: the sum since the tests were drawn, and the one that includes what was inherited."""
NONE = -1


class Stream(NamedTuple):
    codes: Array
    """Rows × features."""
    outputs: Array
    amounts: Array
    """What a row of weight 1 adds to its output: 1 to its class, or its value."""
    weights: Array
    sizes: Array
    categorical: Array
    sides: Array
    n_classes: int
    first: int = 0


class Habit(NamedTuple):
    least_rows: int
    least_gain: float
    max_depth: int
    max_leaves: int
    replant: bool


class Nodes(NamedTuple):
    left: Array
    feature: Array
    test: Array
    first_tally: Array
    seen: Array
    """Rows since the tests were drawn. At 0, the next row draws them."""
    squares: Array
    """For regression, those rows' squared deviations from their mean."""
    tried_features: Array
    tried_tests: Array
    met_missing: Array
    weights: Array


class Tallies(NamedTuple):
    """Linked lists, one for each leaf."""

    following: Array
    leaf: Array
    output: Array
    sums: Array


class Shoot(NamedTuple):
    nodes: Nodes
    tallies: Tallies
    used: Array
    """How many nodes, and how many tallies."""
    health: Array
    gains: Array


@inline
def plant(shoot: Shoot) -> None:
    shoot.used[:] = 0
    shoot.health[:] = 0
    shoot.gains[:] = 0
    new_leaf(shoot, 0.0)


@inline
def new_leaf(shoot: Shoot, weight: float) -> int:
    nodes, leaf = shoot.nodes, shoot.used[0]
    shoot.used[0] += 1
    nodes.left[leaf], nodes.first_tally[leaf], nodes.seen[leaf] = 0, NONE, 0
    nodes.weights[leaf] = 0
    nodes.weights[leaf, EVER] = weight
    return leaf


@inline
def link(shoot: Shoot, tally: int, leaf: int, output: int, inherited: float) -> None:
    tallies = shoot.tallies
    tallies.following[tally], tallies.leaf[tally], tallies.output[tally] = shoot.nodes.first_tally[leaf], leaf, output
    shoot.nodes.first_tally[leaf] = tally
    tallies.sums[tally] = 0
    tallies.sums[tally, EVER] = inherited


@inline
def child_for(nodes: Nodes, stream: Stream, row: int, node: int) -> int:
    return nodes.left[node] + signed(goes_right(stream.sides, nodes.test[node], stream.codes[row, nodes.feature[node]]))


@inline
def descend(nodes: Nodes, stream: Stream, row: int) -> tuple[int, int]:
    node, depth = signed(0), 0
    while nodes.left[node]:
        node, depth = child_for(nodes, stream, row, node), depth + 1
    return node, depth


@kernel
def sum_covers(cover: Array, is_leaf: Array) -> None:
    """Give each split of a breadth-first tree the sum of its children's covers."""
    right = len(cover) - 1
    for node in range(len(cover) - 1, -1, -1):
        if not is_leaf[node]:
            cover[node] = cover[right - 1] + cover[right]
            right -= 2


JUDGED, LASTING, LOWEST, RISE = range(4)
HEALTH_SIZE = 4
RECENT_ROWS, LASTING_ROWS = 100, 500
YOUNG_ROWS = 200
"""Until it has been judged on this many rows, a tree is left alone."""
MOST_RISE = 0.2
"""Of an error rate: four standard errors of the recent mean, and room for a lowest rate that was luck."""
RISE_PER_FOLD = 0.4
"""Makes an absolute error that is up by half count as that much."""


@inline
def note_error(health: Array, error: float, is_rate: bool) -> None:
    health[JUDGED] += 1
    health[LASTING] += (error - health[LASTING]) / min(health[JUDGED], LASTING_ROWS)
    if health[JUDGED] <= YOUNG_ROWS:
        health[LOWEST] = health[LASTING]
        return
    rise = error - health[LOWEST]
    if rise and not is_rate:
        # Capped, so that one outlier cannot fell a tree.
        rise = RISE_PER_FOLD * min(rise / health[LOWEST], 2.0)
    health[RISE] += (rise - health[RISE]) / RECENT_ROWS
    health[LOWEST] = min(health[LOWEST], health[LASTING])


@inline
def has_drifted(health: Array) -> bool:
    return health[RISE] > MOST_RISE
