"""What the search for a deep tree's splits is given, and the memory that it works in."""

from typing import NamedTuple

import numpy as np

from tallywood.engine.criteria import BIN_ROOM
from tallywood.engine.jit import Array, kernel

GINI, ENTROPY, GAIN_RATIO = range(3)
BATCH = 4
"""Features whose histograms fill in one pass over the rows."""
SMALL_BATCH = 16
"""Features that a small node compares at a time."""
SMALL_NODE = 32
MODEST_NODE = 512
"""The most rows on which random cuts are tried without histograms."""
BLOCK = 32
"""Codes that one load takes from a row. It may run on into the next rows."""


class Binned(NamedTuple):
    codes: Array
    """Rows × features, with BLOCK spare rows at the end."""
    columns: Array
    """The same, features × rows."""
    sizes: Array
    categorical: Array
    target: Array
    labels: Array
    """The target as class numbers."""
    n_classes: int


class Growth(NamedTuple):
    max_features: int
    max_depth: int
    max_leaves: int
    """0 for no limit."""
    min_leaf_rows: int
    criterion: int
    random_cuts: bool
    prune: bool


class Scratch(NamedTuple):
    cells: Array
    """Per row: its pair, which in a node of several classes holds its class in place of a target."""
    heaviest: int
    """The greatest weight in a cell."""
    features: Array
    random: Array
    pair_histograms: Array
    class_histograms: Array
    touched: Array
    bin_rows: Array
    order: Array
    keys: Array
    running: Array
    class_slot: Array
    """Per class, its place among the classes of the node at hand."""
    class_totals: Array
    class_left: Array
    present: Array
    is_present: Array
    class_weights: Array
    """Four sums for each class, so that one row's addition need not wait for the last one's."""
    batch: Array
    row_targets: Array
    """From here to `orderings`, for small nodes."""
    row_weights: Array
    row_keys: Array
    has_missing: Array
    handicaps: Array
    orderings: Array
    varying: Array
    is_allowed: Array
    lane_keys: Array
    """This and the rest serve random cuts."""
    row_codes: Array
    class_lanes: Array
    """Two sums for each class and lane, for the same reason as in `class_weights`."""


class Node(NamedTuple):
    rows: Array
    """Lanes may read past the last one, and find other rows there."""
    codes: Array
    """Rows × features, in the order in memory that suits these rows."""
    total: int
    width: int
    """0 where the cells are pairs; else the node's classes, rounded up to whole lanes."""
    noise: float
    """One row's impurity, in the units of a score."""


class Split(NamedTuple):
    merit: float
    """What features are compared by: the score, less what a choice among so many cuts wins by chance."""
    score: float
    feature: int
    test: int
    left_total: int


@kernel
def new_scratch(cells: Array, heaviest: int, data: Binned, features: Array, random: Array) -> Scratch:
    n_classes, width, room = data.n_classes, (data.n_classes + 7) // 8 * 8, len(data.sizes) + BLOCK
    is_allowed = np.zeros(room, np.uint8)
    for feature in features:
        is_allowed[feature] = 1
    return Scratch(
        cells,
        heaviest,
        features.astype(np.int32),
        random,
        np.zeros(BATCH * BIN_ROOM, np.int64),
        np.zeros(BATCH * BIN_ROOM * width, np.int32),
        np.zeros(BATCH * BIN_ROOM, np.uint8),
        np.zeros(BIN_ROOM, np.int32),
        np.zeros(BIN_ROOM, np.uint8),
        np.zeros(BIN_ROOM, np.int32),
        np.zeros(BIN_ROOM, np.int64),
        np.zeros(width, np.uint32),
        np.zeros(width, np.int32),
        np.zeros(width, np.int32),
        np.empty(n_classes, np.uint16),
        np.zeros(n_classes, np.bool_),
        np.zeros((n_classes, 4), np.int32),
        np.zeros(SMALL_BATCH, np.uint16),
        np.zeros(SMALL_NODE, np.int32),
        np.zeros(SMALL_NODE, np.int32),
        np.zeros(2 * SMALL_BATCH * SMALL_NODE, np.int32),
        np.zeros(SMALL_BATCH, np.bool_),
        np.zeros(SMALL_BATCH, np.float32),
        np.zeros(2 * SMALL_BATCH, np.uint16),
        np.zeros(room, np.int32),
        is_allowed,
        np.empty(8 * MODEST_NODE, np.int32),
        np.empty(MODEST_NODE, np.uint8),
        np.zeros(16 * n_classes, np.int32),
    )
