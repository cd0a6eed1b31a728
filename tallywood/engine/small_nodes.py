"""Score eight features at once in a node of a few rows, where histograms would be nearly all overhead.

Each lane is a feature. Every row is tried as the last one on the left, by comparing it with every other.
"""

from tallywood.engine.cuts import NO_SPLIT, separation, target_of, weight_of
from tallywood.engine.jit import Array, inline, single
from tallywood.engine.lanes import (
    Lanes,
    bit_mask,
    bits_of_floats,
    floats_from_bits,
    load,
    repeat,
    store,
    to_floats,
    where,
    widened,
)

SMALL_NODE = 14
SMALL_ROOM = 8 * (SMALL_NODE + 1)
KEYS, TARGETS, WEIGHTS, SCORES = range(4)
"""The rows of the table that is worked in."""


@inline
def score_features(
    codes: Array,
    categorical: Array,
    cells: Array,
    rows: Array,
    total: int,
    features: Array,
    gathered: Array,
    table: Array,
) -> None:
    """Write each feature's best `separation` to `table[SCORES]`, or NO_SPLIT if it is constant."""
    for index in range(len(rows)):
        table[TARGETS, index], table[WEIGHTS, index] = target_of(cells[rows[index]]), weight_of(cells[rows[index]])
    for lane in range(len(features)):
        gathered[8 * SMALL_NODE + lane] = categorical[features[lane]]
        for index in range(len(rows)):
            gathered[8 * index + lane] = codes[rows[index], features[lane]]
    in_use = (1 << len(features)) - 1
    is_category, missing = load(gathered, 8 * SMALL_NODE, 8) > 0, 0
    for index in range(len(rows)):
        store(table, 8 * index, to_floats(widened(load(gathered, 8 * index, 8))))
        missing |= bit_mask(load(gathered, 8 * index, 8) == 0)
    if bit_mask(is_category) & in_use:
        rank_categories(gathered, table, len(rows), is_category)
    best = best_scores(table, len(rows), total, repeat(single(NO_SPLIT), 8))
    if missing & in_use & ~bit_mask(is_category):
        for index in range(len(rows)):
            keys = load(table, 8 * index, 8)
            store(table, 8 * index, where(is_category, keys, where(keys == 0, 256, keys)))
        best = best_scores(table, len(rows), total, best)
    store(table[SCORES], 0, best)


@inline
def rank_categories(gathered: Array, table: Array, n_rows: int, is_category: Lanes) -> None:
    """A category's key is its mean target, ending in its code so that two categories never tie."""
    for index in range(n_rows):
        codes = load(gathered, 8 * index, 8)
        target = weight = repeat(single(0), 8)
        for other in range(n_rows):
            same = load(gathered, 8 * other, 8) == codes
            target = where(same, target + table[TARGETS, other], target)
            weight = where(same, weight + table[WEIGHTS, other], weight)
        keys = load(table, 8 * index, 8)
        # The added 2 keeps a mean of 0 from turning into a denormal number; any shift leaves the order as it is.
        means = floats_from_bits((bits_of_floats(target / weight + 2) & ~255) + widened(codes))
        store(table, 8 * index, where(is_category, means, keys))


@inline
def best_scores(table: Array, n_rows: int, total: int, best: Lanes) -> Lanes:
    for index in range(n_rows):
        cut = load(table, 8 * index, 8)
        target = weight = right_weight = repeat(single(0), 8)
        for other in range(n_rows):
            is_left = load(table, 8 * other, 8) <= cut
            target = target + where(is_left, repeat(table[TARGETS, other], 8), 0)
            weight = weight + where(is_left, repeat(table[WEIGHTS, other], 8), 0)
            right_weight = right_weight + where(is_left, 0, repeat(table[WEIGHTS, other], 8))
        scores = separation(target, weight, single(target_of(total)) - target, right_weight)
        best = where((right_weight > 0) & (scores > best), scores, best)
    return best
