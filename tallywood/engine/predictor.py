"""Find the leaves that rows reach, and sum their scores.

A tree's busiest splits are *swept*: each is applied to 128 rows at once, whether or not they reach it, which is
all that a boosted tree needs. From there rows *walk*, many side by side and without branches, so that the
processor always has loads in flight.
"""

from typing import NamedTuple

import numpy as np

from tallywood.engine.binning import ROW_PADDING, EdgeIndex, fill_codes
from tallywood.engine.jit import Array, inline, kernel, signed, subroutine, unsigned
from tallywood.engine.nodes import ALWAYS_LEFT, LEAF, goes_right
from tallywood.engine.simd import load, repeat, store, where

MAX_MOVES = 240
"""Per tree. Under 256, because a row's slot is a byte."""
SHARE_PER_MOVE = 0.012
"""A move is worth making if it spares this share of the rows one step of walking."""
MIN_SWEPT_ROWS = 6
STEPS_BETWEEN_CHECKS = 3
WALKERS = 1024
"""Few rows take several trees at a time, to have about this many walking together."""


STEP = np.dtype([("feature", "u4"), ("test", "u4"), ("left", "u4")])
WALKER = np.dtype([("node", "u4"), ("row", "u4"), ("place", "u4")])


class Routes(NamedTuple):
    steps: Array
    """Per node: its feature, its test and its left child. A leaf leads to itself."""
    bitsets: Array
    roots: Array
    moves: Array
    """Per move: rows in this slot go to that slot if their code, less this one, is at most that."""
    move_features: Array
    move_starts: Array
    slot_nodes: Array
    """Per tree, from its first move's number plus its own: the node that each slot stands for."""
    fully_swept: Array


@kernel
def plan_routes(feature: Array, test: Array, cover: Array, starts: Array, bitsets: Array, sizes: Array) -> Routes:
    n_trees = len(starts) - 1
    room = min(n_trees * MAX_MOVES, len(feature) * 64) + 256
    routes = Routes(
        steps=np.empty(len(feature), STEP),
        bitsets=bitsets,
        roots=starts[:-1].astype(np.uint32),
        moves=np.empty((room, 4), np.uint8),
        move_features=np.empty(room, np.uint16),
        move_starts=np.zeros(n_trees + 1, np.int64),
        slot_nodes=np.empty(room + n_trees, np.uint32),
        fully_swept=np.zeros(n_trees, np.bool_),
    )
    for tree in range(n_trees):
        child = starts[tree] + 1
        for node in range(starts[tree], starts[tree + 1]):
            is_leaf = feature[node] == LEAF
            routes.steps[node].feature = 0 if is_leaf else feature[node]
            routes.steps[node].test = ALWAYS_LEFT if is_leaf else test[node]
            routes.steps[node].left = node if is_leaf else child
            child += 0 if is_leaf else 2
        worthwhile = SHARE_PER_MOVE * cover[starts[tree]]
        cover_per_move = 0.0 if starts[tree + 1] - starts[tree] < MAX_MOVES else worthwhile
        while not plan_sweep(routes, tree, cover, sizes, cover_per_move):
            cover_per_move = max(1.25 * cover_per_move, worthwhile)
    return routes


@inline
def plan_sweep(routes: Routes, tree: int, cover: Array, sizes: Array, cover_per_move: float) -> bool:
    """A swept split's left child keeps its slot; each run of codes that go right is a move to a new slot.

    Says whether the moves fit.
    """
    first = end = routes.move_starts[tree]
    slots = routes.slot_nodes[first + tree :]
    slots[0], n_slots, finished = routes.roots[tree], 1, True
    slot = 0
    while slot < n_slots:
        node = slots[slot]
        feature, test, left = routes.steps[node].feature, routes.steps[node].test, routes.steps[node].left
        if left != node:
            count = write_runs(routes.bitsets, test, sizes[feature], routes.moves[end:])
            if cover[node] >= max(count, 1) * cover_per_move:
                if end + count - first > MAX_MOVES:
                    return False
                for move in range(end, end + count):
                    routes.moves[move, 0], routes.moves[move, 1], routes.move_features[move] = (slot, n_slots, feature)
                slots[slot], slots[n_slots] = left, left + 1
                n_slots += count > 0
                end += count
                continue
            finished = False
        slot += 1
    routes.move_starts[tree + 1], routes.fully_swept[tree] = end, finished
    return True


@inline
def write_runs(bitsets: Array, test: int, n_codes: int, moves: Array) -> int:
    count, in_run = 0, False
    for start in range(0, n_codes, 8):
        if bitsets[test + (start >> 3)] == 255 * in_run:
            continue
        for code in range(start, min(start + 8, n_codes)):
            right = goes_right(bitsets, test, code) != 0
            if right and not in_run:
                moves[count, 2], moves[count, 3] = code, n_codes - 1 - code
                count += 1
            elif in_run and not right:
                moves[count - 1, 3] = code - 1 - moves[count - 1, 2]
            in_run = right
    if count > 1 and in_run and moves[0, 2] == 0:
        # Bytes wrap around, so the last run can take in the first: high numbers and missing ones in one move.
        count -= 1
        moves[0, 2], moves[0, 3] = moves[count, 2], 256 - moves[count, 2] + moves[0, 3]
    return count


class Walkers(NamedTuple):
    """One per tree and row of the group at hand."""

    nodes: Array
    pending: Array
    slots: Array


@kernel
def new_walkers(n_rows: int) -> Walkers:
    room = max(n_rows, WALKERS)
    return Walkers(
        nodes=np.empty(room, np.uint32), pending=np.empty(room, WALKER), slots=np.empty(n_rows + ROW_PADDING, np.uint8)
    )


