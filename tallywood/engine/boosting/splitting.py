"""The best split that a boosted tree's histogram holds.

With G and H the sums of a side's gradients and Hessians, its value is −G / (H + λ). Gains here are those of
`criteria.variance_gain`, and everything is in the integer units of a gradient pair.
"""

from typing import NamedTuple

import numpy as np

from tallywood.engine.boosting.histogram import COUNTS, SUMS, Layout
from tallywood.engine.boosting.loss import gradient_of, hessian_of
from tallywood.engine.criteria import (
    BIN_ROOM,
    NO_SPLIT,
    POSITIONS,
    Cut,
    CutRange,
    CutRules,
    accumulate,
    best_pair_cut,
    pair,
    sort_codes,
    sort_key,
    weight_of,
)
from tallywood.engine.jit import Array, inline, signed, single, subroutine, unsigned
from tallywood.engine.nodes import subset_bytes, threshold_test, write_subset
from tallywood.engine.numerics import hash_below
from tallywood.engine.simd import Lanes, high_halves, load, low_halves, max_of, min_of, repeat, to_floats, where


class SplitRules(NamedTuple):
    """What a leaf's split must satisfy."""

    sums: int
    n_rows: int
    min_rows: int
    """Applies where the histogram counts rows."""
    min_hessian: int
    l2: float
    category_smoothing: float
    category_penalty: float
    """What a split gains by chance from each category beyond two, and so does not count."""
    lower: float
    upper: float
    """The bounds that monotonic splits above the leaf put on its children's values."""
    random_cuts: bool
    seed: int
    is_drawn: Array
    """Per feature, whether this leaf may split on it."""
    directions: Array


class SplitInfo(NamedTuple):
    gain: float
    feature: int
    test: int
    """A threshold's test. A split on categories has a subset instead."""
    left_sums: int


class CategoryScratch(NamedTuple):
    """Room to put a feature's categories in order."""

    order: Array
    keys: Array
    running: Array


@subroutine
def find_split(
    layout: Layout, histogram: Array, features: Array, rules: SplitRules, scratch: CategoryScratch, subset: Array
) -> SplitInfo:
    """The best split on these features, with a gain of 0 if there is none. Categories' sides go to `subset`."""
    best, counts_rows = no_split(), len(histogram) > COUNTS
    for feature in features:
        if not rules.is_drawn[feature]:
            continue
        start, end = layout.offsets[feature], layout.offsets[feature + 1]
        bins, counts = histogram[SUMS][start:end], histogram[-1][start:end]
        if layout.categorical[feature]:
            order = scratch.order[: order_categories(bins, rules, scratch)]
            cuts = CutRange(first=signed(0), end=len(order) - 1)
            if counts_rows:
                accumulate(counts, order, scratch.running)
                cuts = cuts_that_leave(rules.min_rows, rules.n_rows, scratch.running, signed(0), cuts)
            accumulate(bins, order, scratch.running)
            cut = best_cut(scratch.running, cuts, signed(0), rules, feature)
            gain = cut.gain - single(rules.category_penalty) * single(max(len(order) - 2, 0))
            if gain > best.gain:
                best = SplitInfo(gain=gain, feature=signed(feature), test=signed(0), left_sums=cut.left_sums)
                write_subset(order, cut.index, right_is_heavier(cut, rules), subset[: subset_bytes(len(bins))])
            continue
        for missing_last in range(1 + (bins[0] != 0)):
            cuts, set_aside = CutRange(first=signed(0), end=len(bins) - 1), bins[0] * missing_last
            if counts_rows:
                cuts = cuts_that_leave(rules.min_rows, rules.n_rows, counts, counts[0] * missing_last, cuts)
            if rules.random_cuts:
                cuts = cuts_that_leave(rules.min_hessian, hessian_of(rules.sums), bins, set_aside, cuts)
                cuts = draw_cut(cuts, rules.seed, feature)
            cut = best_cut(bins, cuts, set_aside, rules, feature)
            if cut.gain > best.gain:
                test = threshold_test(cut.index, missing_last != 0 if bins[0] else right_is_heavier(cut, rules))
                best = SplitInfo(gain=cut.gain, feature=signed(feature), test=test, left_sums=cut.left_sums)
    return best


@inline
def no_split() -> SplitInfo:
    return SplitInfo(gain=single(0), feature=signed(0), test=signed(0), left_sums=signed(0))


@inline
def right_is_heavier(cut: Cut, rules: SplitRules) -> bool:
    return 2 * hessian_of(cut.left_sums) < hessian_of(rules.sums)


