"""A boosted tree's histograms: every feature's bins end to end, and the best split that one holds."""

from typing import NamedTuple

import numpy as np

from tallywood.engine.bundles import Layout
from tallywood.engine.cuts import best_pair_cut, count_orders, sort_codes, sort_key, target_of, weight_of
from tallywood.engine.jit import Array, inline, single, subroutine, unsigned
from tallywood.engine.lanes import load, store
from tallywood.engine.sides import number_test, subset_bytes, write_subset

CODES = np.arange(256 + 32).astype(np.uint8)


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
def fill_histogram(layout: Layout, cells: Array, rows: Array, histogram: Array) -> None:
    histogram[:] = 0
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
    for index in range(len(layout.unbundling)):
        histogram[layout.unbundling[index, 1]] += histogram[layout.unbundling[index, 0]]


@inline
def add_scaled(histogram: Array, other: Array, sign: int) -> None:
    for index in range(len(histogram)):
        histogram[index] += sign * other[index]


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
    for feature in features:
        bins = histogram[layout.offsets[feature] : layout.offsets[feature + 1]]
        categorical = layout.categorical[feature]
        if categorical:
            count = order_categories(bins, total, penalties.category_smoothing, ordering)
        else:
            count = order_numbers(bins, ordering.order)
        for shift in range(count_orders(ordering.order, count, categorical)):
            order = ordering.order[shift : shift + count]
            score, cut, left = best_pair_cut(
                bins, order, 0, count - 1 - shift, total, penalties.min_weight, penalties.l2, ordering.running
            )
            score -= single(penalties.per_category) * single(categorical * max(count - 2, 0))
            if score > best:
                best, best_feature, best_left = score, feature, left
                right_is_heavier = 2 * weight_of(left) < weight_of(total)
                if categorical:
                    write_subset(order, cut, right_is_heavier, subset[: subset_bytes(len(bins))])
                else:
                    best_test = number_test(order, cut, right_is_heavier)
    return best, best_feature, best_test, best_left


@inline
def order_numbers(bins: Array, order: Array) -> int:
    first = int(bins[0] == 0)
    for start in range(0, len(bins), 32):
        store(order, start, load(CODES, first + start, 32))
    return len(bins) - first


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
