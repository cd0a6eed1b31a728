"""The best split of a node of a few rows, where histograms would be nearly all overhead.

Each lane is a row, tried as the last one on the left by comparing its *key* with every other row's. A feature has two
rows of keys in `scratch.row_keys`: missing values first, and last. A number's key is its code. A category's is its
mean target, ending in its code.
"""

import numpy as np

from tallywood.engine.criteria import (
    CHANCE_PER_CATEGORY,
    POSITIONS,
    follows_direction,
    pair,
    sort_key,
    split_gains,
    target_of,
    weight_of,
)
from tallywood.engine.forest.state import SMALL_NODE, BinnedData, GrowerParams, Node, Scratch, SideSums, SplitInfo
from tallywood.engine.jit import Array, inline, signed, single, unsigned
from tallywood.engine.nodes import number_test, subset_bytes, write_subset
from tallywood.engine.simd import (
    Lanes,
    bit_mask,
    bits_of_floats,
    gather,
    load,
    max_of,
    min_of,
    repeat,
    store,
    sum_of,
    to_floats,
    where,
)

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
def order_rows(data: BinnedData, scratch: Scratch, node: Node, batch: Array) -> int:
    """Fill the keys. List in `scratch.orderings` where each ordering worth trying starts, and count them."""
    n_orderings, n_categorical, categorical_slots = unsigned(0), unsigned(0), scratch.order
    # Listing first and working after spares a branch per feature that no processor could predict.
    for slot in range(len(batch)):
        read_keys(data.codes[:, batch[slot]], node.rows, scratch, slot)
        categorical = data.categorical[batch[slot]]
        scratch.orderings[n_orderings] = 2 * slot * SMALL_NODE
        scratch.orderings[n_orderings + unsigned(1)] = (2 * slot + 1) * SMALL_NODE
        n_orderings += unsigned(1 + (scratch.has_missing[slot] & (not categorical)))
        categorical_slots[n_categorical], scratch.penalties[slot] = slot, 0
        n_categorical += unsigned(categorical)
    for index in range(n_categorical):
        slot = categorical_slots[index]
        n_categories = rank_categories(scratch, 2 * slot * SMALL_NODE, len(node.rows))
        scratch.penalties[slot] = single(CHANCE_PER_CATEGORY * node.chance_gain) * (n_categories - single(2))
    return signed(n_orderings)


@inline
def sum_rows(scratch: Scratch, first: int, n_rows: int, cuts: Lanes, only_equal: bool) -> SideSums:
    """The rows whose keys are up to each cut, or equal to it."""
    target = weight = count = repeat(np.int32(0), 8)
    for quad in range((n_rows + 3) >> 2):
        for member in range(4):
            index = unsigned(4 * quad + member)
            key = scratch.row_keys[unsigned(first) + index]
            chosen = where(cuts == key if only_equal else cuts >= key, repeat(np.int32(-1), 8), 0)
            target = target + (chosen & scratch.row_targets[index])
            weight = weight + (chosen & scratch.row_weights[index])
            count = count - chosen
    return SideSums(target=target, weight=weight, n_rows=count)


@inline
def rank_categories(scratch: Scratch, first: int, n_rows: int) -> float:
    """Turn a row of codes into keys by mean target, and count the categories. The next row keeps the codes."""
    keys, n_categories = scratch.row_keys, repeat(single(0), 8)
    for start in range(0, n_rows, 8):
        codes = load(keys, first + SMALL_NODE + start, 8)
        category = sum_rows(scratch, first + SMALL_NODE, n_rows, codes, True)
        ranked = sort_key(bits_of_floats(to_floats(category.target) / to_floats(category.weight)), codes & 255)
        store(keys, first + start, where(codes == NO_ROW, NO_ROW, ranked))
        n_categories = n_categories + where(codes == NO_ROW, 0, 1 / to_floats(category.n_rows))
    return np.rint(sum_of(n_categories))


