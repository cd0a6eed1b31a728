"""A deep tree's histograms. Most of its nodes are small, so only the bins that their rows touch are visited."""

import numpy as np

from tallywood.engine.cuts import BIN_ROOM, target_of
from tallywood.engine.jit import Array, inline, signed, unsigned
from tallywood.engine.lanes import bit_mask, load, low_halves, repeat, store, where
from tallywood.engine.scratch import Node, Scratch
from tallywood.engine.sides import SET_BITS, list_set_bits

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
