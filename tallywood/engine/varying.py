"""Which features vary among a node's rows."""

import numpy as np

from tallywood.engine.cuts import POSITIONS
from tallywood.engine.jit import Array, inline, signed, unsigned
from tallywood.engine.lanes import bit_mask, gather, load, repeat
from tallywood.engine.scratch import BLOCK, Scratch
from tallywood.engine.sides import SET_BITS, list_set_bits


@inline
def varies(column: Array, rows: Array) -> bool:
    code = column[rows[0]]
    for start in range(0, len(rows), 8):
        if bit_mask(load(POSITIONS, 0, 8) < len(rows) - start) & ~bit_mask(gather(column, rows, start) == code):
            return True
    return False


@inline
def list_varying(codes: Array, rows: Array, scratch: Scratch) -> int:
    """Write the tree's features that vary to `scratch.varying`, and count them."""
    count, n_features = signed(0), codes.shape[1]
    for start in range(0, n_features, BLOCK):
        allowed = bit_mask(load(scratch.is_allowed, start, BLOCK) > 0)
        first, differences = load(codes, rows[0] * n_features + start, BLOCK), repeat(np.uint8(0), BLOCK)
        for index in range(1, len(rows)):
            differences = differences | (load(codes, rows[unsigned(index)] * n_features + start, BLOCK) ^ first)
        count = list_set_bits(bit_mask(differences > 0) & allowed, start, SET_BITS, scratch.varying, count)
    return count
