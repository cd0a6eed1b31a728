"""The best split of one node of a deep tree, among features drawn at random.

Most nodes of a deep tree are small, so only the bins that a node's rows touch are scanned and cleared.
"""

from typing import NamedTuple

import numpy as np

from tallywood.engine.cuts import (
    BIN_ROOM,
    CHANCE_PER_CATEGORY,
    NO_SPLIT,
    best_class_cut,
    best_pair_cut,
    count_orders,
    sort_codes,
    sort_key,
    target_of,
    weight_of,
)
from tallywood.engine.jit import Array, inline, kernel, signed, single, unsigned
from tallywood.engine.lanes import bit_mask, count_bits, load, repeat, store, sum_of
from tallywood.engine.numerics import random_below
from tallywood.engine.sides import number_test, subset_bytes, write_subset
from tallywood.engine.small_nodes import SCORES, SMALL_NODE, SMALL_ROOM, score_features

GINI, ENTROPY, GAIN_RATIO = range(3)
BATCH = 4
"""Features whose histograms fill in one pass over the rows."""
SET_BITS = np.array([sorted(range(8), key=lambda bit: not byte >> bit & 1) for byte in range(256)], np.uint8)
"""For each byte, the places of its set bits first."""


class Binned(NamedTuple):
    codes: Array
    """Rows × features."""
    sizes: Array
    categorical: Array
    target: Array
    labels: Array
    """The target as class numbers."""
    n_classes: int


class Growth(NamedTuple):
    max_features: int
    max_depth: int
    max_leaves: int
    """0 for no limit."""
    min_leaf_rows: int
    criterion: int
    random_cuts: bool
    prune: bool


class Scratch(NamedTuple):
    cells: Array
    """Per row: its pair, or in a node of several classes just its weight."""
    features: Array
    random: Array
    pair_histograms: Array
    class_histograms: Array
    touched: Array
    bin_rows: Array
    order: Array
    keys: Array
    running: Array
    class_slot: Array
    """Per class, its place among the classes of the node at hand."""
    class_totals: Array
    class_left: Array
    gathered: Array
    table: Array


class Node(NamedTuple):
    rows: Array
    total: int
    width: int
    """0 where the cells are pairs; else the node's classes, rounded up to whole lanes."""
    noise: float
    """One row's impurity, in the units of a score."""


class Split(NamedTuple):
    merit: float
    """What features are compared by: the score, less what a choice among so many cuts wins by chance."""
    score: float
    feature: int
    test: int
    left_total: int


@kernel
def new_scratch(n_rows: int, n_classes: int, features: Array, random: Array) -> Scratch:
    width = (n_classes + 7) // 8 * 8
    return Scratch(
        np.empty(n_rows, np.int64),
        features.copy(),
        random,
        np.zeros(BATCH * BIN_ROOM, np.int64),
        np.zeros((BATCH, BIN_ROOM * width), np.int32),
        np.zeros(BATCH * BIN_ROOM, np.uint8),
        np.zeros(BIN_ROOM, np.int32),
        np.zeros(BIN_ROOM, np.uint8),
        np.zeros(BIN_ROOM, np.int32),
        np.zeros(BIN_ROOM, np.int64),
        np.zeros(width, np.uint32),
        np.zeros(width, np.int32),
        np.zeros(width, np.int32),
        np.zeros(SMALL_ROOM, np.uint8),
        np.zeros((SCORES + 1, SMALL_ROOM), np.float32),
    )


@inline
def find_split(
    data: Binned, growth: Growth, scratch: Scratch, node: Node, n_constant: int, sides: Array, sides_end: int
) -> tuple[Split, int, int]:
    """The best split, how many features are now known to be constant, and where the ones tried end.

    `scratch.features` starts with the constant ones, which do not count toward `max_features`.
    A subset is written at `sides_end`.
    """
    features, wanted, n_screened = scratch.features, growth.max_features, 0
    if len(node.rows) == 2:
        wanted = 1  # Whatever tells two rows apart is perfect.
    elif len(node.rows) <= SMALL_NODE and node.width == 0 and growth.min_leaf_rows == 1 and not growth.random_cuts:
        n_constant, n_screened = screen_features(data, scratch, node, n_constant, wanted)
        wanted = 1
    best, n_tried = Split(-np.inf, NO_SPLIT, 0, 0, 0), n_constant
    while n_tried < len(features) and (wanted > 0 or best.score < 0):
        batch = features[n_tried : n_tried + min(max(wanted, 1), BATCH)]
        if not n_screened:
            draw_features(scratch, n_tried, len(batch))
        fill_histograms(data, scratch, node, batch)
        for slot in range(len(batch)):
            feature = batch[slot]
            count = list_touched(scratch.touched, slot * BIN_ROOM, data.sizes[feature], scratch.order)
            if count > 1:
                best = try_feature(data, growth, scratch, node, slot, feature, count, best, sides, sides_end)
                wanted -= 1
            else:
                swap(features, n_constant, n_tried + slot)
                n_constant += 1
            clear_histogram(scratch, node, slot, count)
        n_tried += len(batch)
    return best, n_constant, max(n_tried, n_screened)


