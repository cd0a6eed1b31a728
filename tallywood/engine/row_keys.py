"""The orderings of a small node's rows, each a row of *keys* in `scratch.row_keys`.

A feature has two: missing values first, and last. A number's key is its code. A category's is its mean target,
ending in its code.
"""

import numpy as np

from tallywood.engine.cuts import CHANCE_PER_CATEGORY, POSITIONS, sort_key
from tallywood.engine.jit import Array, inline, signed, single, unsigned
from tallywood.engine.lanes import (
    Lanes,
    bit_mask,
    bits_of_floats,
    gather,
    load,
    repeat,
    store,
    sum_of,
    to_floats,
    where,
)
from tallywood.engine.scratch import SMALL_NODE, Binned, Node, Scratch

NO_ROW = 2**31 - 1
"""The key of a lane past the last row."""
MISSING_LAST = 256
"""A key above every number's that still ends in the code for missing."""


@inline
def read_keys(column: Array, rows: Array, scratch: Scratch, slot: int) -> None:
    """Fill a slot's two rows of keys with the codes, missing first and missing last."""
    first, missing = 2 * slot * SMALL_NODE, 0
    for start in range(0, len(rows), 8):
        codes = where(load(POSITIONS, start, 8) < len(rows), gather(column, rows, start), NO_ROW)
        store(scratch.row_keys, first + start, codes)
        store(scratch.row_keys, first + SMALL_NODE + start, where(codes == 0, MISSING_LAST, codes))
        missing |= bit_mask(codes == 0)
    scratch.has_missing[unsigned(slot)] = missing != 0


@inline
def order_rows(data: Binned, scratch: Scratch, node: Node, batch: Array) -> int:
    """Fill the keys. List in `scratch.orderings` where each ordering worth trying starts, and count them."""
    n_orderings, n_categorical, categorical_slots = unsigned(0), unsigned(0), scratch.order
    # Listing first and working after spares a branch per feature that no processor could predict.
    for slot in range(len(batch)):
        read_keys(data.codes[:, batch[slot]], node.rows, scratch, slot)
        categorical = data.categorical[batch[slot]]
        scratch.orderings[n_orderings] = 2 * slot * SMALL_NODE
        scratch.orderings[n_orderings + unsigned(1)] = (2 * slot + 1) * SMALL_NODE
        n_orderings += unsigned(1 + (scratch.has_missing[slot] & (not categorical)))
        categorical_slots[n_categorical], scratch.handicaps[slot] = slot, 0
        n_categorical += unsigned(categorical)
    for index in range(n_categorical):
        slot = categorical_slots[index]
        n_categories = rank_categories(scratch, 2 * slot * SMALL_NODE, len(node.rows))
        scratch.handicaps[slot] = single(CHANCE_PER_CATEGORY * node.noise) * (n_categories - single(2))
    return signed(n_orderings)


@inline
def sum_rows(scratch: Scratch, first: int, n_rows: int, cuts: Lanes, only_equal: bool) -> tuple[Lanes, Lanes, Lanes]:
    """The target, weight and count of the rows whose keys are up to each cut, or equal to it."""
    target = weight = count = repeat(np.int32(0), 8)
    for quad in range((n_rows + 3) >> 2):
        for member in range(4):
            index = unsigned(4 * quad + member)
            key = scratch.row_keys[unsigned(first) + index]
            chosen = where(cuts == key if only_equal else cuts >= key, repeat(np.int32(-1), 8), 0)
            target = target + (chosen & scratch.row_targets[index])
            weight = weight + (chosen & scratch.row_weights[index])
            count = count - chosen
    return target, weight, count


@inline
def rank_categories(scratch: Scratch, first: int, n_rows: int) -> float:
    """Turn a row of codes into keys by mean target, and count the categories. The next row keeps the codes."""
    keys, n_categories = scratch.row_keys, repeat(single(0), 8)
    for start in range(0, n_rows, 8):
        codes = load(keys, first + SMALL_NODE + start, 8)
        target, weight, count = sum_rows(scratch, first + SMALL_NODE, n_rows, codes, True)
        ranked = sort_key(bits_of_floats(to_floats(target) / to_floats(weight)), codes & 255)
        store(keys, first + start, where(codes == NO_ROW, NO_ROW, ranked))
        n_categories = n_categories + where(codes == NO_ROW, 0, 1 / to_floats(count))
    return np.rint(sum_of(n_categories))
