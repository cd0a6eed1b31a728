"""Grow one boosted tree, best leaf first.

After a split only the smaller child's histogram is filled; the other's is what remains of the parent's.
"""

from typing import NamedTuple

import numpy as np

from tallywood.engine.cuts import target_of, weight_of
from tallywood.engine.jit import Array, inline, kernel, pasted, signed, subroutine
from tallywood.engine.losses import pack_slopes
from tallywood.engine.nodes import TOP_LEVELS, Grown, Nodes, breadth_first, compact
from tallywood.engine.shards import ADD_VALUES, FILL, SEARCH, SPLIT, delegate
from tallywood.engine.sides import FIRST_SUBSET, subset_bytes
from tallywood.engine.site import Site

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
