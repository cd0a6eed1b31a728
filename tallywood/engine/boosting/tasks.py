"""What the threads that grow one boosted tree share.

The tasks of a boosted tree that threads share out: each takes a shard of the rows, or of the features.
"""

from typing import NamedTuple

import numpy as np

from tallywood.engine.boosting.histogram import (
    Layout,
    Ordering,
    Penalties,
    add_scaled,
    cumulate_numbers,
    fill_histogram,
    search_histogram,
)
from tallywood.engine.boosting.threads import DISMISSED, FIRST_TASK, IDLE, TAKEN, await_post, replace_post
from tallywood.engine.criteria import CHANCE_PER_CATEGORY, weight_of
from tallywood.engine.jit import Array, inline, kernel, signed, subroutine
from tallywood.engine.nodes import Nodes, partition_rows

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


FILL, SPLIT, SEARCH, ADD_VALUES = range(FIRST_TASK, FIRST_TASK + 4)
CATEGORY_SMOOTHING = 10
"""In rows."""
LEAST_SHARED_WORK = 8_000
"""A task of fewer additions is done before another core would have heard of it and answered."""


@kernel
def help_until_dismissed(site: Site, shard: int) -> None:
    post, task = site.board[shard], signed(IDLE)
    while task != DISMISSED:
        task = await_post(post, IDLE)
        if task >= FIRST_TASK and replace_post(post, task, TAKEN):
            perform(site, task, shard)
            replace_post(post, TAKEN, IDLE)


@subroutine
def delegate(site: Site, task: int, work: int) -> None:
    """`work` is about how many additions to a histogram the task is worth."""
    is_shared = work >= LEAST_SHARED_WORK
    if task == FILL:
        site.orders[0].n_fillers = len(site.board) if is_shared else 1
    if not is_shared:
        for shard in range(1 if task == FILL else len(site.board)):
            perform(site, task, shard)
        return
    for shard in range(len(site.board)):
        replace_post(site.board[shard], IDLE, task)
    for shard in range(len(site.board)):
        if replace_post(site.board[shard], task, IDLE):
            perform(site, task, shard)
    for shard in range(len(site.board)):
        await_post(site.board[shard], TAKEN)


@subroutine
def perform(site: Site, task: int, shard: int) -> None:
    orders, spans = site.orders[0], site.spans[shard]
    if task == SEARCH:
        search_children(site, shard)
    elif task == ADD_VALUES:
        scores = site.scores[orders.output]
        for node in range(orders.n_nodes):
            if site.nodes.left[node] == 0:
                value = site.leaves[node].value
                for row in site.rows[spans[node, 0] : spans[node, 1]]:
                    scores[row] += value
    elif task == SPLIT:
        split_rows(site, orders.parent, spans)
    else:
        fill_light_leaf(site, shard)


@inline
def fill_light_leaf(site: Site, shard: int) -> None:
    """A lone filler takes every shard's rows, and leaves no histograms to add up."""
    light, n_fillers = site.orders[0].light, site.orders[0].n_fillers
    spans = site.spans[shard : shard + len(site.board) // n_fillers, light]
    for span in range(len(spans) if light == 0 else 0):
        for row in range(spans[span, 0], spans[span, 1]):
            site.rows[row] = row
    histogram = site.shard_histograms[shard] if shard else site.histograms[site.leaves[light].histogram]
    fill_histogram(site.layout, site.cells, site.rows, spans, histogram)


@inline
def split_rows(site: Site, node: int, spans: Array) -> None:
    nodes, start, end = site.nodes, spans[node, 0], spans[node, 1]
    column, left = site.layout.columns[nodes.feature[node]], nodes.left[node]
    middle = start + partition_rows(
        site.rows[start:end], column, nodes.sides, nodes.test[node], site.spare_rows[start:]
    )
    spans[left, 0], spans[left, 1], spans[left + 1, 0], spans[left + 1, 1] = start, middle, middle, end


@inline
def search_children(site: Site, shard: int) -> None:
    """Finish both children's histograms for this shard's share of the features, and search them."""
    orders, n_shards = site.orders[0], len(site.board)
    features = site.features[orders.n_features * shard // n_shards : orders.n_features * (shard + 1) // n_shards]
    start, end = site.layout.offsets[features[0]], site.layout.offsets[features[-1] + 1]
    light = site.histograms[site.leaves[orders.light].histogram, start:end]
    for other in range(1, orders.n_fillers):
        add_scaled(light, site.shard_histograms[other, start:end], 1)
    cumulate_numbers(site.layout, site.histograms[site.leaves[orders.light].histogram], features)
    if orders.heavy != orders.light:
        add_scaled(site.histograms[site.leaves[orders.heavy].histogram, start:end], light, -1)
    ordering = Ordering(site.ordering.order[shard], site.ordering.keys[shard], site.ordering.running[shard])
    for node in range(min(orders.light, orders.heavy), max(orders.light, orders.heavy) + 1):
        leaf, finding = site.leaves[node], site.findings[shard, node & 1]
        # As in LightGBM, a side's rows are estimated from its share of the curvature, not counted.
        per_row = weight_of(leaf.total) / max(leaf.rows, 1)
        min_weight = int(min(max((orders.min_leaf_rows - 0.5) * per_row, orders.min_curvature, 1.0), 2.0**30))
        finding.score = 0
        if 2 * min_weight <= weight_of(leaf.total):
            penalties = Penalties(
                min_weight,
                orders.l2,
                CATEGORY_SMOOTHING * per_row,
                CHANCE_PER_CATEGORY * orders.noise * weight_of(leaf.total),
            )
            histogram, subset = site.histograms[leaf.histogram], site.subsets[shard, node & 1]
            finding.score, finding.feature, finding.test, finding.left_total = search_histogram(
                site.layout, histogram, features, leaf.total, penalties, ordering, subset
            )
