"""The best split of a deep tree's node on one feature, whose histogram is filled."""

import numpy as np

from tallywood.engine.cuts import (
    BIN_ROOM,
    CHANCE_PER_CATEGORY,
    accumulate,
    best_class_cut,
    best_pair_cut,
    count_orders,
    sort_codes,
    sort_key,
    target_of,
    weight_of,
)
from tallywood.engine.jit import Array, inline, signed, single, unsigned
from tallywood.engine.lanes import load, sum_of
from tallywood.engine.numerics import random_below
from tallywood.engine.scratch import GAIN_RATIO, GINI, Binned, Growth, Node, Scratch, Split
from tallywood.engine.sides import number_test, subset_bytes, write_subset


@inline
def try_feature(
    data: Binned,
    growth: Growth,
    scratch: Scratch,
    node: Node,
    slot: int,
    feature: int,
    count: int,
    best: Split,
    subset: Array,
    sides_end: int,
) -> Split:
    """The better of `best` and this feature's best split."""
    categorical = data.categorical[feature]
    if categorical and count > 2:
        sort_categories(growth, scratch, node, slot, scratch.order[:count])
    for shift in range(count_orders(scratch.order, count, categorical)):
        order = scratch.order[shift : shift + count]
        first, last = 0, count - 1 - shift
        if growth.random_cuts:
            first = random_cut(scratch.random, order[: last + 1], categorical)
            last = first + 1
        for rows_counted in (False, True):
            score, cut, left = best_cut(growth, scratch, node, slot, order, first, last)
            lighter = min(weight_of(left), weight_of(node.total) - weight_of(left))
            # Counting takes a pass over the rows, and a side's weight mostly shows that it has enough.
            if rows_counted or score < 0 or lighter > (growth.min_leaf_rows - 1) * scratch.heaviest:
                break
            first, last = cuts_with_enough_rows(growth, scratch, node, feature, order, first, last)
        merit = score - CHANCE_PER_CATEGORY * node.noise * (count - 2) * (categorical and not growth.random_cuts)
        if growth.criterion == GAIN_RATIO:
            merit = gain_ratio(score, node, left, count)
        if score >= 0 and merit > best.merit:
            right_is_heavier = 2 * weight_of(left) < weight_of(node.total)
            if categorical:
                test = sides_end
                write_subset(order, cut, right_is_heavier, subset[: subset_bytes(data.sizes[feature])])
            else:
                test = number_test(order, cut, right_is_heavier)
            best = Split(np.float64(merit), np.float64(score), signed(feature), test, left)
    return best


@inline
def best_cut(
    growth: Growth, scratch: Scratch, node: Node, slot: int, order: Array, first: int, last: int
) -> tuple[float, int, int]:
    entropy = growth.criterion != GINI
    if node.width:
        histogram, totals = scratch.class_histograms[slot * BIN_ROOM * node.width :], scratch.class_totals[: node.width]
        return best_class_cut(histogram, order, first, last, totals, node.total, entropy, scratch.class_left)
    accumulate(scratch.pair_histograms[slot * BIN_ROOM :], order, scratch.running)
    return best_pair_cut(scratch.running, first, last, 0, node.total, 1, 0, entropy)


@inline
def sort_categories(growth: Growth, scratch: Scratch, node: Node, slot: int, order: Array) -> None:
    """By mean target, among which the best subset is one of the cuts (Breiman et al. 1984).

    More than two classes have no such order: take the share of one class, drawn by its weight.
    """
    chosen = 0
    if node.width:
        ticket = random_below(scratch.random, node.total)
        while ticket >= scratch.class_totals[chosen]:
            ticket -= scratch.class_totals[chosen]
            chosen += 1
    for index in range(len(order)):
        code = order[index]
        if growth.random_cuts:
            target, weight = random_below(scratch.random, 1 << 16), 1
        elif node.width:
            classes = scratch.class_histograms[(slot * BIN_ROOM + code) * node.width :]
            target, weight = classes[chosen], 0
            for lane in range(0, node.width, 8):
                weight += sum_of(load(classes, lane, 8))
        else:
            cell = scratch.pair_histograms[unsigned(slot * BIN_ROOM) + code]
            target, weight = target_of(cell), weight_of(cell)
        scratch.keys[index] = sort_key(single(single(target) / single(weight)).view(np.int32), code)
    sort_codes(scratch.keys, order)


@inline
def random_cut(random: Array, order: Array, categorical: bool) -> int:
    """For a number, the cut at a code drawn evenly between the node's lowest and highest."""
    lowest = int(order[0] == 0)
    if categorical or lowest == len(order) - 1:
        return random_below(random, len(order) - 1)
    code = order[lowest] + random_below(random, order[-1] - order[lowest])
    cut = lowest
    while order[cut + 1] <= code:
        cut += 1
    return cut


@inline
def cuts_with_enough_rows(
    growth: Growth, scratch: Scratch, node: Node, feature: int, order: Array, first: int, last: int
) -> tuple[int, int]:
    for row in node.rows:
        scratch.bin_rows[node.codes[row, feature]] += 1
    left_rows = 0
    for cut in range(len(order)):
        left_rows += scratch.bin_rows[order[cut]]
        scratch.bin_rows[order[cut]] = 0
        if left_rows < growth.min_leaf_rows:
            first = max(first, cut + 1)
        if len(node.rows) - left_rows < growth.min_leaf_rows:
            last = min(last, cut)
    return first, last


@inline
def gain_ratio(gain: float, node: Node, left_weight: int, count: int) -> float:
    """C4.5 release 8: the gain, less the cost of naming the cut, over the entropy of the split itself."""
    share = min(max(left_weight / node.total, 1e-12), 1 - 1e-12)
    net_gain = gain / node.total - np.log(count - 1) / len(node.rows)
    return net_gain / -(share * np.log(share) + (1 - share) * np.log(1 - share)) if net_gain > 0 else net_gain