@inline
def try_small_node(
    data: BinnedData,
    params: GrowerParams,
    scratch: Scratch,
    node: Node,
    batch: Array,
    best: SplitInfo,
    subset: Array,
    bitsets_end: int,
) -> SplitInfo:
    """The better of `best` and the best split on these features."""
    n_rows = len(node.rows)
    for start in range(0, n_rows, 8):
        for index in range(8):
            row_pair = scratch.pairs[node.rows[unsigned(min(start + index, n_rows - 1))]]
            scratch.row_targets[unsigned(start + index)] = target_of(row_pair)
            scratch.row_weights[unsigned(start + index)] = weight_of(row_pair)
    priorities, places = repeat(single(-np.inf), 8), repeat(np.int32(0), 8)
    for ordering in range(order_rows(data, scratch, node, batch)):
        first = signed(scratch.orderings[ordering])
        slot = unsigned(first) // unsigned(2 * SMALL_NODE)
        penalty, direction = scratch.penalties[slot], data.directions[batch[slot]] if scratch.is_constrained else 0
        for start in range(0, n_rows, 8):
            place = first + start
            cuts = load(scratch.row_keys, place, 8)
            left = sum_rows(scratch, first, n_rows, cuts, False)
            priority = split_gains(left.target, left.weight, node.sums, 0, params.criterion.uses_entropy) - penalty
            better = (
                (priority > priorities) & (left.weight > 0) & (left.weight < weight_of(node.sums)) & (cuts < NO_ROW)
            )
            if direction:
                better = better & (follows_direction(left.target, left.weight, node.sums, direction) | (cuts == 0))
            if params.min_leaf_rows > 1:
                count = sum_rows(scratch, first, n_rows, cuts, False).n_rows
                better = better & (count >= params.min_leaf_rows) & (count <= n_rows - params.min_leaf_rows)
            priorities, places = (
                where(better, priority, priorities),
                where(better, load(POSITIONS, 0, 8) + place, places),
            )
    priority = max_of(priorities)
    if priority <= best.priority:
        return best
    # Cutting off the missing values gains exactly the same from either end, and is written from the first.
    place = min_of(where(priorities == priority, places, NO_ROW))
    return split_at(data, scratch, node, place, priority, subset, bitsets_end)


@inline
def split_at(
    data: BinnedData, scratch: Scratch, node: Node, place: int, priority: float, subset: Array, bitsets_end: int
) -> SplitInfo:
    """The split whose cut is at this place in the keys."""
    slot = place // (2 * SMALL_NODE)
    feature = scratch.batch[slot]
    first, n_rows, cut = place - place % SMALL_NODE, len(node.rows), scratch.row_keys[unsigned(place)]
    left, n_left, n_right, order = 0, 0, 0, scratch.order
    lowest, low, high, highest = NO_ROW, -NO_ROW, NO_ROW, -NO_ROW
    for index in range(n_rows):
        key = scratch.row_keys[unsigned(first + index)]
        is_left = key <= cut
        left += pair(scratch.row_targets[index], scratch.row_weights[index]) * is_left
        order[unsigned(n_left if is_left else n_rows - 1 - n_right)] = key & 255
        n_left, n_right = n_left + is_left, n_right + 1 - is_left
        lowest, highest = min(lowest, key), max(highest, key)
        low, high = max(low, key if is_left else low), min(high, high if is_left else key)
    right_is_heavier = 2 * weight_of(left) < weight_of(node.sums)
    if data.categorical[feature]:
        test = bitsets_end
        write_subset(order[:n_rows], n_left - 1, right_is_heavier, subset[: subset_bytes(data.sizes[feature])])
    else:
        test = number_test((lowest, low, high, highest & 255), 1, right_is_heavier)
    gain = max(np.float64(priority) + scratch.penalties[slot], 0.0)
    return SplitInfo(priority=np.float64(priority), gain=gain, feature=signed(feature), test=test, left_sums=left)
