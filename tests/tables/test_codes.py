"""Digits that name something, and must keep their spelling."""

import pytest

from tests.tables.texts import column


@pytest.mark.parametrize("before", [0, 500])
def test_leading_zeros_make_a_category(values, before):
    assert values(column(*["90210"] * before, "007", "02134", "10001"))["x"][-3:] == ["007", "02134", "10001"]


def test_digits_too_long_for_a_number_are_kept(values):
    assert values(column("1" * 22, "1" * 21 + "2", separator=","))["x"] == ["1" * 22, "1" * 21 + "2"]


@pytest.mark.parametrize("before", [0, 500])
@pytest.mark.parametrize("start", [2**63, 10**19 - 2, -(2**63) - 2, -(10**22)])
def test_integers_past_64_bits_keep_their_digits(values, before, start):
    cells = [str(start), str(start + 1)]
    assert values(column(*[10**7] * before, *cells, separator=","))["x"][-2:] == cells


def test_integers_at_the_edge_of_64_bits_are_exact_numbers(values):
    numbers = [2**63 - 1, 2**63 - 2, -(2**63)]
    assert values(column(*numbers, separator=","))["x"] == numbers
    assert values(column(*numbers, " 1 "))["x"] == [*numbers, 1]


@pytest.mark.parametrize(
    "cells", [["+49 171 234 500", "+34 612 345 678"], ["+4917123450", "+12125550100"], ["008.45", "250.10", "038"]]
)
def test_phone_numbers_and_padded_codes_are_kept_as_written(read, values, cells):
    text = column(*cells, separator=",")
    assert values(text)["x"] == cells
    assert "`types`" in read(text).warnings[0]
    assert read(text, types={"x": "number"}).columns[0].type == "number"


@pytest.mark.parametrize("end", ["\n", ""])
@pytest.mark.parametrize("beside", ["1", "1.5", "02134"])
@pytest.mark.parametrize(
    ("usual", "code"), [("250.10", "008.45"), ("250.10", "00008.45"), ("250.10", "+491712345"), ("25", "+491712345")]
)
def test_a_code_far_down_is_kept(read, usual, code, beside, end):
    table = read("n,x\n" + f"{beside},{usual}\n" * 20_000 + f"{beside},{code}{end}")
    assert table.values("x").tail(2).to_list() == [usual, code]


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["+1 200", "+35"], [1200, 35]),
        (["+171 234 500", "-1 000"], [171234500, -1000]),
        (["008.45", "-03.50"], [8.45, -3.5]),
    ],
)
def test_signed_and_padded_quantities_are_numbers(values, cells, numbers):
    assert values(column(*cells))["x"] == numbers


def test_a_leading_zero_among_fractions_draws_a_warning(read, values):
    assert values(column("038", "250.01"))["x"] == [38, 250.01]
    assert '"038"' in read(column("038", "250.01")).warnings[0]
