"""Numbers as people write them."""

import pytest

from tests.tables.texts import column


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1,5", "2", "-0,25"], [1.5, 2, -0.25]),
        (["1.234,5", "2,5", "1.000"], [1234.5, 2.5, 1000]),
        (["1,234.5", "2.5", "1,000"], [1234.5, 2.5, 1000]),
        (["1,234,567", "1,000"], [1234567, 1000]),
        (["1\u00a0234,5", "1234567,5"], [1234.5, 1234567.5]),
        (["12,34,567", "1'000"], [1234567, 1000]),
        (["12%", "7.5 %"], [12, 7.5]),
        (["$1,200", "$950", "-$5", "($20)"], [1200, 950, -5, -20]),
        ([" $1,200.50 ", " $-   ", " $(12.00)", " $   3.25 "], [1200.5, 0, -12, 3.25]),
        ([" 1.200,50 € ", " -   € ", "- 12,00 € "], [1200.5, 0, -12]),
        (["1.200,50-", "3,25", "20-"], [-1200.5, 3.25, -20]),
        (["1.200 €", "950 €"], [1200, 950]),
        (["1e3", "+2", " 3 ", "−4", "５"], [1000, 2, 3, -4, 5]),
        (["1.5 kg", "2 kg"], [1.5, 2]),
        (["9007199254740993", "1"], [9007199254740993, 1]),
        (["inf", "-Infinity", "1"], ["inf", "-inf", 1]),
    ],
)
def test_numbers_are_read_as_people_write_them(values, cells, numbers):
    assert values(column(*cells))["x"] == numbers


def test_the_decimal_mark_is_judged_per_column(values):
    assert values("a;b\n1,5;1,234.5\n2,25;3.5\n") == {"a": [1.5, 2.25], "b": [1234.5, 3.5]}


@pytest.mark.parametrize(("cell", "point", "comma"), [("1,234", 1234, 1.234), ("1.234", 1.234, 1234)])
def test_a_column_that_could_be_either_asks_for_decimal(values, refused, cell, point, comma):
    text = column("950", cell)
    assert "`decimal`" in refused(text).detail
    assert refused(text).faults[0]["line"] == 3
    assert values(text, decimal=".")["x"] == [950, point]
    assert values(text, decimal=",")["x"] == [950, comma]


def test_three_decimals_are_ordinary_between_commas(values):
    assert values("a,b\n1.234,x\n5.678,y\n")["a"] == [1.234, 5.678]


def test_other_columns_with_decimal_commas_settle_a_doubtful_one(read, values):
    text = "a;b\n1,234;2,5\n5,678;3,5\n"
    assert values(text)["a"] == [1.234, 5.678]
    assert "`decimal`" in read(text).warnings[0]


def test_amounts_with_thousands_vouch_for_a_later_one_without_decimals(prepared):
    trained = prepared('x,y\n"1,234.50",a\n12.25,b\n')
    assert trained.examples.matrix.tolist() == [[1234.5], [12.25]]
    assert trained.schema.encode_rows([{"x": "1,234"}]).matrix.tolist() == [[1234]]


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["€0.659", "€1.660"], [0.659, 1.66]),
        (["1,659 €", "1,7 €"], [1.659, 1.7]),
        (["$1.200.990", "$13.990"], [1200990, 13990]),
    ],
)
def test_a_price_with_three_digits_after_its_mark_follows_its_column(values, cells, numbers):
    assert values(column(*cells))["x"] == numbers


def test_decimal_settles_prices_too(values, refused):
    assert "`decimal`" in refused(column("1,659 €", "1,709 €")).detail
    assert values(column("1,659 €", "1,709 €"), decimal=",")["x"] == [1.659, 1.709]
    assert values(column("€1.659", "€1.709"), decimal=".")["x"] == [1.659, 1.709]


def test_grades_with_a_minus_are_not_negative(values):
    assert values(column(*["1", "2-", "2", "3-"] * 5))["x"][:4] == ["1", "2-", "2", "3-"]


@pytest.mark.parametrize("cell", ["1.5 K", "1.50 DR"])
def test_a_word_of_scale_or_sign_on_some_cells_is_not_dropped(values, refused, cell):
    assert refused(column("250000", "900.5", cell)).faults[0]["line"] == 4
    assert values(column(cell, cell))["x"] == [1.5, 1.5]


def test_percentages_among_bare_numbers_draw_a_warning(read):
    assert "not as 0.12" in read(column("0.35", "12%", "0.5")).warnings[0]
    assert read(column("35%", "12%", "0")).warnings == []


@pytest.mark.parametrize("before", [0, 500])
@pytest.mark.parametrize("cells", [["$5", "€5"], ["$5.00", "£5.00"], ["5,00 €", "($5,00)"]])
def test_two_currencies_in_a_column_are_refused(values, refused, before, cells):
    text = column(*["7"] * before, *cells)
    error = refused(text)
    assert error.faults[0]["line"] == before + 3
    assert "currency" in error.detail
    assert values(text, types={"x": "category"})["x"][-2:] == cells
    assert values(text, types={"x": "number"})["x"][-2] == 5


def test_each_column_has_its_own_currency(values):
    assert values("a,b\n$5,¥5\n6,￥6\n") == {"a": [5, 6], "b": [5, 6]}
