"""The best of a modest node's random cuts (Geurts et al. 2006), for eight features at once and with no histogram.

Each lane is a feature. Its cut falls among *keys*: a number's key is its code, a category's a hash that ends in it.
"""

import numpy as np

from tallywood.engine.criteria import NO_SPLIT, POSITIONS, class_terms, pair, score_sides, target_of, weight_of
from tallywood.engine.forest.small_nodes import MISSING_LAST, NO_ROW
from tallywood.engine.forest.state import GINI, Binned, Growth, Node, Scratch, Split
from tallywood.engine.jit import Array, inline, signed, single, unsigned
from tallywood.engine.nodes import subset_bytes, threshold_test, write_subset
from tallywood.engine.numerics import random_below, random_shares, scramble
from tallywood.engine.simd import (
    Lanes,
    bit_mask,
    gather,
    load,
    max_of,
    min_of,
    repeat,
    store,
    to_floats,
    truncated,
    where,
)

HASH_BITS = 0x3FFFFF00


@inline
def try_random_cuts(
    data: Binned, growth: Growth, scratch: Scratch, node: Node, batch: Array, best: Split, subset: Array, sides_end: int
) -> Split:
    """The better of `best` and a random cut of each of these features."""
    is_drawn = load(POSITIONS, 0, 8) < len(batch)
    hash_bits = gather(data.categorical, batch, 0) * HASH_BITS
    cuts, has_missing = draw_cuts(data, scratch, node, batch, hash_bits)
    for order in range(1 + (bit_mask(has_missing & is_drawn & (hash_bits == 0)) != 0)):
        target, weight, count = sum_left(scratch, node, cuts, MISSING_LAST * order)
        if node.width:
            scores = score_classes(scratch, node, weight, growth.criterion != GINI)
        else:
            scores = score_sides(target, weight, node.total, 0, growth.criterion != GINI)
        has_rows = (count >= growth.min_leaf_rows) & (count <= len(node.rows) - growth.min_leaf_rows)
        scores = where(is_drawn & has_rows, scores, NO_SPLIT)
        score = max_of(scores)
        if score >= 0 and score > best.merit:
            lane = min_of(where(scores == score, load(POSITIONS, 0, 8), 8))
            feature, cut, left = batch[lane], in_lane(cuts, lane), pair(in_lane(target, lane), in_lane(weight, lane))
            right_is_heavier, test = 2 * weight_of(left) < weight_of(node.total), sides_end
            if data.categorical[feature]:
                n_left = list_left_first(scratch, len(node.rows), lane, cut)
                bits = subset[: subset_bytes(data.sizes[feature])]
                write_subset(scratch.row_codes[: len(node.rows)], n_left - 1, right_is_heavier, bits)
            else:
                test = threshold_test(cut, order == 1 if bit_mask(has_missing) >> lane & 1 else right_is_heavier)
            best = Split(np.float64(score), np.float64(score), signed(feature), test, left)
    return best


@inline
def in_lane(values: Lanes, lane: int) -> int:
    return max_of(where(load(POSITIONS, 0, 8) == lane, values, -NO_ROW))


@inline
def draw_cuts(data: Binned, scratch: Scratch, node: Node, batch: Array, hash_bits: Lanes) -> tuple[Lanes, Lanes]:
    """Fill `scratch.lane_keys`. Gives the last key on the left, and whether any row is missing.

    That key is drawn evenly from the lowest that is not missing; if there is just one, the missing rows are cut off.
    """
    salt, has_categories = random_below(scratch.random, 1 << 30), bit_mask(hash_bits > 0) != 0
    least = below_lowest = repeat(np.int32(NO_ROW), 8)
    highest = repeat(np.int32(0), 8)
    for index in range(len(node.rows)):
        keys = gather(data.codes[node.rows[index]], batch, 0)
        if has_categories:
            keys = keys | (scramble(keys + salt) & hash_bits)
        store(scratch.lane_keys, 8 * index, keys)
        below = (keys - 1) & NO_ROW  # A missing number's wraps around to the top.
        least, highest = where(keys < least, keys, least), where(keys > highest, keys, highest)
        below_lowest = where(below < below_lowest, below, below_lowest)
    lowest = below_lowest + 1
    cuts = lowest + truncated(to_floats(highest - lowest) * random_shares(scratch.random))
    return where(lowest < highest, where(cuts < highest, cuts, highest - 1), 0), least == 0


@inline
def sum_left(scratch: Scratch, node: Node, cuts: Lanes, missing_key: int) -> tuple[Lanes, Lanes, Lanes]:
    """The target, weight and count of the rows left of each cut. Several classes go to `scratch.class_lanes`."""
    target = weight = count = repeat(np.int32(0), 8)
    for index in range(len(node.rows)):
        keys, cell = load(scratch.lane_keys, 8 * index, 8), scratch.cells[node.rows[index]]
        if missing_key:
            keys = where(keys == 0, missing_key, keys)
        is_left = where(keys <= cuts, repeat(np.int32(-1), 8), 0)
        weight, count = weight + (is_left & weight_of(cell)), count - is_left
        if node.width:
            place = 16 * scratch.class_slot[unsigned(target_of(cell))] + 8 * (index & 1)
            store(scratch.class_lanes, place, load(scratch.class_lanes, place, 8) + (is_left & weight_of(cell)))
        else:
            target = target + (is_left & target_of(cell))
    return target, weight, count


@inline
def score_classes(scratch: Scratch, node: Node, left_weight: Lanes, entropy: bool) -> Lanes:
    """As `best_class_cut` scores a cut. Clears `scratch.class_lanes`."""
    per_total = single(1) / single(node.total)
    left_share, right_share = to_floats(left_weight) * per_total, to_floats(node.total - left_weight) * per_total
    terms = repeat(single(0), 8)
    for slot in range(node.width):
        if not scratch.class_totals[slot]:
            break
        left = load(scratch.class_lanes, 16 * slot, 8) + load(scratch.class_lanes, 16 * slot + 8, 8)
        store(scratch.class_lanes, 16 * slot, repeat(np.int32(0), 16))
        terms = terms + class_terms(left, repeat(scratch.class_totals[slot], 8), left_share, right_share, entropy)
    return where(terms > 0, terms, 0) if entropy else terms * per_total / (left_share * right_share)


@inline
def list_left_first(scratch: Scratch, n_rows: int, lane: int, cut: int) -> int:
    """Write each row's category to `scratch.row_codes`, those left of the cut first, and count these."""
    n_left = 0
    for index in range(n_rows):
        key = scratch.lane_keys[unsigned(8 * index + lane)]
        scratch.row_codes[unsigned(n_left if key <= cut else n_rows - 1 - index + n_left)] = key & 255
        n_left += key <= cut
    return n_left
