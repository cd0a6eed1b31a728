"""What the search for a deep tree's splits is given, and the memory that it works in."""

from typing import NamedTuple

import numpy as np

from tallywood.engine.cuts import BIN_ROOM
from tallywood.engine.jit import Array, kernel
from tallywood.engine.small_nodes import SCORES, SMALL_ROOM

GINI, ENTROPY, GAIN_RATIO = range(3)
BATCH = 4
"""Features whose histograms fill in one pass over the rows."""


class Binned(NamedTuple):
    codes: Array
    """Rows × features."""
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
    """Per row: its pair, or in a node of several classes just its weight."""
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
    gathered: Array
    table: Array


class Node(NamedTuple):
    rows: Array
    total: int
    width: int
    """0 where the cells are pairs; else the node's classes, rounded up to whole lanes."""
    noise: float
    """One row's impurity, in the units of a score."""


@kernel
def new_scratch(n_rows: int, n_classes: int, features: Array, random: Array) -> Scratch:
    width = (n_classes + 7) // 8 * 8
    return Scratch(
        np.empty(n_rows, np.int64),
        features.copy(),
        random,
        np.zeros(BATCH * BIN_ROOM, np.int64),
        np.zeros((BATCH, BIN_ROOM * width), np.int32),
        np.zeros(BATCH * BIN_ROOM, np.uint8),
        np.zeros(BIN_ROOM, np.int32),
        np.zeros(BIN_ROOM, np.uint8),
        np.zeros(BIN_ROOM, np.int32),
        np.zeros(BIN_ROOM, np.int64),
        np.zeros(width, np.uint32),
        np.zeros(width, np.int32),
        np.zeros(width, np.int32),
        np.zeros(SMALL_ROOM, np.uint8),
        np.zeros((SCORES + 1, SMALL_ROOM), np.float32),
    )
