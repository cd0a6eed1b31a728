"""A deep tree's histograms, and the pair that each row adds to them.

What a pair holds beside the weight depends on the node. Among several classes it is the row's class; between two, the
weight again if the row is of the second; in regression, its weighted distance from the node's mean.

Most nodes are small, so only the bins that their rows touch are visited.
"""

from typing import NamedTuple

import numpy as np

from tallywood.engine.criteria import BIN_ROOM, FULL_SCALE, Criterion, pair, target_of, weight_of
from tallywood.engine.forest.state import BinnedData, Node, Scratch
from tallywood.engine.jit import Array, inline, signed, unsigned
from tallywood.engine.nodes import SET_BITS, list_set_bits
from tallywood.engine.simd import bit_mask, load, low_halves, repeat, store, sum_of, where

CLASSES_UNKNOWN = 0
"""In place of a node's sums, until the node has just two classes and its pairs hold a target."""


class NodeTotals(NamedTuple):
    """The first three are as in `Node`."""

    sums: int
    padded_classes: int
    chance_gain: float
    gain_scale: float
    """From the integer units of the node's gains to a fall in impurity; 0 if the node is pure."""


class ClassCount(NamedTuple):
    n_present: int
    weight: int


@inline
def fill_pairs(pairs: Array, labels: Array, weights: Array, weight_scale: float) -> int:
    """Give each row its class and a whole weight of at least 1; returns the greatest."""
    max_weight = 0
    for row in range(len(pairs)):
        weight = max(signed(np.int32(weights[row] * weight_scale + 0.5)), 1)
        pairs[row], max_weight = pair(labels[row], weight), max(max_weight, weight)
    return max_weight


@inline
def prepare_pairs(
    data: BinnedData, criterion: Criterion, scratch: Scratch, weight_scale: float, rows: Array, sums: int
) -> NodeTotals:
    if data.n_classes == 0:
        return centre_targets(data.target, scratch.pairs, weight_scale, rows)
    if sums == CLASSES_UNKNOWN:
        classes = count_classes(scratch, rows)
        if classes.n_present != 2 or criterion.is_ratio:
            return NodeTotals(
                sums=classes.weight,
                padded_classes=(classes.n_present + 7) // 8 * 8,
                # Per degree of freedom: Gini's impurity is about 1 / classes, and a likelihood ratio's is ½.
                chance_gain=classes.weight / len(rows) / (2 if criterion.uses_entropy else classes.n_present),
                gain_scale=(classes.n_present > 1) / weight_scale,
            )
        # Either class can be the target, but a monotonic direction is that of class 1.
        second = signed(1) if scratch.is_constrained else signed(scratch.present[1])
        for row in rows:
            row_weight = weight_of(scratch.pairs[row])
            scratch.pairs[row] = pair(row_weight * (data.labels[row] == second), row_weight)
        sums = pair(scratch.class_totals[scratch.class_slot[second]], classes.weight)
    target, weight = target_of(sums), weight_of(sums)
    is_mixed = 0 < target < weight
    if criterion.uses_entropy:
        chance_gain, gain_scale = weight / len(rows) / 2, is_mixed / weight_scale
    else:
        # The Gini impurity of two classes is twice the variance of one's indicator.
        chance_gain, gain_scale = target * (weight - target) / len(rows), 2 * is_mixed / (weight * weight_scale)
    return NodeTotals(sums=sums, padded_classes=signed(0), chance_gain=chance_gain, gain_scale=gain_scale)


@inline
def count_classes(scratch: Scratch, rows: Array) -> ClassCount:
    """Number the classes that are present from 0, and total their weights."""
    present, is_present, weights = scratch.present, scratch.is_present, scratch.class_weights
    n_present, total = 0, 0
    for index in range(len(rows)):
        row_pair = scratch.pairs[rows[index]]
        label = unsigned(target_of(row_pair))
        weights[label, unsigned(index & 3)] += weight_of(row_pair)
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
    return ClassCount(n_present=n_present, weight=total)


