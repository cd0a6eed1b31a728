"""A tree of an online forest while it grows.

A leaf tries a few random tests. It sums the weight that each sends right, in all and for each output that it has
met, so its size does not grow with the number of classes. In regression the one output is the target.

A tree has drifted if its error on rows that it has not learnt rises well above the lowest that it sustained.
"""

from typing import NamedTuple

from tallywood.engine.jit import Array, inline, kernel, signed
from tallywood.engine.nodes import goes_right

TRIED, EVER = -2, -1
"""After one sum for each test: the sum since the tests were drawn, and the one that includes what was inherited."""
NONE = -1
N_NODES, N_ENTRIES = range(2)


class Stream(NamedTuple):
    codes: Array
    """Rows × features."""
    outputs: Array
    amounts: Array
    """What a row of weight 1 adds to its output: 1 to its class, or its value."""
    weights: Array
    sizes: Array
    categorical: Array
    bitsets: Array
    n_classes: int
    first: int = 0


class TreeParams(NamedTuple):
    min_split_rows: int
    min_gain: float
    max_depth: int
    max_leaves: int
    replant: bool


class Nodes(NamedTuple):
    left: Array
    feature: Array
    test: Array
    first_entry: Array
    seen: Array
    """Rows since the tests were drawn. At 0, the next row draws them."""
    squares: Array
    """For regression, those rows' squared deviations from their mean."""
    tried_features: Array
    tried_tests: Array
    met_missing: Array
    weights: Array


class OutputSums(NamedTuple):
    """An entry for each output that a leaf has met, in a linked list for each leaf."""

    following: Array
    leaf: Array
    output: Array
    sums: Array


class GrowerState(NamedTuple):
    nodes: Nodes
    entries: OutputSums
    used: Array
    """At N_NODES and N_ENTRIES."""
    drift: Array
    gains: Array


class Position(NamedTuple):
    leaf: int
    depth: int


@inline
def reset_tree(state: GrowerState) -> None:
    state.used[:] = 0
    state.drift[:] = 0
    state.gains[:] = 0
    new_leaf(state, 0.0)


@inline
def new_leaf(state: GrowerState, weight: float) -> int:
    nodes, leaf = state.nodes, state.used[N_NODES]
    state.used[N_NODES] += 1
    nodes.left[leaf], nodes.first_entry[leaf], nodes.seen[leaf] = 0, NONE, 0
    nodes.weights[leaf] = 0
    nodes.weights[leaf, EVER] = weight
    return leaf


@inline
def add_entry(state: GrowerState, entry: int, leaf: int, output: int, inherited: float) -> None:
    entries = state.entries
    entries.following[entry], entries.leaf[entry], entries.output[entry] = state.nodes.first_entry[leaf], leaf, output
    state.nodes.first_entry[leaf] = entry
    entries.sums[entry] = 0
    entries.sums[entry, EVER] = inherited


@inline
def child_for(nodes: Nodes, stream: Stream, row: int, node: int) -> int:
    return nodes.left[node] + signed(
        goes_right(stream.bitsets, nodes.test[node], stream.codes[row, nodes.feature[node]])
    )


@inline
def find_leaf(nodes: Nodes, stream: Stream, row: int) -> Position:
    node, depth = signed(0), 0
    while nodes.left[node]:
        node, depth = child_for(nodes, stream, row, node), depth + 1
    return Position(leaf=node, depth=depth)


@kernel
def sum_covers(cover: Array, is_leaf: Array) -> None:
    """Give each split of a breadth-first tree the sum of its children's covers."""
    right = len(cover) - 1
    for node in range(len(cover) - 1, -1, -1):
        if not is_leaf[node]:
            cover[node] = cover[right - 1] + cover[right]
            right -= 2


N_ERRORS, MEAN_ERROR, LOWEST_ERROR, RISE = range(4)
DRIFT_SIZE = 4
RECENT_ROWS, MEAN_ROWS = 100, 500
WARM_UP_ROWS = 200
"""Until it has been judged on this many rows, a tree is left alone."""
MAX_RISE = 0.2
"""Of an error rate: four standard errors of the recent mean, and room for a lowest rate that was luck."""
RISE_PER_FOLD = 0.4
"""Makes an absolute error that is up by half count as that much."""


@inline
def note_error(drift: Array, error: float, is_rate: bool) -> None:
    drift[N_ERRORS] += 1
    drift[MEAN_ERROR] += (error - drift[MEAN_ERROR]) / min(drift[N_ERRORS], MEAN_ROWS)
    if drift[N_ERRORS] <= WARM_UP_ROWS:
        drift[LOWEST_ERROR] = drift[MEAN_ERROR]
        return
    rise = error - drift[LOWEST_ERROR]
    if rise and not is_rate:
        # Capped, so that one outlier cannot restart a tree.
        rise = RISE_PER_FOLD * min(rise / drift[LOWEST_ERROR], 2.0)
    drift[RISE] += (rise - drift[RISE]) / RECENT_ROWS
    drift[LOWEST_ERROR] = min(drift[LOWEST_ERROR], drift[MEAN_ERROR])


@inline
def has_drifted(drift: Array) -> bool:
    return drift[RISE] > MAX_RISE
