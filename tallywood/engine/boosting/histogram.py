"""A boosted tree's histograms: every feature's bins end to end.

Features with few values share a byte, so that filling takes one addition for all of them. A bundle's code stands for
a combination of its features' codes that some row has, so nothing is lost. Forty one-hot columns have forty
combinations, and cost what one column does.

Once filled, a number's bins become running sums. Those subtract just as well, so only one child in two is summed.
"""

from typing import NamedTuple

import numpy as np

from tallywood.engine.binning import transposed
from tallywood.engine.jit import Array, inline, kernel, signed, unsigned

SUMS, COUNTS = range(2)
"""A histogram's rows: the sums of gradient pairs, and, only where they are needed, the counts of rows."""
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
    return Layout(
        columns=columns,
        categorical=categorical,
        offsets=offsets,
        codes=codes,
        code_offsets=code_offsets[:n_bytes],
        unbundling=unbundling[:n_pairs],
        n_bins=n_bins,
    )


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


@inline
def fill_histogram(layout: Layout, gradient_pairs: Array, rows: Array, spans: Array, histogram: Array) -> None:
    """With the rows in each of these spans."""
    for kind in range(len(histogram)):
        histogram[kind][:] = 0
    for span in range(len(spans)):
        if len(histogram) > COUNTS:
            add_rows(layout, gradient_pairs, rows[spans[span, 0] : spans[span, 1]], histogram, True)
        else:
            add_rows(layout, gradient_pairs, rows[spans[span, 0] : spans[span, 1]], histogram, False)
    for kind in range(len(histogram)):
        bins = histogram[kind]
        for index in range(len(layout.unbundling)):
            bins[layout.unbundling[index, 1]] += bins[layout.unbundling[index, 0]]


@inline
def add_rows(layout: Layout, gradient_pairs: Array, rows: Array, histogram: Array, counting: bool) -> None:
    """Each call is compiled apart, with `counting` folded in."""
    codes, offsets, sums, counts = layout.codes, layout.code_offsets, histogram[SUMS], histogram[-1]
    # Four rows at a time share the loop's overhead, and their cache misses overlap.
    for quad in range(len(rows) // 4):
        batch = rows[4 * quad], rows[4 * quad + 1], rows[4 * quad + 2], rows[4 * quad + 3]
        pairs = gradient_pairs[batch[0]], gradient_pairs[batch[1]], gradient_pairs[batch[2]], gradient_pairs[batch[3]]
        for feature in range(codes.shape[1]):
            offset = offsets[feature]
            for member in range(4):
                place = offset + codes[batch[member], feature]
                sums[place] += pairs[member]
                if counting:
                    counts[place] += 1
    for row in rows[len(rows) // 4 * 4 :]:
        for feature in range(codes.shape[1]):
            place = offsets[feature] + codes[row, feature]
            sums[place] += gradient_pairs[row]
            if counting:
                counts[place] += 1


@inline
def add_histogram(histogram: Array, other: Array, start: int, end: int, sign: int) -> None:
    for kind in range(len(histogram)):
        bins, other_bins = histogram[kind][start:end], other[kind][start:end]
        for index in range(len(bins)):
            bins[index] += sign * other_bins[index]


@inline
def cumulate_numbers(layout: Layout, histogram: Array, features: Array) -> None:
    for kind in range(len(histogram)):
        for feature in features:
            if not layout.categorical[feature]:
                bins, total = histogram[kind][layout.offsets[feature] : layout.offsets[feature + 1]], 0
                for code in range(len(bins)):
                    total += bins[code]
                    bins[code] = total
