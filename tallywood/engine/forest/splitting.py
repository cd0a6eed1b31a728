"""The best split of one node of a deep tree, among features that vary in it, drawn at random."""

from typing import NamedTuple

import numpy as np

from tallywood.engine.criteria import (
    BIN_ROOM,
    CHANCE_PER_CATEGORY,
    NO_SPLIT,
    POSITIONS,
    Cut,
    CutRange,
    CutRules,
    accumulate,
    best_class_cut,
    best_pair_cut,
    count_orders,
    sort_codes,
    sort_key,
    target_of,
    weight_of,
)
from tallywood.engine.forest.histogram import clear_histogram, fill_histograms, list_touched
from tallywood.engine.forest.random_cuts import try_random_cuts
from tallywood.engine.forest.small_nodes import try_small_node
from tallywood.engine.forest.state import (
    BATCH,
    BLOCK,
    MAX_RANDOM_CUT_ROWS,
    SMALL_BATCH,
    SMALL_NODE,
    BinnedData,
    GrowerParams,
    Node,
    Scratch,
    SplitInfo,
)
from tallywood.engine.jit import Array, inline, signed, single, subroutine, unsigned
from tallywood.engine.nodes import SET_BITS, list_set_bits, number_test, subset_bytes, write_subset
from tallywood.engine.numerics import random_below
from tallywood.engine.simd import bit_mask, gather, load, repeat, sum_of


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


@inline
def try_feature(
    data: BinnedData,
    params: GrowerParams,
    scratch: Scratch,
    node: Node,
    slot: int,
    feature: int,
    count: int,
    best: SplitInfo,
    subset: Array,
    bitsets_end: int,
) -> SplitInfo:
    """The better of `best` and this feature's best split."""
    categorical = data.categorical[feature]
    if categorical and count > 2:
        sort_categories(params, scratch, node, slot, scratch.order[:count])
    for shift in range(count_orders(scratch.order, count, categorical)):
        order = scratch.order[shift : shift + count]
        cuts = CutRange(first=signed(0), end=count - 1 - shift)
        if params.random_cuts:
            first = random_cut(scratch.random, order[: cuts.end + 1], categorical)
            cuts = CutRange(first=first, end=first + 1)
        for rows_counted in (False, True):
            cut = best_cut(params, scratch, node, slot, order, cuts, data.directions[feature])
            gain, left = cut.gain, cut.left_sums
            lighter = min(weight_of(left), weight_of(node.sums) - weight_of(left))
            # Counting takes a pass over the rows, and a side's weight mostly shows that it has enough.
            if rows_counted or gain < 0 or lighter > (params.min_leaf_rows - 1) * scratch.max_weight:
                break
            cuts = cuts_with_enough_rows(params, scratch, node, feature, order, cuts)
        priority = gain - CHANCE_PER_CATEGORY * node.chance_gain * (count - 2) * (
            categorical and not params.random_cuts
        )
        if params.criterion.is_ratio:
            priority = gain_ratio(gain, node, left, count)
        if gain >= 0 and priority > best.priority:
            right_is_heavier = 2 * weight_of(left) < weight_of(node.sums)
            if categorical:
                test = bitsets_end
                write_subset(order, cut.index, right_is_heavier, subset[: subset_bytes(data.sizes[feature])])
            else:
                test = number_test(order, cut.index, right_is_heavier)
            best = SplitInfo(
                priority=np.float64(priority), gain=np.float64(gain), feature=signed(feature), test=test, left_sums=left
            )
    return best


@inline
def best_cut(
    params: GrowerParams, scratch: Scratch, node: Node, slot: int, order: Array, cuts: CutRange, direction: int
) -> Cut:
    uses_entropy, width = params.criterion.uses_entropy, node.padded_classes
    if width:
        histogram, totals = scratch.class_histograms[slot * BIN_ROOM * width :], scratch.class_totals[:width]
        return best_class_cut(histogram, order, cuts, totals, node.sums, uses_entropy, scratch.class_left)
    accumulate(scratch.pair_histograms[slot * BIN_ROOM :], order, scratch.running)
    if direction:
        return best_ordered_cut(scratch.running, cuts, node.sums, uses_entropy, direction, order[0] == 0)
    rules = CutRules(min_weight=1, l2=0, uses_entropy=uses_entropy, direction=0, first_ordered=0)
    return best_pair_cut(scratch.running, cuts, 0, node.sums, rules)


@subroutine
def best_ordered_cut(
    running: Array, cuts: CutRange, sums: int, uses_entropy: bool, direction: int, missing_first: bool
) -> Cut:
    """Compiled apart, so that the search without constraints does not pay for them."""
    rules = CutRules(
        min_weight=1, l2=0, uses_entropy=uses_entropy, direction=direction, first_ordered=int(missing_first)
    )
    return best_pair_cut(running, cuts, 0, sums, rules)


