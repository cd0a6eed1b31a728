"""The best of a mid-sized node's random cuts (Geurts et al. 2006), for eight features at once and with no histogram.

Each lane is a feature. Its cut falls among *keys*: a number's key is its code, a category's a hash that ends in it.
"""

from typing import NamedTuple

import numpy as np

from tallywood.engine.criteria import (
    NO_SPLIT,
    POSITIONS,
    class_terms,
    follows_direction,
    pair,
    split_gains,
    target_of,
    weight_of,
)
from tallywood.engine.forest.small_nodes import MISSING_LAST, NO_ROW
from tallywood.engine.forest.state import BinnedData, GrowerParams, Node, Scratch, SideSums, SplitInfo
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


class RandomCuts(NamedTuple):
    last_left_keys: Lanes
    has_missing: Lanes


@inline
def try_random_cuts(
    data: BinnedData,
    params: GrowerParams,
    scratch: Scratch,
    node: Node,
    batch: Array,
    best: SplitInfo,
    subset: Array,
    bitsets_end: int,
) -> SplitInfo:
    """The better of `best` and a random cut of each of these features."""
    is_drawn = load(POSITIONS, 0, 8) < len(batch)
    hash_bits = gather(data.categorical, batch, 0) * HASH_BITS
    drawn = draw_cuts(data, scratch, node, batch, hash_bits)
    cuts, has_missing = drawn.last_left_keys, drawn.has_missing
    for order in range(1 + (bit_mask(has_missing & is_drawn & (hash_bits == 0)) != 0)):
        side = sum_left(scratch, node, cuts, MISSING_LAST * order)
        if node.padded_classes:
            gains = class_gains(scratch, node, side.weight, params.criterion.uses_entropy)
        else:
            gains = split_gains(side.target, side.weight, node.sums, 0, params.criterion.uses_entropy)
        has_rows = (side.n_rows >= params.min_leaf_rows) & (side.n_rows <= len(node.rows) - params.min_leaf_rows)
        gains = where(is_drawn & has_rows, gains, NO_SPLIT)
        if scratch.is_constrained:
            as_bytes = gather(data.directions, batch, 0)
            directions = to_floats(where(as_bytes == 255, -1, as_bytes))
            gains = where(
                follows_direction(side.target, side.weight, node.sums, directions) | (cuts == 0), gains, NO_SPLIT
            )
        gain = max_of(gains)
        if gain >= 0 and gain > best.priority:
            lane = min_of(where(gains == gain, load(POSITIONS, 0, 8), 8))
            feature, cut = batch[lane], in_lane(cuts, lane)
            left = pair(in_lane(side.target, lane), in_lane(side.weight, lane))
            right_is_heavier, test = 2 * weight_of(left) < weight_of(node.sums), bitsets_end
            if data.categorical[feature]:
                n_left = list_left_first(scratch, len(node.rows), lane, cut)
                bits = subset[: subset_bytes(data.sizes[feature])]
                write_subset(scratch.row_codes[: len(node.rows)], n_left - 1, right_is_heavier, bits)
            else:
                test = threshold_test(cut, order == 1 if bit_mask(has_missing) >> lane & 1 else right_is_heavier)
            best = SplitInfo(
                priority=np.float64(gain), gain=np.float64(gain), feature=signed(feature), test=test, left_sums=left
            )
    return best


@inline
def in_lane(values: Lanes, lane: int) -> int:
    return max_of(where(load(POSITIONS, 0, 8) == lane, values, -NO_ROW))


@inline
def draw_cuts(data: BinnedData, scratch: Scratch, node: Node, batch: Array, hash_bits: Lanes) -> RandomCuts:
    """Fill `scratch.lane_keys`, and draw each cut evenly from the lowest key that is not missing.

    If there is just one such key, the missing rows are cut off.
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
    cuts = where(lowest < highest, where(cuts < highest, cuts, highest - 1), 0)
    return RandomCuts(last_left_keys=cuts, has_missing=least == 0)


@inline
def sum_left(scratch: Scratch, node: Node, cuts: Lanes, missing_key: int) -> SideSums:
    """The rows left of each cut. Several classes go to `scratch.class_lanes`."""
    target = weight = count = repeat(np.int32(0), 8)
    for index in range(len(node.rows)):
        keys, row_pair = load(scratch.lane_keys, 8 * index, 8), scratch.pairs[node.rows[index]]
        if missing_key:
            keys = where(keys == 0, missing_key, keys)
        is_left = where(keys <= cuts, repeat(np.int32(-1), 8), 0)
        weight, count = weight + (is_left & weight_of(row_pair)), count - is_left
        if node.padded_classes:
            place = 16 * scratch.class_slot[unsigned(target_of(row_pair))] + 8 * (index & 1)
            store(scratch.class_lanes, place, load(scratch.class_lanes, place, 8) + (is_left & weight_of(row_pair)))
        else:
            target = target + (is_left & target_of(row_pair))
    return SideSums(target=target, weight=weight, n_rows=count)


@inline
def class_gains(scratch: Scratch, node: Node, left_weight: Lanes, uses_entropy: bool) -> Lanes:
    """As `best_class_cut` scores a cut. Clears `scratch.class_lanes`."""
    per_total = single(1) / single(node.sums)
    left_share, right_share = to_floats(left_weight) * per_total, to_floats(node.sums - left_weight) * per_total
    terms = repeat(single(0), 8)
    for slot in range(node.padded_classes):
        if not scratch.class_totals[slot]:
            break
        left = load(scratch.class_lanes, 16 * slot, 8) + load(scratch.class_lanes, 16 * slot + 8, 8)
        store(scratch.class_lanes, 16 * slot, repeat(np.int32(0), 16))
        terms = terms + class_terms(left, repeat(scratch.class_totals[slot], 8), left_share, right_share, uses_entropy)
    return where(terms > 0, terms, 0) if uses_entropy else terms * per_total / (left_share * right_share)


@inline
def list_left_first(scratch: Scratch, n_rows: int, lane: int, cut: int) -> int:
    """Write each row's category to `scratch.row_codes`, those left of the cut first, and count these."""
    n_left = 0
    for index in range(n_rows):
        key = scratch.lane_keys[unsigned(8 * index + lane)]
        scratch.row_codes[unsigned(n_left if key <= cut else n_rows - 1 - index + n_left)] = key & 255
        n_left += key <= cut
    return n_left
