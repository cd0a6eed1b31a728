"""What the threads that grow one boosted tree share."""

from typing import NamedTuple

import numpy as np

from tallywood.engine.bundles import Layout
from tallywood.engine.histograms import (
    Ordering,
)
from tallywood.engine.jit import Array
from tallywood.engine.nodes import Nodes

LEAF_STATE = np.dtype(
    [("total", "i8"), ("rows", "i8"), ("depth", "i8"), ("histogram", "i8"), ("left_total", "i8"), ("value", "f8")]
)
FINDING = np.dtype([("score", "f8"), ("feature", "i8"), ("test", "i8"), ("left_total", "i8")])
ORDERS = np.dtype(
    [
        ("parent", "i8"),
        ("light", "i8"),
        ("heavy", "i8"),
        ("n_fillers", "i8"),
        ("n_nodes", "i8"),
        ("n_features", "i8"),
        ("output", "i8"),
        ("min_leaf_rows", "f8"),
        ("l2", "f8"),
        ("noise", "f8"),
        ("min_curvature", "f8"),
    ]
)
"""What the leader tells the crew about the task at hand."""


class Site(NamedTuple):
    """Everything that the crew of one tree shares. It is used again for each round."""

    layout: Layout
    scores: Array
    cells: Array
    features: Array
    nodes: Nodes
    leaves: Array
    spans: Array
    """Shards × nodes: where the node's rows start and end in `rows`."""
    rows: Array
    spare_rows: Array
    histograms: Array
    shard_histograms: Array
    findings: Array
    """Shards × the two children: the best split among that shard's share of the features."""
    subsets: Array
    ordering: Ordering
    orders: Array
    board: Array