@inline
def sort_categories(params: GrowerParams, scratch: Scratch, node: Node, slot: int, order: Array) -> None:
    """By mean target, among which the best subset is one of the cuts (Breiman et al. 1984).

    More than two classes have no such order: take the share of one class, drawn by its weight.
    """
    chosen = 0
    if node.padded_classes:
        ticket = random_below(scratch.random, node.sums)
        while ticket >= scratch.class_totals[chosen]:
            ticket -= scratch.class_totals[chosen]
            chosen += 1
    for index in range(len(order)):
        code = order[index]
        if params.random_cuts:
            target, weight = random_below(scratch.random, 1 << 16), 1
        elif node.padded_classes:
            classes = scratch.class_histograms[(slot * BIN_ROOM + code) * node.padded_classes :]
            target, weight = classes[chosen], 0
            for lane in range(0, node.padded_classes, 8):
                weight += sum_of(load(classes, lane, 8))
        else:
            row_pair = scratch.pair_histograms[unsigned(slot * BIN_ROOM) + code]
            target, weight = target_of(row_pair), weight_of(row_pair)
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
    params: GrowerParams, scratch: Scratch, node: Node, feature: int, order: Array, cuts: CutRange
) -> CutRange:
    for row in node.rows:
        scratch.bin_rows[node.codes[row, feature]] += 1
    first, end, left_rows = cuts.first, cuts.end, 0
    for cut in range(len(order)):
        left_rows += scratch.bin_rows[order[cut]]
        scratch.bin_rows[order[cut]] = 0
        if left_rows < params.min_leaf_rows:
            first = max(first, cut + 1)
        if len(node.rows) - left_rows < params.min_leaf_rows:
            end = min(end, cut)
    return CutRange(first=first, end=end)


@inline
def gain_ratio(gain: float, node: Node, left_weight: int, count: int) -> float:
    """C4.5 release 8: the gain, less the cost of naming the cut, over the entropy of the split itself."""
    share = min(max(left_weight / node.sums, 1e-12), 1 - 1e-12)
    net_gain = gain / node.sums - np.log(count - 1) / len(node.rows)
    return net_gain / -(share * np.log(share) + (1 - share) * np.log(1 - share)) if net_gain > 0 else net_gain


LISTED_NODE = 96
"""Up to so many rows, listing every feature that varies costs less than checking each one drawn."""
ROWS_PER_HISTOGRAM = 32
"""A histogram's overhead, in rows that `try_random_cuts` gets through meanwhile. Twice that for several classes."""


class Search(NamedTuple):
    split: SplitInfo
    n_constant: int
    """How many features are now known to be constant."""
    tried: Array


class Draw(NamedTuple):
    """How many features are known to be constant, where the tried ones end, and how many are in the batch."""

    n_constant: int
    n_tried: int
    n_drawn: int


@inline
def find_split(
    data: BinnedData,
    params: GrowerParams,
    scratch: Scratch,
    node: Node,
    n_constant: int,
    bitsets: Array,
    bitsets_end: int,
) -> Search:
    """The node's best split. A subset of categories is written at `bitsets_end`.

    `scratch.features` starts with the constant ones, which do not count toward `max_features`.
    """
    n_rows = len(node.rows)
    wanted = params.max_features if n_rows > 2 else 1  # Whatever tells two rows apart is perfect.
    most_rows = min(ROWS_PER_HISTOGRAM * min(wanted, 8) * (1 + (node.padded_classes > 0)), MAX_RANDOM_CUT_ROWS)
    in_lanes = params.random_cuts and not params.criterion.is_ratio and n_rows <= most_rows
    is_small = not params.random_cuts and n_rows <= SMALL_NODE and node.padded_classes == 0
    is_listed = in_lanes or n_rows <= LISTED_NODE
    features = scratch.varying[: list_varying(data.codes, node.rows, scratch)] if is_listed else scratch.features
    first_tried = n_tried = 0 if is_listed else n_constant
    best, subset = SplitInfo(priority=-np.inf, gain=NO_SPLIT, feature=0, test=0, left_sums=0), bitsets[bitsets_end:]
    while n_tried < len(features) and (wanted > 0 or best.gain < 0):
        room = min(max(wanted, 1), 8 if in_lanes else SMALL_BATCH if is_small else BATCH)
        draw = draw_features(scratch, node, features, is_listed, n_constant, n_tried, room)
        n_constant, n_tried, n_drawn = draw.n_constant, draw.n_tried, draw.n_drawn
        batch = scratch.batch[:n_drawn]
        wanted -= n_drawn
        if in_lanes:
            best = try_random_cuts(data, params, scratch, node, batch, best, subset, bitsets_end)
        elif is_small:
            best = try_small_node(data, params, scratch, node, batch, best, subset, bitsets_end)
        elif n_drawn:
            fill_histograms(data.sizes, scratch, node, batch)
            for slot in range(n_drawn):
                count = list_touched(scratch.touched, slot * BIN_ROOM, data.sizes[batch[slot]], scratch.order)
                best = try_feature(data, params, scratch, node, slot, batch[slot], count, best, subset, bitsets_end)
                clear_histogram(scratch, node, slot, count)
    return Search(split=best, n_constant=n_constant, tried=features[first_tried:n_tried])


@inline
def draw_features(
    scratch: Scratch, node: Node, features: Array, all_vary: bool, n_constant: int, n_tried: int, room: int
) -> Draw:
    """Fill `scratch.batch` with features that vary."""
    n_drawn = signed(0)
    while n_drawn < room and n_tried < len(features):
        swap(features, n_tried, n_tried + random_below(scratch.random, len(features) - n_tried))
        scratch.batch[unsigned(n_drawn)] = feature = features[unsigned(n_tried)]
        if all_vary or varies(node.codes[:, unsigned(feature)], node.rows):
            n_drawn += 1
        else:
            swap(features, n_constant, n_tried)
            n_constant += 1
        n_tried += 1
    return Draw(n_constant=n_constant, n_tried=n_tried, n_drawn=n_drawn)


@inline
def swap(items: Array, one: int, other: int) -> None:
    items[unsigned(one)], items[unsigned(other)] = items[unsigned(other)], items[unsigned(one)]
