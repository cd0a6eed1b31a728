"""Features with few values share a byte, so that filling a histogram takes one addition for all of them.

A bundle's code stands for a combination of its features' codes that some row has, so nothing is lost. Forty
one-hot columns have forty combinations, and cost what one column does.

A boosted tree's histograms: every feature's bins end to end, and the best split that one holds.

Once filled, a number's bins become running sums. Those subtract just as well, so only one child in two is summed.
"""

from typing import NamedTuple

import numpy as np

from tallywood.engine.binning import transposed
from tallywood.engine.criteria import accumulate, best_pair_cut, sort_codes, sort_key, target_of, weight_of
from tallywood.engine.jit import Array, inline, kernel, signed, single, subroutine, unsigned
from tallywood.engine.nodes import subset_bytes, threshold_test, write_subset

MAX_BUNDLED_SIZE = 24
ROWS_PER_COMBINATION = 100
"""Each combination is work for every node, however few its rows, so small tables get few or none."""


class Layout(NamedTuple):
    """A histogram has every feature's bins end to end, followed by every bundle's while it is being filled."""

    columns: Array
    categorical: Array
    offsets: Array
    """Where each feature's bins start, then where they end."""
    codes: Array
    """Rows × bytes, each byte a lone feature's code or a bundle's."""
    code_offsets: Array
    unbundling: Array
    """Pairs: the bin of a combination, and a feature's bin that it adds to."""
    n_bins: int


@kernel
def lay_out(columns: Array, n_rows: int, sizes: Array, categorical: Array) -> Layout:
    n_features = len(sizes)
    offsets = np.zeros(n_features + 1, np.uint32)
    for feature in range(n_features):
        offsets[feature + 1] = offsets[feature] + sizes[feature]
    packed = np.empty((n_features, n_rows), np.uint8)
    code_offsets = np.empty(n_features, np.uint32)
    unbundling = np.empty((n_features * min(256, n_rows // ROWS_PER_COMBINATION), 2), np.uint32)
    members, examples, trial = np.empty(n_features, np.int64), np.empty(256, np.int64), np.empty(256, np.int64)
    numbers = np.empty(256 * MAX_BUNDLED_SIZE, np.int16)
    limit = min(256, n_rows // ROWS_PER_COMBINATION)
    n_bytes, n_bins, n_pairs = 0, signed(offsets[-1]), 0
    waiting = np.ones(n_features, np.bool_)
    for first in range(n_features):
        if not waiting[first]:
            continue
        bundle = packed[n_bytes]
        for row in range(n_rows):
            bundle[row] = columns[first, row]
        members[0], n_members, n_combinations, n_refused = first, 1, signed(sizes[first]), 0
        for feature in range(first + 1, n_features if sizes[first] <= MAX_BUNDLED_SIZE else 0):
            if waiting[feature] and sizes[feature] <= MAX_BUNDLED_SIZE and n_refused < 3:
                count = combine(bundle, columns[feature], sizes[feature], limit, numbers, trial)
                n_refused += count == 0
                if count:
                    examples, trial = trial, examples
                    members[n_members], n_members, n_combinations = feature, n_members + 1, count
                    waiting[feature] = False
        code_offsets[n_bytes] = offsets[first] if n_members == 1 else n_bins
        n_bytes += 1
        if n_members > 1:
            for combination in range(n_combinations):
                for member in members[:n_members]:
                    unbundling[n_pairs, 0] = n_bins + combination
                    unbundling[n_pairs, 1] = offsets[member] + columns[member, examples[combination]]
                    n_pairs += 1
            n_bins += n_combinations
    codes = transposed(packed[:n_bytes], n_rows, signed(0))
    return Layout(columns, categorical, offsets, codes, code_offsets[:n_bytes], unbundling[:n_pairs], n_bins)


@inline
def combine(bundle: Array, column: Array, size: int, limit: int, numbers: Array, examples: Array) -> int:
    """Take a column into a bundle, noting a row of each combination. Gives their count, or 0 if past the limit."""
    numbers[: 256 * size] = -1
    count = 0
    for row in range(len(bundle)):
        both = bundle[row] * unsigned(size) + column[row]
        if numbers[both] < 0:
            if count == limit:
                return 0
            numbers[both], examples[count] = count, row
            count += 1
    for row in range(len(bundle)):
        bundle[row] = numbers[bundle[row] * unsigned(size) + column[row]]
    return count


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
