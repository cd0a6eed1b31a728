"""Grow one boosted tree, best leaf first.

After a split only the smaller child's histogram is filled; the other's is what remains of the parent's.

The memory and the threads that boosted trees grow with, set up once for all rounds.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from tallywood.arrays import Floats, Integers
from tallywood.engine.boosting.histogram import Layout, Ordering
from tallywood.engine.boosting.loss import pack_slopes
from tallywood.engine.boosting.tasks import (
    ADD_VALUES,
    FILL,
    FINDING,
    LEAF_STATE,
    ORDERS,
    SEARCH,
    SPLIT,
    Site,
    delegate,
    help_until_dismissed,
)
from tallywood.engine.boosting.threads import DISMISSED, new_board
from tallywood.engine.criteria import BIN_ROOM, target_of, weight_of
from tallywood.engine.jit import Array, inline, kernel, pasted, signed, subroutine
from tallywood.engine.nodes import (
    FIRST_SUBSET,
    TEST_BYTES,
    TOP_LEVELS,
    Grown,
    Nodes,
    breadth_first,
    compact,
    new_nodes,
    subset_bytes,
)

MIN_CURVATURE = 1e-3


class Shaping(NamedTuple):
    max_leaves: int
    max_depth: int
    min_leaf_rows: float
    l2: float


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
    delegate(site, signed(ADD_VALUES), len(site.cells))
    return compact(nodes, order, sides_end, values, candidates)


@pasted
def plant(site: Site, shaping: Shaping) -> tuple[int, int]:
    """Grow the nodes; gives their number, and the end of their subsets in `sides`."""
    nodes, leaves, orders = site.nodes, site.leaves, site.orders[0]
    total, squares = 0, 0
    for row in range(len(site.cells)):
        total += site.cells[row]
        squares += target_of(site.cells[row]) * target_of(site.cells[row])
    orders.noise = squares / max(weight_of(total), 1)
    root = signed(0)
    start_leaf(site, root, total, signed(0))
    orders.light, orders.heavy, leaves[0].histogram = 0, 0, 0
    n_nodes = signed(1)
    sides_end = search_new_leaves(site, root, n_nodes, signed(FIRST_SUBSET))
    while n_nodes < 2 * shaping.max_leaves - 1:
        parent = most_gainful_leaf(nodes, n_nodes)
        if parent < 0:
            break
        left, right, state = n_nodes, n_nodes + 1, leaves[parent]
        n_nodes += 2
        nodes.left[parent], orders.parent = left, parent
        delegate(site, signed(SPLIT), state.rows)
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
    delegate(site, signed(FILL), site.leaves[orders.light].rows * site.layout.codes.shape[1])
    delegate(site, signed(SEARCH), 2 * signed(site.layout.offsets[-1]))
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


CELLS_PER_SHARD = 30_000
"""With fewer cells of the table than this each, threads spend more time waiting than they save."""


class Booster:
    """Grows a tree on whatever `slopes` holds: each row's descent, and its curvature."""

    def __init__(self, layout: Layout, scores: Floats, shaping: Shaping, n_features: int, threads: int) -> None:
        n_rows, n_bins = len(layout.codes), layout.n_bins
        n_nodes, n_shards = (
            2 * shaping.max_leaves,
            max(min(threads, n_features, layout.codes.size // CELLS_PER_SHARD), 1),
        )
        spans = np.zeros((n_shards, n_nodes, 2), np.uint32)
        bounds = np.arange(n_shards + 1) * n_rows // n_shards
        spans[:, 0, 0], spans[:, 0, 1] = bounds[:-1], bounds[1:]
        self.shaping = shaping
        self.slopes = np.empty((2, n_rows), np.float32)
        self.site = Site(
            layout=layout,
            scores=scores,
            cells=np.empty(n_rows, np.int64),
            features=np.empty(len(layout.categorical), np.uint16),
            # Every leaf keeps its best subset ready, so there is room for one per node, not per split.
            nodes=new_nodes(2 * n_nodes, np.diff(layout.offsets).astype(np.int32), layout.categorical),
            leaves=np.zeros(n_nodes, LEAF_STATE),
            spans=spans,
            rows=np.empty(n_rows, np.uint32),
            spare_rows=np.empty(n_rows, np.uint32),
            histograms=np.empty((shaping.max_leaves, n_bins + 8), np.int64),
            shard_histograms=np.empty((n_shards, n_bins + 8), np.int64),
            findings=np.zeros((n_shards, 2), FINDING),
            subsets=np.zeros((n_shards, 2, TEST_BYTES), np.uint8),
            ordering=Ordering(*(np.zeros((n_shards, BIN_ROOM), dtype) for dtype in (np.uint8, np.int32, np.int64))),
            orders=np.zeros(1, ORDERS),
            board=new_board(n_shards),
        )

    @contextmanager
    def crew(self) -> Iterator[None]:
        """Keep a thread ready for each shard but the caller's own."""
        shards = range(1, len(self.site.board))
        with ThreadPoolExecutor(len(self.site.board)) as pool:
            try:
                helpers = [pool.submit(help_until_dismissed, self.site, shard) for shard in shards]
                yield
            finally:
                self.site.board[:, 0] = DISMISSED
        for helper in helpers:
            helper.result()

    def grow(self, features: Integers, output: int, max_step: float, rate: float) -> Grown:
        """A tree of Newton steps that splits on these features, given in rising order.

        The rows' scores for that output move by this share of their step.
        """
        return grow_boosted(self.site, self.slopes, features, self.shaping, output, max_step, rate)

    def leaf_rows(self) -> Iterator[tuple[int, Integers]]:
        """For each leaf of the tree just grown, the number of its value, and its rows in rising order."""
        site = self.site
        for node in np.flatnonzero(site.nodes.left[: site.orders["n_nodes"][0]] == 0):
            yield (site.nodes.test[node], np.concatenate([site.rows[start:end] for start, end in site.spans[:, node]]))
