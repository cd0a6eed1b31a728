"""A split's test: one bit per code, set where the code goes right.

A test is the place in a byte array, `sides`, where its bits start. The array opens with every threshold test
there can be, and goes on with the category subsets of the trees at hand. Numbers, categories and missing values
so take the same few instructions, without a branch, in training and in prediction.
"""

import numpy as np

from tallywood.engine.jit import Array, inline, signed, unsigned

TEST_BYTES = 32


def _threshold_tests() -> Array:
    right = np.repeat(np.arange(256) > np.arange(256)[:, None], 2, axis=0)
    right[1::2, 0] = True
    return np.packbits(right, bitorder="little")


THRESHOLD_TESTS = _threshold_tests()
FIRST_SUBSET = len(THRESHOLD_TESTS)


@inline
def threshold_test(last_left_code: int, missing_right: bool) -> int:
    return (2 * last_left_code + missing_right) * TEST_BYTES


ALWAYS_LEFT = 2 * 255 * TEST_BYTES


def last_left_code(test: int) -> int:
    return test // (2 * TEST_BYTES)


@inline
def goes_right(sides: Array, test: int, code: int) -> int:
    return (sides[unsigned(test) + (unsigned(code) >> unsigned(3))] >> (unsigned(code) & unsigned(7))) & unsigned(1)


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
def partition_rows(rows: Array, column: Array, sides: Array, test: int, spare: Array) -> int:
    """Move the rows that go left to the front, keeping their order, and count them."""
    n_right = unsigned(0)
    for index in range(len(rows)):
        row = rows[index]
        rows[unsigned(index) - n_right] = row
        spare[n_right] = row
        n_right += goes_right(sides, test, column[row])
    n_left = len(rows) - signed(n_right)
    for index in range(n_right):
        rows[unsigned(n_left) + unsigned(index)] = spare[index]
    return n_left
