"""The cell that each row adds to a deep tree's histograms. What it holds beside the weight depends on the node.

Among several classes it is the row's class; between two, the weight again if it is of the second; in regression,
its weighted distance from the node's mean.

A deep tree's histograms. Most of its nodes are small, so only the bins that their rows touch are visited.
"""

import numpy as np

from tallywood.engine.criteria import BIN_ROOM, FULL_SCALE, pair, target_of, weight_of
from tallywood.engine.forest.state import ENTROPY, GAIN_RATIO, GINI, Binned, Growth, Node, Scratch
from tallywood.engine.jit import Array, inline, signed, unsigned
from tallywood.engine.nodes import SET_BITS, list_set_bits
from tallywood.engine.simd import bit_mask, load, low_halves, repeat, store, sum_of, where

CLASSES_UNKNOWN = 0
"""In place of a node's total, until the node has just two classes and its cells become pairs."""


@inline
def fill_cells(cells: Array, labels: Array, weights: Array, weight_scale: float) -> int:
    """Give each row its class and a whole weight of at least 1; returns the greatest."""
    heaviest = 0
    for row in range(len(cells)):
        weight = max(signed(np.int32(weights[row] * weight_scale + 0.5)), 1)
        cells[row], heaviest = pair(labels[row], weight), max(heaviest, weight)
    return heaviest


@inline
def prepare_cells(
    data: Binned, growth: Growth, scratch: Scratch, weight_scale: float, rows: Array, total: int
) -> tuple[int, int, float, float]:
    """The node's total, width and noise, and what turns its scores into gains: 0 if the node is pure."""
    if data.n_classes == 0:
        return centre_targets(data.target, scratch.cells, weight_scale, rows)
    if total == CLASSES_UNKNOWN:
        n_present, total = count_classes(scratch, rows)
        if n_present != 2 or growth.criterion == GAIN_RATIO:
            # Per degree of freedom: Gini's impurity is about 1 / classes, and a likelihood ratio's is ½.
            noise = total / len(rows) / (n_present if growth.criterion == GINI else 2)
            return total, (n_present + 7) & ~7, noise, (n_present > 1) / weight_scale
        for row in rows:
            weight = weight_of(scratch.cells[row])
            scratch.cells[row] = pair(weight * scratch.class_slot[data.labels[row]], weight)
        total = pair(scratch.class_totals[1], total)
    noise = target_of(total) * (weight_of(total) - target_of(total)) / len(rows)
    if growth.criterion == ENTROPY:
        return total, 0, weight_of(total) / len(rows) / 2, (noise > 0) / weight_scale
    # The Gini impurity of two classes is twice the variance of one's indicator.
    return total, 0, noise, 2 * (noise > 0) / (weight_of(total) * weight_scale)


@inline
def count_classes(scratch: Scratch, rows: Array) -> tuple[int, int]:
    """Number the classes that are present from 0 and total their weights; gives their count and the whole weight."""
    present, is_present, weights = scratch.present, scratch.is_present, scratch.class_weights
    n_present, total = 0, 0
    for index in range(len(rows)):
        cell = scratch.cells[rows[index]]
        label = unsigned(target_of(cell))
        weights[label, unsigned(index & 3)] += weight_of(cell)
        if not is_present[label]:
            is_present[label], present[unsigned(n_present)] = True, label
            n_present += 1
    store(scratch.class_totals, (n_present - 1) & ~7, repeat(np.int32(0), 8))
    for slot in range(n_present):
        label = present[slot]
        scratch.class_slot[label], scratch.class_totals[slot] = slot, sum_of(load(weights, 4 * label, 4))
        total += scratch.class_totals[slot]
        is_present[label] = False
        store(weights, 4 * label, repeat(np.int32(0), 4))
    return n_present, total


@inline
def centre_targets(target: Array, cells: Array, weight_scale: float, rows: Array) -> tuple[int, int, float, float]:
    """Pairs around the node's own mean and at its own scale, so that neither depth nor outliers cost precision."""
    origin = target[rows[0]]
    weight, moment, spread = 0, 0.0, 0.0
    for row in rows:
        offset = (target[row] - origin) * weight_of(cells[row])
        weight += weight_of(cells[row])
        moment += offset
        spread += abs(offset)
    if spread < 1e-290:
        return 0, 0, 0.0, 0.0
    shift, scale = moment / weight, FULL_SCALE / (spread + abs(moment))
    total, squares = 0, 0.0
    for row in rows:
        deviation, row_weight = (target[row] - origin - shift) * scale, weight_of(cells[row])
        cells[row] = pair(signed(deviation * row_weight), row_weight)
        total += cells[row]
        squares += deviation * row_weight * deviation
    return total, 0, squares * weight / len(rows), max(1 / (scale * scale * weight * weight_scale), 1e-300)


