"""The best split of a node of a few rows, where histograms would be nearly all overhead.

Each lane is a row, tried as the last one on the left by comparing its key with every other row's.
"""

import numpy as np

from tallywood.engine.cuts import POSITIONS, pair, score_sides, target_of, weight_of
from tallywood.engine.jit import Array, inline, signed, single, unsigned
from tallywood.engine.lanes import (
    load,
    max_of,
    min_of,
    repeat,
    where,
)
from tallywood.engine.row_keys import (
    NO_ROW,
    order_rows,
    sum_rows,
)
from tallywood.engine.scratch import GINI, SMALL_NODE, Binned, Growth, Node, Scratch, Split
from tallywood.engine.sides import number_test, subset_bytes, write_subset


@inline
def try_small_node(
    data: Binned, growth: Growth, scratch: Scratch, node: Node, batch: Array, best: Split, subset: Array, sides_end: int
) -> Split:
    """The better of `best` and the best split on these features."""
    n_rows = len(node.rows)
    for start in range(0, n_rows, 8):
        for index in range(8):
            cell = scratch.cells[node.rows[unsigned(start + index)]]
            scratch.row_targets[unsigned(start + index)] = target_of(cell)
            scratch.row_weights[unsigned(start + index)] = weight_of(cell)
    merits, places = repeat(single(-np.inf), 8), repeat(np.int32(0), 8)
    for ordering in range(order_rows(data, scratch, node, batch)):
        first = signed(scratch.orderings[ordering])
        handicap = scratch.handicaps[unsigned(first) // unsigned(2 * SMALL_NODE)]
        for start in range(0, n_rows, 8):
            place = first + start
            cuts = load(scratch.row_keys, place, 8)
            target, weight, _ = sum_rows(scratch, first, n_rows, cuts, False)
            merit = score_sides(target, weight, node.total, 0, growth.criterion != GINI) - handicap
            better = (merit > merits) & (weight > 0) & (weight < weight_of(node.total)) & (cuts < NO_ROW)
            if growth.min_leaf_rows > 1:
                count = sum_rows(scratch, first, n_rows, cuts, False)[2]
                better = better & (count >= growth.min_leaf_rows) & (count <= n_rows - growth.min_leaf_rows)
            merits, places = where(better, merit, merits), where(better, load(POSITIONS, 0, 8) + place, places)
    merit = max_of(merits)
    if merit <= best.merit:
        return best
    # Cutting off the missing values scores exactly the same from either end, and is written from the first.
    place = min_of(where(merits == merit, places, NO_ROW))
    return split_at(data, scratch, node, place, merit, subset, sides_end)


@inline
def split_at(
    data: Binned, scratch: Scratch, node: Node, place: int, merit: float, subset: Array, sides_end: int
) -> Split:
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
    right_is_heavier = 2 * weight_of(left) < weight_of(node.total)
    if data.categorical[feature]:
        test = sides_end
        write_subset(order[:n_rows], n_left - 1, right_is_heavier, subset[: subset_bytes(data.sizes[feature])])
    else:
        test = number_test((lowest, low, high, highest & 255), 1, right_is_heavier)
    score = max(np.float64(merit) + scratch.handicaps[slot], 0.0)
    return Split(np.float64(merit), score, signed(feature), test, left)
