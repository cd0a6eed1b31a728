"""A tree's nodes while it grows, the compact form that it ends in, and the tests of its splits.

A *test* is one bit per code, set where the code goes right, and is known by the place where its bits start in a byte
array, `bitsets`. The array opens with every threshold test there can be, and goes on with the category subsets of the
trees at hand. Numbers, categories and missing values so take the same few instructions, without a branch, in training
and in prediction.
"""

from typing import NamedTuple

import numpy as np

from tallywood.engine.jit import Array, inline, kernel, signed, subroutine, unsigned
from tallywood.engine.simd import can_permute, count_bits, load, permuted, store

TEST_BYTES = 32
FEW_ROWS = 48
"""Up to so many are parted faster one by one than eight at a time."""
SET_BITS = np.array([sorted(range(8), key=lambda bit: not byte >> bit & 1) for byte in range(256)], np.int32)
"""For each byte, the places of its set bits first."""


def _threshold_tests() -> Array:
    right = np.repeat(np.arange(256) > np.arange(256)[:, None], 2, axis=0)
    right[1::2, 0] = True
    return np.packbits(right, bitorder="little")


THRESHOLD_TESTS = _threshold_tests()
FIRST_SUBSET = len(THRESHOLD_TESTS)


@inline
def list_set_bits(mask: int, first: int, set_bits: Array, places: Array, count: int) -> int:
    """Append the places of 32 bits that are set, counted from `first`. `set_bits` is SET_BITS, of the same type."""
    for offset in (0, 8, 16, 24):
        byte = (mask >> offset) & 255
        store(places, count, load(set_bits, 8 * byte, 8) + (first + offset))
        count += count_bits(byte)
    return count


@inline
def threshold_test(last_left_code: int, missing_right: bool) -> int:
    return (2 * last_left_code + missing_right) * TEST_BYTES


ALWAYS_LEFT = 2 * 255 * TEST_BYTES


def last_left_code(test: int) -> int:
    return test // (2 * TEST_BYTES)


@inline
def goes_right(bitsets: Array, test: int, code: int) -> int:
    return (bitsets[unsigned(test) + (unsigned(code) >> unsigned(3))] >> (unsigned(code) & unsigned(7))) & unsigned(1)


@inline
def subset_bytes(n_codes: int) -> int:
    return (n_codes + 7) >> 3