SET_BYTES = SET_BITS.astype(np.uint8)


@inline
def fill_histograms(sizes: Array, scratch: Scratch, node: Node, batch: Array) -> None:
    # With enough rows it is cheaper to look for the filled bins afterwards than to mark them.
    marking = len(node.rows) < 128 + 64 * node.width
    # A tuple's length is known when compiling, so each case gets its own unrolled loop.
    if len(batch) == 1:
        fill_batch(scratch, node, (batch[0],), marking)
    elif len(batch) == 2:
        fill_batch(scratch, node, (batch[0], batch[1]), marking)
    elif len(batch) == 3:
        fill_batch(scratch, node, (batch[0], batch[1], batch[2]), marking)
    else:
        fill_batch(scratch, node, (batch[0], batch[1], batch[2], batch[3]), marking)
    for slot in range(0 if marking else len(batch)):
        mark_filled(scratch, node.width, slot * BIN_ROOM, sizes[batch[slot]])


@inline
def fill_batch(scratch: Scratch, node: Node, features: tuple[int, ...], marking: bool) -> None:
    if node.width and marking:
        add_rows(scratch, node, features, scratch.class_histograms, node.width, True)
    elif node.width:
        add_rows(scratch, node, features, scratch.class_histograms, node.width, False)
    elif marking:
        add_rows(scratch, node, features, scratch.pair_histograms, signed(0), True)
    else:
        add_rows(scratch, node, features, scratch.pair_histograms, signed(0), False)


@inline
def add_rows(
    scratch: Scratch, node: Node, features: tuple[int, ...], histograms: Array, width: int, marking: bool
) -> None:
    """Each call is compiled apart, with its constant arguments folded in."""
    rows, codes, touched = node.rows, node.codes, scratch.touched
    for index in range(len(rows)):
        row = rows[index]
        cell = scratch.cells[row]
        place = unsigned(scratch.class_slot[unsigned(target_of(cell))] if width else 0)
        for slot in range(len(features)):
            code = unsigned(slot * BIN_ROOM) + codes[row, features[slot]]
            histograms[code * unsigned(max(width, 1)) + place] += cell  # A class's weight takes only the low half.
            if marking:
                touched[code] = 1


@inline
def mark_filled(scratch: Scratch, width: int, first: int, n_codes: int) -> None:
    if width:
        for code in range(first, first + n_codes):
            weights = repeat(np.int32(0), 8)
            for lane in range(0, width, 8):
                weights = weights | load(scratch.class_histograms, code * width + lane, 8)
            scratch.touched[unsigned(code)] = bit_mask(weights > 0) != 0
    else:
        for code in range(first, first + n_codes, 8):
            is_filled = low_halves(load(scratch.pair_histograms, code, 8)) > 0
            store(scratch.touched, code, where(is_filled, repeat(np.uint8(1), 8), 0))


@inline
def list_touched(touched: Array, first: int, n_codes: int, order: Array) -> int:
    """Write the touched codes to `order`, rising, forget that they were touched, and count them."""
    count = signed(0)
    for start in range(0, n_codes, 32):
        mask = bit_mask(load(touched, first + start, 32) > 0)
        store(touched, first + start, repeat(np.uint8(0), 32))
        count = list_set_bits(mask, start, SET_BYTES, order, count)
    return count


@inline
def clear_histogram(scratch: Scratch, node: Node, slot: int, count: int) -> None:
    if node.width:
        for index in range(count):
            for lane in range(0, node.width, 8):
                place = (slot * BIN_ROOM + scratch.order[index]) * node.width + lane
                store(scratch.class_histograms, place, repeat(np.int32(0), 8))
    else:
        for index in range(count):
            scratch.pair_histograms[unsigned(slot * BIN_ROOM) + scratch.order[index]] = 0
