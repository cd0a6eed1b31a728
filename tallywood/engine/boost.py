"""Grow one boosted tree, best leaf first.

Each thread owns a shard of the rows. After a split only the smaller child's histogram is filled; the other's is
what remains of the parent's.
"""

from typing import NamedTuple

import numpy as np

from tallywood.engine.bundles import Layout
from tallywood.engine.crew import DISMISSED, FIRST_TASK, IDLE, TAKEN, await_post, replace_post
from tallywood.engine.cuts import CHANCE_PER_CATEGORY, target_of, weight_of
from tallywood.engine.histograms import (
    Ordering,
    Penalties,
    add_scaled,
    cumulate_numbers,
    fill_histogram,
    search_histogram,
)
from tallywood.engine.jit import Array, inline, kernel, signed, subroutine
from tallywood.engine.losses import pack_slopes
from tallywood.engine.nodes import TOP_LEVELS, Grown, Nodes, breadth_first, compact
from tallywood.engine.sides import FIRST_SUBSET, partition_rows, subset_bytes

FILL, SPLIT, SEARCH, ADD_VALUES = range(FIRST_TASK, FIRST_TASK + 4)
MIN_CURVATURE = 1e-3
CATEGORY_SMOOTHING = 10
"""In rows."""

LEAF_STATE = np.dtype(
    [("total", "i8"), ("rows", "i8"), ("depth", "i8"), ("histogram", "i8"), ("left_total", "i8"), ("value", "f8")]
)
FINDING = np.dtype([("score", "f8"), ("feature", "i8"), ("test", "i8"), ("left_total", "i8")])
ORDERS = np.dtype(
    [
        ("parent", "i8"),
        ("light", "i8"),
        ("heavy", "i8"),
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


class Shaping(NamedTuple):
    max_leaves: int
    max_depth: int
    min_leaf_rows: float
    l2: float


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


@kernel
def grow_boosted(
    site: Site, slopes: Array, features: Array, shaping: Shaping, output: int, max_step: float, rate: float
) -> Grown:
    descent_scale, curvature_scale = pack_slopes(slopes, site.cells)
    for index in range(len(features)):
        site.features[index] = features[index]
    nodes, leaves, orders = site.nodes, site.leaves, site.orders[0]
    orders.n_features, orders.min_leaf_rows = len(features), shaping.min_leaf_rows
    orders.l2, orders.min_curvature = (min(shaping.l2 * curvature_scale, 2.0**40), MIN_CURVATURE * curvature_scale)
    n_nodes, sides_end = plant(site, shaping)
    order = breadth_first(nodes.left[:n_nodes])
    values = np.empty(((n_nodes + 1) // 2, 1))
    candidates = np.zeros((TOP_LEVELS, len(site.features)), np.int32)
    n_leaves = 0
    for node in order:
        leaf = leaves[node]
        if nodes.left[node]:
            nodes.gain[node] *= curvature_scale / descent_scale**2
            if leaf.depth < TOP_LEVELS:
                for feature in features:
                    candidates[leaf.depth, feature] += 1
        else:
            curvature = max(weight_of(leaf.total) / curvature_scale + shaping.l2, MIN_CURVATURE)
            values[n_leaves, 0] = min(max(target_of(leaf.total) / descent_scale / curvature, -max_step), max_step)
            nodes.test[node], nodes.cover[node], leaf.value = n_leaves, leaf.rows, rate * values[n_leaves, 0]
            n_leaves += 1
    orders.n_nodes, orders.output = n_nodes, output
    delegate(site, signed(ADD_VALUES))
    return compact(nodes, order, sides_end, values, candidates)


@kernel
def help_until_dismissed(site: Site, shard: int) -> None:
    post, task = site.board[shard], signed(IDLE)
    while task != DISMISSED:
        task = await_post(post, IDLE)
        if task >= FIRST_TASK and replace_post(post, task, TAKEN):
            perform(site, task, shard)
            replace_post(post, TAKEN, IDLE)


@subroutine
def delegate(site: Site, task: int) -> None:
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
        rows = site.rows[spans[orders.light, 0] : spans[orders.light, 1]]
        for index in range(len(rows) if orders.light == 0 else 0):
            rows[index] = spans[0, 0] + index
        histogram = site.shard_histograms[shard] if shard else site.histograms[site.leaves[orders.light].histogram]
        fill_histogram(site.layout, site.cells, rows, histogram)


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
    for other in range(1, n_shards):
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


@subroutine
def plant(site: Site, shaping: Shaping) -> tuple[int, int]:
    """Grow the nodes; gives their number, and the end of their subsets in `sides`."""
    nodes, leaves, orders = site.nodes, site.leaves, site.orders[0]
    total, squares = 0, 0
    for row in range(len(site.cells)):
        total += site.cells[row]
        squares += target_of(site.cells[row]) * target_of(site.cells[row])
    orders.noise = squares / max(weight_of(total), 1)
    start_leaf(site, 0, total, 0)
    orders.light, orders.heavy, leaves[0].histogram = 0, 0, 0
    n_nodes, sides_end = 1, search_new_leaves(site, 0, 1, signed(FIRST_SUBSET))
    while n_nodes < 2 * shaping.max_leaves - 1:
        parent = most_gainful_leaf(nodes, n_nodes)
        if parent < 0:
            break
        left, right, state = n_nodes, n_nodes + 1, leaves[parent]
        n_nodes += 2
        nodes.left[parent], orders.parent = left, parent
        delegate(site, signed(SPLIT))
        start_leaf(site, left, state.left_total, state.depth + 1)
        start_leaf(site, right, state.total - state.left_total, state.depth + 1)
        if n_nodes < 2 * shaping.max_leaves - 1 and state.depth + 1 < shaping.max_depth:
            orders.light, orders.heavy = (left, right) if leaves[left].rows <= leaves[right].rows else (right, left)
            leaves[orders.light].histogram, leaves[orders.heavy].histogram = n_nodes // 2, state.histogram
            sides_end = search_new_leaves(site, left, n_nodes, sides_end)
    return n_nodes, sides_end


@inline
def start_leaf(site: Site, node: int, total: int, depth: int) -> None:
    leaf = site.leaves[node]
    leaf.total, leaf.rows, leaf.depth = total, 0, depth
    for shard in range(len(site.board)):
        leaf.rows += site.spans[shard, node, 1] - site.spans[shard, node, 0]
    site.nodes.left[node], site.nodes.gain[node] = 0, 0.0


@inline
def most_gainful_leaf(nodes: Nodes, n_nodes: int) -> int:
    best, best_gain = -1, 0.0
    for node in range(n_nodes):
        if (nodes.left[node] == 0) & (nodes.gain[node] > best_gain):
            best, best_gain = node, nodes.gain[node]
    return best


@subroutine
def search_new_leaves(site: Site, first: int, end: int, sides_end: int) -> int:
    """Give each leaf its best split; gives the new end of `sides`."""
    nodes, orders = site.nodes, site.orders[0]
    delegate(site, signed(FILL))
    delegate(site, signed(SEARCH))
    for node in range(first, end):
        findings, best = site.findings[:, node & 1], 0
        for shard in range(len(findings)):
            best = shard if findings[shard].score > findings[best].score else best
        finding, leaf = findings[best], site.leaves[node]
        if finding.score > 0:
            nodes.gain[node] = split_gain(finding.score, leaf.total, orders.l2)
            nodes.feature[node], nodes.test[node], leaf.left_total = (finding.feature, finding.test, finding.left_total)
            if site.layout.categorical[finding.feature]:
                nodes.test[node] = sides_end
                n_codes = site.layout.offsets[finding.feature + 1] - site.layout.offsets[finding.feature]
                for byte in site.subsets[best, node & 1, : subset_bytes(signed(n_codes))]:
                    nodes.sides[sides_end] = byte
                    sides_end += 1
    return sides_end


@inline
def split_gain(separation: float, total: int, l2: float) -> float:
    """G_left² / (H_left + λ) + G_right² / (H_right + λ) − G² / (H + λ)."""
    descent, curvature = float(target_of(total)), weight_of(total) + l2
    return (separation - descent * descent * l2 / curvature) / (curvature + l2)