@inline
def centre_targets(target: Array, pairs: Array, weight_scale: float, rows: Array) -> NodeTotals:
    """Pairs around the node's own mean and at its own scale, so that neither depth nor outliers cost precision."""
    origin = target[rows[0]]
    weight, moment, spread = 0, 0.0, 0.0
    for row in rows:
        offset = (target[row] - origin) * weight_of(pairs[row])
        weight += weight_of(pairs[row])
        moment += offset
        spread += abs(offset)
    if spread < 1e-290:
        return NodeTotals(sums=signed(0), padded_classes=signed(0), chance_gain=0.0, gain_scale=0.0)
    shift, scale = moment / weight, FULL_SCALE / (spread + abs(moment))
    total, squares = 0, 0.0
    for row in rows:
        deviation, row_weight = (target[row] - origin - shift) * scale, weight_of(pairs[row])
        pairs[row] = pair(signed(deviation * row_weight), row_weight)
        total += pairs[row]
        squares += deviation * row_weight * deviation
    return NodeTotals(
        sums=total,
        padded_classes=signed(0),
        chance_gain=squares * weight / len(rows),
        gain_scale=max(1 / (scale * scale * weight * weight_scale), 1e-300),
    )


SET_BYTES = SET_BITS.astype(np.uint8)


@inline
def fill_histograms(sizes: Array, scratch: Scratch, node: Node, batch: Array) -> None:
    # With enough rows it is cheaper to look for the filled bins afterwards than to mark them.
    marking = len(node.rows) < 128 + 64 * node.padded_classes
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
        mark_filled(scratch, node.padded_classes, slot * BIN_ROOM, sizes[batch[slot]])


@inline
def fill_batch(scratch: Scratch, node: Node, features: tuple[int, ...], marking: bool) -> None:
    if node.padded_classes and marking:
        add_rows(scratch, node, features, scratch.class_histograms, node.padded_classes, True)
    elif node.padded_classes:
        add_rows(scratch, node, features, scratch.class_histograms, node.padded_classes, False)
    elif marking:
        add_rows(scratch, node, features, scratch.pair_histograms, signed(0), True)
    else:
        add_rows(scratch, node, features, scratch.pair_histograms, signed(0), False)


@inline
def add_rows(
    scratch: Scratch, node: Node, features: tuple[int, ...], histograms: Array, padded_classes: int, marking: bool
) -> None:
    """Each call is compiled apart, with its constant arguments folded in."""
    rows, codes, touched = node.rows, node.codes, scratch.touched
    for index in range(len(rows)):
        row = rows[index]
        row_pair = scratch.pairs[row]
        place = unsigned(scratch.class_slot[unsigned(target_of(row_pair))] if padded_classes else 0)
        for slot in range(len(features)):
            code = unsigned(slot * BIN_ROOM) + codes[row, features[slot]]
            histograms[code * unsigned(max(padded_classes, 1)) + place] += (
                row_pair  # A class's weight takes only the low half.
            )
            if marking:
                touched[code] = 1


@inline
def mark_filled(scratch: Scratch, padded_classes: int, first: int, n_codes: int) -> None:
    if padded_classes:
        for code in range(first, first + n_codes):
            weights = repeat(np.int32(0), 8)
            for lane in range(0, padded_classes, 8):
                weights = weights | load(scratch.class_histograms, code * padded_classes + lane, 8)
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
    if node.padded_classes:
        for index in range(count):
            for lane in range(0, node.padded_classes, 8):
                place = (slot * BIN_ROOM + scratch.order[index]) * node.padded_classes + lane
                store(scratch.class_histograms, place, repeat(np.int32(0), 8))
    else:
        for index in range(count):
            scratch.pair_histograms[unsigned(slot * BIN_ROOM) + scratch.order[index]] = 0
