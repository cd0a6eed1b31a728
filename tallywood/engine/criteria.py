"""The split criteria, and the best place to cut a feature's bins in two, given their histogram and their order.

A *pair* is two integers in one int64: a weighted target (or gradient) above a weight (or Hessian). One addition
sums both, exactly and in any order, so threads cannot change a result. Regression, two classes and boosting all
use pairs. More classes, and gain ratio, use a row of class weights per bin.
"""

from typing import NamedTuple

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


class Criterion(NamedTuple):
    """What the kernels ask about a criterion. They never see its name, and no field has a default."""

    for_classes: bool
    uses_entropy: bool
    """The gain is a fall in entropy, −Σ p log p, or else in variance, which for classes is Gini's Σ p (1 − p)."""
    is_ratio: bool
    """Features are compared by their gain over the entropy of the split itself (C4.5)."""


CRITERIA = {
    "squared_error": Criterion(for_classes=False, uses_entropy=False, is_ratio=False),
    "gini": Criterion(for_classes=True, uses_entropy=False, is_ratio=False),
    "entropy": Criterion(for_classes=True, uses_entropy=True, is_ratio=False),
    "gain_ratio": Criterion(for_classes=True, uses_entropy=True, is_ratio=True),
}


class CutRules(NamedTuple):
    min_weight: int
    l2: float
    uses_entropy: bool
    direction: int
    """The feature's monotonic direction."""
    first_ordered: int
    """The direction applies from this cut on: an earlier one only sets the missing values apart."""


class CutRange(NamedTuple):
    first: int
    end: int


class Cut(NamedTuple):
    gain: float
    """NO_SPLIT if no cut is allowed."""
    index: int  # type: ignore[assignment]
    """Of the last bin on the left."""
    left_sums: int


@inline
def pair(target: int, weight: int) -> int:
    return (signed(target) << 32) + weight


@inline
def target_of(sums: int) -> int:
    return sums >> 32


@inline
def weight_of(sums: int) -> int:
    return sums & 0xFFFFFFFF


@inline
def variance_gain(left_target: Lanes, left_weight: Lanes, right_target: Lanes, right_weight: Lanes) -> Lanes:
    """The fall in squared error, times the node's weight: (left mean − right mean)² × left × right weight."""
    imbalance = left_target * right_weight - right_target * left_weight
    return imbalance / (left_weight * right_weight) * imbalance


@inline
def split_gains(target: Lanes, weight: Lanes, sums: int, l2: float, uses_entropy: bool) -> Lanes:
    """For each left side of a node, the `variance_gain`, or with two classes the information gain times the weight."""
    right_target, right_weight = target_of(sums) - target, weight_of(sums) - weight
    if uses_entropy:
        gain = side_entropy_terms(target, weight, sums) + side_entropy_terms(right_target, right_weight, sums)
        return where(gain > 0, gain, 0)
    return variance_gain(
        to_floats(target), to_floats(weight) + l2, to_floats(right_target), to_floats(right_weight) + l2
    )


@inline
def side_entropy_terms(target: Lanes, weight: Lanes, sums: int) -> Lanes:
    share, second = to_floats(weight) / weight_of(sums), repeat(np.int32(target_of(sums)), 8)
    return entropy_term(target, second, share) + entropy_term(weight - target, weight_of(sums) - second, share)


@inline
def follows_direction(target: Lanes, weight: Lanes, sums: int, direction: Lanes) -> Lanes:
    """For each left side of a node, whether direction × (right mean − left mean) ≥ 0."""
    right_target, right_weight = to_floats(target_of(sums) - target), to_floats(weight_of(sums) - weight)
    return (right_target * to_floats(weight) - to_floats(target) * right_weight) * direction >= 0


@inline
def accumulate(histogram: Array, order: Array, running: Array) -> None:
    total = 0
    for index in range(len(order)):
        total += histogram[order[index]]
        running[index] = total


@inline
def best_pair_cut(running: Array, cuts: CutRange, set_aside: int, sums: int, rules: CutRules) -> Cut:
    """The best of these cuts. Left of one is its entry in `running`, less a pair set aside for the right."""
    best, best_cuts = repeat(single(NO_SPLIT), 8), repeat(np.int32(0), 8)
    indices = load(POSITIONS, cuts.first, 8)
    for start in range(cuts.first, cuts.end, 8):
        left = load(running, start, 8) - set_aside
        left_target, left_weight = high_halves(left), low_halves(left)
        gains = split_gains(left_target, left_weight, sums, rules.l2, rules.uses_entropy)
        right_weight = weight_of(sums) - left_weight
        lighter = where(left_weight < right_weight, left_weight, right_weight)
        gains = where((indices < cuts.end) & (lighter > rules.min_weight - 1), gains, NO_SPLIT)
        if rules.direction:
            is_ordered = follows_direction(left_target, left_weight, sums, rules.direction)
            gains = where(is_ordered | (indices < rules.first_ordered), gains, NO_SPLIT)
        best, best_cuts = where(gains > best, gains, best), where(gains > best, indices, best_cuts)
        indices = indices + 8
    gain = max_of(best)
    cut = min_of(where(best == gain, best_cuts, BIN_ROOM))
    return Cut(gain=gain, index=signed(cut), left_sums=running[unsigned(cut)] - set_aside)


@inline
def best_class_cut(
    histogram: Array, order: Array, cuts: CutRange, totals: Array, total: int, uses_entropy: bool, left: Array
) -> Cut:
    """As `best_pair_cut`, for bins of `len(totals)` class weights, a multiple of 8.

    The gain is the fall in Gini impurity or entropy, times the node's weight.
    """
    width = len(totals)
    for lane in range(0, width, 8):
        store(left, lane, repeat(np.int32(0), 8))
    best, best_cut, best_weight = single(NO_SPLIT), 0, 0
    per_total = single(1) / single(total)
    for cut in range(cuts.end):
        weights = repeat(np.int32(0), 8)
        for lane in range(0, width, 8):
            classes = load(left, lane, 8) + load(histogram, order[cut] * width + lane, 8)
            store(left, lane, classes)
            weights = weights + classes
        left_weight = sum_of(weights)
        left_share, right_share = single(left_weight) * per_total, single(total - left_weight) * per_total
        terms = repeat(single(0), 8)
        for lane in range(0, width, 8):
            terms = terms + class_terms(
                load(left, lane, 8), load(totals, lane, 8), left_share, right_share, uses_entropy
            )
        gain = sum_of(terms)
        gain = max(gain, single(0)) if uses_entropy else gain * per_total / (left_share * right_share)
        if (gain > best) & (cut >= cuts.first):
            best, best_cut, best_weight = gain, cut, left_weight
    return Cut(gain=best, index=signed(best_cut), left_sums=signed(best_weight))


@inline
def class_terms(left: Lanes, whole: Lanes, left_share: Lanes, right_share: Lanes, uses_entropy: bool) -> Lanes:
    """What a class adds to a cut's gain, from its weight on the left and in the node."""
    if uses_entropy:
        return entropy_term(left, whole, left_share) + entropy_term(whole - left, whole, right_share)
    excess = to_floats(left) * right_share - to_floats(whole - left) * left_share
    return excess * excess


@inline
def entropy_term(found: Lanes, whole: Lanes, share: float) -> Lanes:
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