@inline
def number_test(order: Array, cut: int, right_is_heavier: bool) -> int:
    """The test that sends the codes `order[: cut + 1]` left. They rise, but for a missing 0 at either end."""
    low, high = int(order[cut]), int(order[cut + 1])
    missing_right = order[0] != 0 and (order[-1] == 0 or right_is_heavier)
    return threshold_test((low + high - 1) // 2 if low else 0, missing_right)


@inline
def write_subset(order: Array, cut: int, right_is_heavier: bool, bits: Array) -> None:
    """Send the codes `order[: cut + 1]` left, the rest of `order` right, and any other to the heavier side."""
    bits[:] = 255 * right_is_heavier
    for code in order[: cut + 1] if right_is_heavier else order[cut + 1 :]:
        bit = 1 << (code & 7)
        bits[code >> 3] = bits[code >> 3] & ~bit if right_is_heavier else bits[code >> 3] | bit


@inline
def partition_rows(rows: Array, column: Array, bitsets: Array, test: int, spare: Array) -> int:
    """Move the rows that go left to the front, keeping their order, and count them."""
    first = n_right = unsigned(0)
    if can_permute() and len(rows) > FEW_ROWS:
        first = unsigned(len(rows) & ~7)
        n_right = partition_by_eights(rows[:first], column, bitsets, test, spare)
    for index in range(first, unsigned(len(rows))):
        row = rows[index]
        rows[index - n_right] = row
        spare[n_right] = row
        n_right += goes_right(bitsets, test, column[row])
    n_left = len(rows) - signed(n_right)
    for index in range(n_right):
        rows[unsigned(n_left) + unsigned(index)] = spare[index]
    return n_left


@subroutine
def partition_by_eights(rows: Array, column: Array, bitsets: Array, test: int, spare: Array) -> int:
    """Move the rows that go left to the front and the others to `spare`, and count those."""
    n_right = 0
    for start in range(0, len(rows), 8):
        right = unsigned(0)
        for lane in range(7, -1, -1):
            right += right + goes_right(bitsets, test, column[rows[unsigned(start + lane)]])
        eight, mask = load(rows, start, 8), signed(right)
        store(rows, start - n_right, permuted(eight, load(SET_BITS, 8 * (255 - mask), 8)))
        store(spare, n_right, permuted(eight, load(SET_BITS, 8 * mask, 8)))
        n_right += count_bits(mask)
    return unsigned(n_right)


LEAF = 0xFFFF
"""The feature of a node that does not split."""
TOP_LEVELS = 3


class Nodes(NamedTuple):
    left: Array
    """The left child, with the right one after it; 0 in a leaf."""
    feature: Array
    test: Array
    """In a split, a place in `bitsets`; in a leaf, which scores it has."""
    gain: Array
    cover: Array
    """The training weight that reached a leaf."""
    bitsets: Array


class Grown(NamedTuple):
    """One tree, breadth first: the children of its k-th split are nodes 2k + 1 and 2k + 2."""

    feature: Array
    test: Array
    cover: Array
    subsets: Array
    scores: Array
    gains: Array
    """Per feature, the fall in impurity over its splits."""
    candidates: Array
    """Top levels × features: how often each was tried."""


@kernel
def new_nodes(n_nodes: int, sizes: Array, categorical: Array) -> Nodes:
    widest = 0
    for feature in range(len(sizes)):
        widest = max(widest, subset_bytes(sizes[feature]) * categorical[feature])
    bitsets = np.empty(FIRST_SUBSET + (n_nodes // 2 + 1) * widest, np.uint8)
    for index in range(FIRST_SUBSET):
        bitsets[index] = THRESHOLD_TESTS[index]
    return Nodes(
        left=np.empty(n_nodes, np.int32),
        feature=np.empty(n_nodes, np.uint16),
        test=np.empty(n_nodes, np.uint32),
        gain=np.empty(n_nodes, np.float64),
        cover=np.empty(n_nodes, np.float32),
        bitsets=bitsets,
    )


@kernel
def breadth_first(left: Array) -> Array:
    """The nodes that the root leads to."""
    order = np.empty(len(left) + 2, np.uint32)
    order[0] = 0
    done, count = 0, 1
    while done < count:
        child = left[order[done]]
        order[count], order[count + 1] = child, child + 1
        count += 2 * (child != 0)
        done += 1
    return order[:count]


@kernel
def compact(nodes: Nodes, order: Array, bitsets_end: int, scores: Array, candidates: Array) -> Grown:
    feature = np.empty(len(order), np.uint16)
    test = np.empty(len(order), np.uint32)
    cover = np.empty(len(order), np.float32)
    gains = np.zeros(candidates.shape[1])
    splits, n_splits = np.empty(len(order), np.uint32), 0
    for index in range(len(order)):
        node = order[index]
        is_leaf = nodes.left[node] == 0
        feature[index] = nodes.feature[node] | LEAF * is_leaf
        test[index], cover[index], splits[unsigned(n_splits)] = nodes.test[node], nodes.cover[node], index
        n_splits += not is_leaf
    for split in range(n_splits - 1, -1, -1):
        index = splits[split]
        cover[index] = cover[2 * split + 1] + cover[2 * split + 2]
        gains[feature[index]] += nodes.gain[order[index]]
    subsets = nodes.bitsets[FIRST_SUBSET:bitsets_end].copy()
    return Grown(
        feature=feature, test=test, cover=cover, subsets=subsets, scores=scores, gains=gains, candidates=candidates
    )


@kernel
def shift_tests(
    feature: Array, test: Array, starts: Array, subset_starts: Array, score_starts: Array, n_pure: int
) -> None:
    """After trees are laid end to end, point each one's tests at its own subsets and scores."""
    for tree in range(len(starts) - 1):
        features, tests = feature[starts[tree] : starts[tree + 1]], test[starts[tree] : starts[tree + 1]]
        subset_shift, score_shift = subset_starts[tree], score_starts[tree]
        for node in range(len(tests)):
            is_leaf = features[node] == LEAF
            shifts = tests[node] >= (n_pure if is_leaf else FIRST_SUBSET)
            tests[node] += shifts * (score_shift if is_leaf else subset_shift)