@inline
def screen_features(data: Binned, scratch: Scratch, node: Node, n_constant: int, wanted: int) -> tuple[int, int]:
    """Draw the features of a small node, and put the best right after the constant ones. Gives where both end."""
    features, n_tried = scratch.features, n_constant
    best, best_score = n_constant, single(NO_SPLIT)
    while n_tried < len(features) and wanted > 0:
        batch = features[n_tried : n_tried + min(wanted, 8)]
        draw_features(scratch, n_tried, len(batch))
        score_features(
            data.codes, data.categorical, scratch.cells, node.rows, node.total, batch, scratch.gathered, scratch.table
        )
        for lane in range(len(batch)):
            score, place = scratch.table[SCORES, lane], n_tried + lane
            is_constant = score < 0
            swap(features, n_constant if is_constant else place, place)
            best = place if (score > best_score) | (is_constant & (best == n_constant)) else best
            best_score = max(score, best_score)
            n_constant += is_constant
            wanted -= 1 - is_constant
        n_tried += len(batch)
    if best_score >= 0:
        swap(features, n_constant, best)
    return n_constant, n_tried


@inline
def draw_features(scratch: Scratch, first: int, count: int) -> None:
    for place in range(first, first + count):
        swap(scratch.features, place, place + random_below(scratch.random, len(scratch.features) - place))


@inline
def swap(items: Array, one: int, other: int) -> None:
    items[unsigned(one)], items[unsigned(other)] = items[unsigned(other)], items[unsigned(one)]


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
    sides: Array,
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
        if growth.min_leaf_rows > 1:
            first, last = cuts_with_enough_rows(data, growth, scratch, node, feature, order, first, last)
        if node.width:
            histogram, totals = scratch.class_histograms[slot], scratch.class_totals[: node.width]
            entropy = growth.criterion != GINI
            score, cut, left = best_class_cut(
                histogram, order, first, last, totals, node.total, entropy, scratch.class_left
            )
        else:
            score, cut, left = best_pair_cut(
                scratch.pair_histograms[slot * BIN_ROOM :], order, first, last, node.total, 1, 0, scratch.running
            )
        merit = score - CHANCE_PER_CATEGORY * node.noise * (count - 2) * (categorical and not growth.random_cuts)
        if growth.criterion == GAIN_RATIO:
            merit = gain_ratio(score, node, left, count)
        if score >= 0 and merit > best.merit:
            right_is_heavier = 2 * weight_of(left) < weight_of(node.total)
            if categorical:
                test = sides_end
                write_subset(order, cut, right_is_heavier, sides[test : test + subset_bytes(data.sizes[feature])])
            else:
                test = number_test(order, cut, right_is_heavier)
            best = Split(np.float64(merit), np.float64(score), signed(feature), test, left)
    return best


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
            classes = scratch.class_histograms[slot, code * node.width : (code + 1) * node.width]
            target, weight = classes[chosen], 0
            for lane in range(0, node.width, 8):
                weight += sum_of(load(classes, lane, 8))
        else:
            cell = scratch.pair_histograms[unsigned(slot * BIN_ROOM) + code]
            target, weight = target_of(cell), weight_of(cell)
        scratch.keys[index] = sort_key(single(target) / single(weight), code)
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
    data: Binned, growth: Growth, scratch: Scratch, node: Node, feature: int, order: Array, first: int, last: int
) -> tuple[int, int]:
    for row in node.rows:
        scratch.bin_rows[data.codes[row, feature]] += 1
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
