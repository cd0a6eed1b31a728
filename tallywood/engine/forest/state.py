"""What the search for a deep tree's splits is given, and the memory that it works in."""

from typing import NamedTuple

import numpy as np

from tallywood.engine.criteria import BIN_ROOM, Criterion
from tallywood.engine.jit import Array, kernel
from tallywood.engine.simd import Lanes

BATCH = 4
"""Features whose histograms fill in one pass over the rows."""
SMALL_BATCH = 16
"""Features that a small node compares at a time."""
SMALL_NODE = 32
MAX_RANDOM_CUT_ROWS = 512
"""The most rows on which random cuts are tried without histograms."""
BLOCK = 32
"""Codes that one load takes from a row. It may run on into the next rows."""


class BinnedData(NamedTuple):
    codes: Array
    """Rows × features, with BLOCK spare rows at the end."""
    columns: Array
    """The same, features × rows."""
    sizes: Array
    categorical: Array
    directions: Array
    """Per feature, its monotonic direction."""
    target: Array
    labels: Array
    """The target as class numbers."""
    n_classes: int


class GrowerParams(NamedTuple):
    max_features: int
    max_depth: int
    max_leaves: int
    """0 for no limit."""
    min_leaf_rows: int
    criterion: Criterion
    random_cuts: bool
    prune: bool


class Scratch(NamedTuple):
    pairs: Array
    """Per row: its pair, which in a node of several classes holds its class in place of a target."""
    max_weight: int
    """The greatest weight in a pair."""
    is_constrained: bool
    """Whether any feature has a monotonic direction."""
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
    penalties: Array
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
    sums: int
    """The sum of the rows' pairs; among several classes, of their weights."""
    padded_classes: int
    """The node's classes, rounded up to whole lanes; 0 in regression and between two classes."""
    chance_gain: float
    """What a split of pure noise gains on average: one row's impurity."""


class SplitInfo(NamedTuple):
    priority: float
    """What features are compared by: the gain, less what a choice among so many cuts wins by chance."""
    gain: float
    feature: int
    test: int
    left_sums: int


class SideSums(NamedTuple):
    """The rows on one side of a cut, for a cut in each lane."""

    target: Lanes
    weight: Lanes
    n_rows: Lanes


@kernel
def new_scratch(pairs: Array, max_weight: int, data: BinnedData, features: Array, random: Array) -> Scratch:
    n_classes, width, room = data.n_classes, (data.n_classes + 7) // 8 * 8, len(data.sizes) + BLOCK
    is_allowed, is_constrained = np.zeros(room, np.uint8), False
    for feature in features:
        is_allowed[feature] = 1
        is_constrained |= data.directions[feature] != 0
    return Scratch(
        pairs=pairs,
        max_weight=max_weight,
        is_constrained=is_constrained,
        features=features.astype(np.int32),
        random=random,
        pair_histograms=np.zeros(BATCH * BIN_ROOM, np.int64),
        class_histograms=np.zeros(BATCH * BIN_ROOM * width, np.int32),
        touched=np.zeros(BATCH * BIN_ROOM, np.uint8),
        bin_rows=np.zeros(BIN_ROOM, np.int32),
        order=np.zeros(BIN_ROOM, np.uint8),
        keys=np.zeros(BIN_ROOM, np.int32),
        running=np.zeros(BIN_ROOM, np.int64),
        class_slot=np.zeros(width, np.uint32),
        class_totals=np.zeros(width, np.int32),
        class_left=np.zeros(width, np.int32),
        present=np.empty(n_classes, np.uint16),
        is_present=np.zeros(n_classes, np.bool_),
        class_weights=np.zeros((n_classes, 4), np.int32),
        batch=np.zeros(SMALL_BATCH, np.uint16),
        row_targets=np.zeros(SMALL_NODE, np.int32),
        row_weights=np.zeros(SMALL_NODE, np.int32),
        row_keys=np.zeros(2 * SMALL_BATCH * SMALL_NODE, np.int32),
        has_missing=np.zeros(SMALL_BATCH, np.bool_),
        penalties=np.zeros(SMALL_BATCH, np.float32),
        orderings=np.zeros(2 * SMALL_BATCH, np.uint16),
        varying=np.zeros(room, np.int32),
        is_allowed=is_allowed,
        lane_keys=np.empty(8 * MAX_RANDOM_CUT_ROWS, np.int32),
        row_codes=np.empty(MAX_RANDOM_CUT_ROWS, np.uint8),
        class_lanes=np.zeros(16 * n_classes, np.int32),
    )