@subroutine
def reach_leaves(routes: Routes, codes: Array, n_rows: int, first_tree: int, walkers: Walkers) -> int:
    """Fill `walkers.nodes`, trees × rows, for as many trees as fit; gives the tree after them."""
    end_tree = min(first_tree + len(walkers.nodes) // n_rows, len(routes.roots))
    n_pending = unsigned(0)
    for tree in range(first_tree, end_tree):
        first = unsigned((tree - first_tree) * n_rows)
        if n_rows < MIN_SWEPT_ROWS:
            for row in range(n_rows):
                walkers.nodes[first + unsigned(row)] = routes.roots[tree]
        else:
            sweep(routes, codes, n_rows, tree, walkers.slots)
            slot_nodes = routes.slot_nodes[routes.move_starts[tree] + tree :]
            for row in range(n_rows):
                walkers.nodes[first + unsigned(row)] = slot_nodes[walkers.slots[row]]
            if routes.fully_swept[tree]:
                continue
        for row in range(n_rows):
            walker, place = walkers.pending[n_pending], first + unsigned(row)
            walker.node, walker.row, walker.place = walkers.nodes[place], row, place
            n_pending += unsigned(not is_leaf(routes, walker.node))
    while n_pending:
        n_pending = walk(routes, codes, walkers, n_pending)
    return end_tree


@inline
def sweep(routes: Routes, codes: Array, n_rows: int, tree: int, slots: Array) -> None:
    moves = routes.moves[routes.move_starts[tree] : routes.move_starts[tree + 1]]
    features = routes.move_features[routes.move_starts[tree] :]
    for start in range(0, n_rows, ROW_PADDING):
        at = repeat(np.uint8(0), ROW_PADDING)
        for move in range(len(moves)):
            column = load(codes, features[move] * codes.shape[1] + start, ROW_PADDING)
            in_run = column - moves[move, 2] <= moves[move, 3]
            at = where((at == moves[move, 0]) & in_run, moves[move, 1], at)
        store(slots, start, at)


@inline
def is_leaf(routes: Routes, node: int) -> bool:
    return routes.steps[node].left == node


@inline
def step(routes: Routes, codes: Array, row: int, node: int) -> int:
    code = codes[routes.steps[node].feature, row]
    return routes.steps[node].left + goes_right(routes.bitsets, routes.steps[node].test, code)


@inline
def walk(routes: Routes, codes: Array, walkers: Walkers, n_pending: int) -> int:
    """Take every pending walker a few steps down, and keep those that are in no leaf yet."""
    pending, kept = walkers.pending, unsigned(0)
    for _ in range(STEPS_BETWEEN_CHECKS):
        for index in range(n_pending):
            walker = pending[index]
            walker.node = step(routes, codes, walker.row, walker.node)
    for index in range(n_pending):
        node, row, place = pending[index].node, pending[index].row, pending[index].place
        walkers.nodes[place] = node
        pending[kept].node, pending[kept].row, pending[kept].place = node, row, place
        kept += unsigned(not is_leaf(routes, node))
    return kept


@kernel
def find_leaves(routes: Routes, codes: Array, leaves: Array) -> None:
    """Fill rows × trees with node numbers that count from each tree's root."""
    n_rows, n_trees = leaves.shape
    walkers, tree = new_walkers(n_rows), signed(0)
    while tree < n_trees:
        first, tree = tree, reach_leaves(routes, codes, n_rows, tree, walkers)
        for done in range(first, tree):
            for row in range(n_rows):
                leaves[row, done] = walkers.nodes[(done - first) * n_rows + row] - routes.roots[done]


@kernel
def sum_scores(
    matrix: Array, parts: tuple, test: Array, scores: Array, outputs: Array, weights: Array, totals: Array
) -> None:
    """Add weight × scores to rows × outputs. `weights` is trees × rows, or trees × 1 where rows do not differ.

    `parts` is the edge index and the routes as plain tuples: checking their names would take longer than one row does.
    With two classes `scores` starts with the pure leaves' rows: a branch on purity would often be mispredicted.
    """
    edge_index, routes, n_rows = EdgeIndex(*parts[0]), Routes(*parts[1]), len(totals)
    codes = np.zeros((len(edge_index.sources), n_rows + ROW_PADDING), np.uint8)
    fill_codes(matrix, edge_index, codes, signed(0))
    walkers, tree = new_walkers(n_rows), signed(0)
    while tree < len(outputs):
        first, tree = tree, reach_leaves(routes, codes, n_rows, tree, walkers)
        add_group(walkers.nodes, test, scores, outputs[first:tree], weights[first:tree], totals)


@inline
def add_group(nodes: Array, test: Array, scores: Array, outputs: Array, weights: Array, totals: Array) -> None:
    n_rows, width = len(totals), scores.shape[1]
    per_row = unsigned(weights.shape[1] > 1)
    for tree in range(len(outputs)):
        leaves, output = nodes[tree * n_rows : (tree + 1) * n_rows], unsigned(outputs[tree])
        if width == 1:
            for row in range(n_rows):
                totals[row, output] += weights[tree, unsigned(row) * per_row] * scores[test[leaves[row]], 0]
            continue
        for row in range(n_rows):
            weight, scored = weights[tree, unsigned(row) * per_row], test[leaves[row]]
            if width == 2:
                store(totals, 2 * row, load(totals, 2 * row, 2) + load(scores, 2 * scored, 2) * weight)
            elif scored < width:
                totals[row, scored] += weight
            else:
                for label in range(width):
                    totals[row, label] += weight * scores[scored - unsigned(width), label]
