"""The best place to cut a feature's bins in two, given their histogram and the order to take them in.

A *pair* is two integers in one int64: a weighted target (or gradient) above a weight (or Hessian). One addition
sums both, exactly and in any order, so threads cannot change a result. Regression, two classes and boosting all
use pairs. More classes, and gain ratio, use a row of class weights per bin.
"""

import numpy as np

from tallywood.engine.jit import Array, inline, signed, single, unsigned
from tallywood.engine.numerics import log
from tallywood.engine.simd import (
    Lanes,
    bit_mask,
    count_bits,
    high_halves,
    load,
    low_halves,
    max_of,
    min_of,
    repeat,
    store,
    sum_of,
    to_floats,
    where,
)

FULL_SCALE = 2.0**30
"""What a half of a pair sums to over all rows; the spare bit absorbs rounding up."""
NO_SPLIT = -1.0
CHANCE_PER_CATEGORY = 0.7
"""On pure noise the best subset gains about 2/π of one row's impurity for each category. Unless that is taken
off, a column of many categories wins every split."""
BIN_ROOM = 256 + 16
"""Room for a list of bins, and for the lanes that run past its end."""
POSITIONS = np.arange(BIN_ROOM, dtype=np.int32)


@inline
def pair(target: int, weight: int) -> int:
    return (signed(target) << 32) + weight


@inline
def target_of(cell: int) -> int:
    return cell >> 32


@inline
def weight_of(cell: int) -> int:
    return cell & 0xFFFFFFFF


@inline
def separation(left_target: Lanes, left_weight: Lanes, right_target: Lanes, right_weight: Lanes) -> Lanes:
    """The fall in squared error, times the node's weight: (left mean − right mean)² × left × right weight."""
    imbalance = left_target * right_weight - right_target * left_weight
    return imbalance / (left_weight * right_weight) * imbalance


@inline
def score_sides(target: Lanes, weight: Lanes, total: int, l2: float, entropy: bool) -> Lanes:
    """For each left side of a node, the `separation`, or with two classes the information gain times the weight."""
    right_target, right_weight = target_of(total) - target, weight_of(total) - weight
    if entropy:
        gain = side_surprise(target, weight, total) + side_surprise(right_target, right_weight, total)
        return where(gain > 0, gain, 0)
    return separation(to_floats(target), to_floats(weight) + l2, to_floats(right_target), to_floats(right_weight) + l2)


@inline
def side_surprise(target: Lanes, weight: Lanes, total: int) -> Lanes:
    share, second = to_floats(weight) / weight_of(total), repeat(np.int32(target_of(total)), 8)
    return surprise(target, second, share) + surprise(weight - target, weight_of(total) - second, share)


@inline
def accumulate(histogram: Array, order: Array, running: Array) -> None:
    total = 0
    for index in range(len(order)):
        total += histogram[order[index]]
        running[index] = total


@inline
def best_pair_cut(
    running: Array, first: int, last: int, set_aside: int, total: int, min_weight: int, l2: float, entropy: bool
) -> tuple[float, int, int]:
    """The best score among the cuts in range(first, last), that cut, and its left side's pair.

    Left of a cut is its entry in `running`, less a pair that is set aside for the right.
    """
    best, best_cuts = repeat(single(NO_SPLIT), 8), repeat(np.int32(0), 8)
    cuts = load(POSITIONS, first, 8)
    for start in range(first, last, 8):
        left = load(running, start, 8) - set_aside
        left_target, left_weight = high_halves(left), low_halves(left)
        scores = score_sides(left_target, left_weight, total, l2, entropy)
        right_weight = weight_of(total) - left_weight
        lighter = where(left_weight < right_weight, left_weight, right_weight)
        scores = where((cuts < last) & (lighter > min_weight - 1), scores, NO_SPLIT)
        best, best_cuts = where(scores > best, scores, best), where(scores > best, cuts, best_cuts)
        cuts = cuts + 8
    score = max_of(best)
    cut = min_of(where(best == score, best_cuts, BIN_ROOM))
    return score, cut, running[unsigned(cut)] - set_aside


@inline
def best_class_cut(
    histogram: Array, order: Array, first: int, last: int, totals: Array, total: int, entropy: bool, left: Array
) -> tuple[float, int, int]:
    """As `best_pair_cut`, for bins of `len(totals)` class weights, a multiple of 8.

    The score is the fall in Gini impurity or entropy, times the node's weight.
    """
    width = len(totals)
    for lane in range(0, width, 8):
        store(left, lane, repeat(np.int32(0), 8))
    best, best_cut, best_weight = single(NO_SPLIT), 0, 0
    per_total = single(1) / single(total)
    for cut in range(last):
        weights = repeat(np.int32(0), 8)
        for lane in range(0, width, 8):
            classes = load(left, lane, 8) + load(histogram, order[cut] * width + lane, 8)
            store(left, lane, classes)
            weights = weights + classes
        left_weight = sum_of(weights)
        left_share, right_share = single(left_weight) * per_total, single(total - left_weight) * per_total
        terms = repeat(single(0), 8)
        for lane in range(0, width, 8):
            terms = terms + class_terms(load(left, lane, 8), load(totals, lane, 8), left_share, right_share, entropy)
        score = sum_of(terms)
        score = max(score, single(0)) if entropy else score * per_total / (left_share * right_share)
        if (score > best) & (cut >= first):
            best, best_cut, best_weight = score, cut, left_weight
    return best, best_cut, best_weight


@inline
def class_terms(left: Lanes, whole: Lanes, left_share: Lanes, right_share: Lanes, entropy: bool) -> Lanes:
    """What a class adds to a cut's score, from its weight on the left and in the node."""
    if entropy:
        return surprise(left, whole, left_share) + surprise(whole - left, whole, right_share)
    excess = to_floats(left) * right_share - to_floats(whole - left) * left_share
    return excess * excess


@inline
def surprise(found: Lanes, whole: Lanes, share: float) -> Lanes:
    """found × log(found / expected). Over both sides and all classes, it sums to the information gain."""
    weights = to_floats(found)
    return where(found > 0, weights * log(weights / (to_floats(whole) * share)), 0)


@inline
def sort_key(bits: Lanes, code: Lanes) -> Lanes:
    """An int32 that sorts like the float32 with these bits, and ends in the code so that no two keys tie."""
    return ((bits ^ ((bits >> 31) & 0x7FFFFFFF)) & ~255) | code


@inline
def sort_codes(keys: Array, order: Array) -> None:
    """Fill `order` with the codes of as many keys, smallest first. Counting smaller keys needs no branch."""
    store(keys, len(order), repeat(np.int32(2**31 - 1), 8))
    for index in range(len(order)):
        rank = 0
        for start in range(0, len(order), 8):
            rank += count_bits(bit_mask(load(keys, start, 8) < keys[index]))
        order[unsigned(rank)] = keys[index] & 255


@inline
def count_orders(order: Array, count: int, categorical: bool) -> int:
    """How many windows of `count` codes to try: a second one has a number's missing values last, not first."""
    order[count] = 0
    return 1 + ((not categorical) & (order[0] == 0) & (count > 2))
