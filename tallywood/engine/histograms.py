"""A boosted tree's histograms: every feature's bins end to end, and the best split that one holds.

Once filled, a number's bins become running sums. Those subtract just as well, so only one child in two is summed.
"""

from typing import NamedTuple

import numpy as np

from tallywood.engine.bundles import Layout
from tallywood.engine.cuts import accumulate, best_pair_cut, sort_codes, sort_key, target_of, weight_of
from tallywood.engine.jit import Array, inline, single, subroutine, unsigned
from tallywood.engine.sides import subset_bytes, threshold_test, write_subset


class Penalties(NamedTuple):
    """In the units of a pair's weight."""

    min_weight: int
    l2: float
    category_smoothing: float
    per_category: float
    """What a split's score gains by chance from each category beyond two, and so does not count."""


class Ordering(NamedTuple):
    """One thread's room to put a feature's bins in order."""

    order: Array
    keys: Array
    running: Array


@inline
def fill_histogram(layout: Layout, cells: Array, rows: Array, spans: Array, histogram: Array) -> None:
    """With the rows in each of these spans."""
    histogram[:] = 0
    for span in range(len(spans)):
        add_rows(layout, cells, rows[spans[span, 0] : spans[span, 1]], histogram)
    for index in range(len(layout.unbundling)):
        histogram[layout.unbundling[index, 1]] += histogram[layout.unbundling[index, 0]]


@inline
def add_rows(layout: Layout, cells: Array, rows: Array, histogram: Array) -> None:
    codes, offsets = layout.codes, layout.code_offsets
    # Four rows at a time share the loop's overhead, and their cache misses overlap.
    for quad in range(len(rows) // 4):
        batch = rows[4 * quad], rows[4 * quad + 1], rows[4 * quad + 2], rows[4 * quad + 3]
        values = cells[batch[0]], cells[batch[1]], cells[batch[2]], cells[batch[3]]
        for feature in range(codes.shape[1]):
            offset = offsets[feature]
            for member in range(4):
                histogram[offset + codes[batch[member], feature]] += values[member]
    for row in rows[len(rows) // 4 * 4 :]:
        for feature in range(codes.shape[1]):
            histogram[offsets[feature] + codes[row, feature]] += cells[row]


@inline
def add_scaled(histogram: Array, other: Array, sign: int) -> None:
    for index in range(len(histogram)):
        histogram[index] += sign * other[index]


@inline
def cumulate_numbers(layout: Layout, histogram: Array, features: Array) -> None:
    for feature in features:
        if not layout.categorical[feature]:
            bins, total = histogram[layout.offsets[feature] : layout.offsets[feature + 1]], 0
            for code in range(len(bins)):
                total += bins[code]
                bins[code] = total


@subroutine
def search_histogram(
    layout: Layout,
    histogram: Array,
    features: Array,
    total: int,
    penalties: Penalties,
    ordering: Ordering,
    subset: Array,
) -> tuple[float, int, int, int]:
    """The best score, its feature, its test if that is a threshold (else it is in `subset`), and its left pair."""
    best, best_feature, best_test, best_left = single(0), 0, 0, 0
    min_weight, l2 = penalties.min_weight, penalties.l2
    for feature in features:
        bins = histogram[layout.offsets[feature] : layout.offsets[feature + 1]]
        if layout.categorical[feature]:
            order = ordering.order[: order_categories(bins, total, penalties.category_smoothing, ordering)]
            accumulate(bins, order, ordering.running)
            score, cut, left = best_pair_cut(ordering.running, 0, len(order) - 1, 0, total, min_weight, l2, False)
            score -= single(penalties.per_category) * single(max(len(order) - 2, 0))
            if score > best:
                best, best_feature, best_left = score, feature, left
                write_subset(order, cut, 2 * weight_of(left) < weight_of(total), subset[: subset_bytes(len(bins))])
            continue
        for missing_last in range(1 + (bins[0] != 0)):
            score, cut, left = best_pair_cut(
                bins, 0, len(bins) - 1, bins[0] * missing_last, total, min_weight, l2, False
            )
            if score > best:
                missing_right = missing_last != 0 if bins[0] else 2 * weight_of(left) < weight_of(total)
                best, best_feature, best_test, best_left = score, feature, threshold_test(cut, missing_right), left
    return best, best_feature, best_test, best_left


@inline
def order_categories(bins: Array, total: int, smoothing: float, ordering: Ordering) -> int:
    """By mean gradient, drawn toward the node's so that a rare category cannot claim an end of the order."""
    count, node_mean = 0, single(target_of(total)) / single(weight_of(total))
    for code in range(len(bins)):
        weight = single(weight_of(bins[code]))
        lead = (single(target_of(bins[code])) - node_mean * weight) / (weight + single(smoothing))
        ordering.keys[unsigned(count)] = sort_key(single(lead).view(np.int32), code)
        count += bins[code] != 0
    sort_codes(ordering.keys, ordering.order[:count])
    return count
