"""A deep tree's histograms. Most of its nodes are small, so only the bins that their rows touch are visited."""

import numpy as np

from tallywood.engine.cuts import BIN_ROOM
from tallywood.engine.jit import Array, inline, unsigned
from tallywood.engine.lanes import bit_mask, count_bits, load, repeat, store
from tallywood.engine.scratch import Binned, Node, Scratch

SET_BITS = np.array([sorted(range(8), key=lambda bit: not byte >> bit & 1) for byte in range(256)], np.uint8)
"""For each byte, the places of its set bits first."""


@inline
def fill_histograms(data: Binned, scratch: Scratch, node: Node, batch: Array) -> None:
    # A tuple's length is known when compiling, so each case gets its own unrolled loop.
    if len(batch) == 1:
        fill_batch(data, scratch, node, (batch[0],))
    elif len(batch) == 2:
        fill_batch(data, scratch, node, (batch[0], batch[1]))
    elif len(batch) == 3:
        fill_batch(data, scratch, node, (batch[0], batch[1], batch[2]))
    else:
        fill_batch(data, scratch, node, (batch[0], batch[1], batch[2], batch[3]))


@inline
def fill_batch(data: Binned, scratch: Scratch, node: Node, features: tuple[int, ...]) -> None:
    rows, touched = node.rows, scratch.touched
    if node.width:
        for index in range(len(rows)):
            row = rows[index]
            weight, place = scratch.cells[row], scratch.class_slot[data.labels[row]]
            for slot in range(len(features)):
                code = data.codes[row, features[slot]]
                scratch.class_histograms[slot, code * unsigned(node.width) + place] += weight
                touched[slot * BIN_ROOM + code] = 1
    else:
        histograms = scratch.pair_histograms
        for index in range(len(rows)):
            row = rows[index]
            cell = scratch.cells[row]
            for slot in range(len(features)):
                code = data.codes[row, features[slot]]
                histograms[slot * BIN_ROOM + code] += cell
                touched[slot * BIN_ROOM + code] = 1


@inline
def list_touched(touched: Array, first: int, n_codes: int, order: Array) -> int:
    """Write the touched codes to `order`, rising, forget that they were touched, and count them."""
    count = 0
    for start in range(0, n_codes, 32):
        mask = bit_mask(load(touched, first + start, 32) > 0)
        store(touched, first + start, repeat(np.uint8(0), 32))
        for offset in (0, 8, 16, 24):
            byte = (mask >> offset) & 255
            store(order, count, load(SET_BITS, 8 * byte, 8) + (start + offset))
            count += count_bits(byte)
    return count


@inline
def clear_histogram(scratch: Scratch, node: Node, slot: int, count: int) -> None:
    if node.width:
        for index in range(count):
            for lane in range(0, node.width, 8):
                place = scratch.order[index] * node.width + lane
                store(scratch.class_histograms[slot], place, repeat(np.int32(0), 8))
    else:
        for index in range(count):
            scratch.pair_histograms[unsigned(slot * BIN_ROOM) + scratch.order[index]] = 0