@inline
def cuts_that_leave(least: int, whole: int, running: Array, set_aside: int, cuts: CutRange) -> CutRange:
    """Those that leave each side at least so much of the whole, by running counts or running sums of Hessians."""
    first = first_cut_reaching(running, cuts, least + weight_of(set_aside))
    end = first_cut_reaching(running, cuts, whole - least + 1 + weight_of(set_aside))
    return CutRange(first=first, end=end)


@inline
def first_cut_reaching(running: Array, cuts: CutRange, amount: int) -> int:
    low, high = cuts.first, cuts.end
    while low < high:
        middle = (low + high) >> 1
        low, high = (low, middle) if weight_of(running[unsigned(middle)]) >= amount else (middle + 1, high)
    return low


@inline
def draw_cut(cuts: CutRange, seed: int, feature: int) -> CutRange:
    """One of the cuts. It depends on the leaf and the feature alone, and so not on which thread searches."""
    first = cuts.first + hash_below(unsigned(pair(seed, feature)), max(cuts.end - cuts.first, 0))
    return CutRange(first=first, end=min(first + 1, cuts.end))


@inline
def best_cut(running: Array, cuts: CutRange, set_aside: int, rules: SplitRules, feature: int) -> Cut:
    is_bounded = rules.lower > -np.inf or rules.upper < np.inf
    if is_bounded or rules.directions[feature]:
        return best_constrained_cut(running, cuts, set_aside, rules, feature)
    plain = CutRules(min_weight=rules.min_hessian, l2=rules.l2, uses_entropy=False, direction=0, first_ordered=0)
    return best_pair_cut(running, cuts, set_aside, rules.sums, plain)


@inline
def best_constrained_cut(running: Array, cuts: CutRange, set_aside: int, rules: SplitRules, feature: int) -> Cut:
    """As `best_pair_cut`, under monotonic constraints.

    Clipping a side's value v to the bound c costs (H + λ)(v − c)² of the gain.
    """
    direction, hessian = rules.directions[feature], hessian_of(rules.sums)
    value = -gradient_of(rules.sums) / (hessian + rules.l2)
    parent_cost = (hessian + rules.l2) * (value - min(max(value, rules.lower), rules.upper)) ** 2
    best, best_indices = repeat(single(NO_SPLIT), 8), repeat(np.int32(0), 8)
    indices = load(POSITIONS, cuts.first, 8)
    for start in range(cuts.first, cuts.end, 8):
        left = load(running, start, 8) - set_aside
        right = rules.sums - left
        left_hessian, right_hessian = to_floats(low_halves(left)) + rules.l2, to_floats(low_halves(right)) + rules.l2
        per_product = 1 / (left_hessian * right_hessian)
        left_value = to_floats(high_halves(left)) * right_hessian * per_product
        right_value = to_floats(high_halves(right)) * left_hessian * per_product
        left_clipped, right_clipped = clip(left_value, rules), clip(right_value, rules)
        cost = left_hessian * square(left_value - left_clipped) + right_hessian * square(right_value - right_clipped)
        gains = square(left_value - right_value) * left_hessian * right_hessian
        gains = gains - (cost - parent_cost) * (left_hessian + right_hessian)
        rise = right_clipped - left_clipped
        # Cut 0 only sets the missing values apart.
        is_ordered = ((rise * direction >= 0) | (indices == 0)) & (square(rise) > 0)
        is_heavy = (low_halves(left) >= rules.min_hessian) & (low_halves(right) >= rules.min_hessian)
        is_better = (indices < cuts.end) & is_heavy & is_ordered & (gains > best)
        best, best_indices = where(is_better, gains, best), where(is_better, indices, best_indices)
        indices = indices + 8
    gain = max_of(best)
    index = min_of(where(best == gain, best_indices, BIN_ROOM))
    return Cut(gain=gain, index=signed(index), left_sums=running[unsigned(index)] - set_aside)


@inline
def clip(values: Lanes, rules: SplitRules) -> Lanes:
    raised = where(values > rules.lower, values, rules.lower)
    return where(raised < rules.upper, raised, rules.upper)


@inline
def square(values: Lanes) -> Lanes:
    return values * values


@inline
def order_categories(bins: Array, rules: SplitRules, scratch: CategoryScratch) -> int:
    """List and count the categories present, by their value's distance from the leaf's.

    That is smoothed, so that a rare category cannot claim an end of the order.
    """
    count, leaf_value = 0, single(-gradient_of(rules.sums)) / single(hessian_of(rules.sums))
    for code in range(len(bins)):
        hessian = single(hessian_of(bins[code]))
        lead = (single(-gradient_of(bins[code])) - leaf_value * hessian) / (hessian + single(rules.category_smoothing))
        scratch.keys[unsigned(count)] = sort_key(single(lead).view(np.int32), code)
        count += bins[code] != 0
    sort_codes(scratch.keys, scratch.order[:count])
    return count
