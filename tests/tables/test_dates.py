"""Dates and times as people write them."""

import pytest

from tests.tables.texts import column


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-01-31", "2024-02-01"],
        ["2024/1/31", "2024/2/1"],
        ["31/01/2024", "01/02/2024"],
        ["1/31/2024", "2/1/2024"],
        ["31.01.24", "01.02.24"],
        ["31-01-24", "01-02-24"],
        ["31 Jan 2024", "1-Feb-24"],
        ["January 31, 2024", "Thu, Feb 1st 2024"],
        ["2024-01-31T00:00:00Z", "2024-02-01T00:00:00+02:00"],
        ["1/31/2024 12:00 AM", "2/1/2024 0:00"],
    ],
)
def test_dates_are_read_in_the_usual_forms(read, values, cells):
    assert read(column(*cells)).columns[0].type == "datetime"
    assert values(column(*cells))["x"] == ["2024-01-31", "2024-02-01"]


def test_times_keep_their_fractions(values):
    assert values(column("2024-01-31 13:05:00.25", "NA", "1/31/2024 1:05 PM"))["x"] == [
        "2024-01-31T13:05:00.250000",
        None,
        "2024-01-31T13:05:00",
    ]


def test_dates_that_fit_both_orders_ask_for_day_first(values, refused):
    text = column("01/02/2024", "03/04/2024")
    assert "`day_first`" in refused(text).detail
    assert values(text, day_first=True)["x"] == ["2024-02-01", "2024-04-03"]
    assert values(text, day_first=False)["x"] == ["2024-01-02", "2024-03-04"]


@pytest.mark.parametrize("bad", ["01/31/2024", "30/02/2024"])
def test_a_date_that_breaks_the_columns_order_is_refused(refused, bad):
    assert refused(column("31/01/2024", "13/02/2024", bad)).faults[0]["line"] == 4


def test_version_numbers_are_no_dates(read):
    assert read(column("1.2.10", "1.3.11", "1.2.10")).columns[0].type == "category"


@pytest.mark.parametrize("text", ["n,Order Date\n1,45322\n2,45323.5\n", "n;Order Date\n1;45322\n2;45323,5\n"])
def test_day_numbers_under_the_name_of_a_date_are_dates(read, values, text):
    assert values(text)["Order Date"] == ["2024-01-31", "2024-02-01T12:00:00"]
    assert "`types`" in read(text).warnings[0]
    assert values(text, types={"Order Date": "number"})["Order Date"] == [45322, 45323.5]


@pytest.mark.parametrize(
    ("name", "cell"), [("salary", 45323), ("sales_to_date", 45323), ("updates", 45323), ("date", 12)]
)
def test_other_numbers_are_not_taken_for_dates(values, name, cell):
    assert values(f"n,{name}\n1,45322\n2,{cell}\n")[name] == [45322, cell]


def test_days_of_the_month_are_numbers(values):
    assert values("n,day\n1,5\n2,6\n")["day"] == [5, 6]


def test_one_stray_date_does_not_overrule_the_order_that_was_asked_for(refused):
    text = "x,y\n" + "02/03/2024,1\n" * 5000 + "01/25/2024,2\n"
    assert "5002" in refused(text, day_first=True).detail.replace(",", "")


@pytest.mark.parametrize(
    "cell",
    [
        "1/31/2024  1:05:00 PM",
        "1/31/2024 1:05\u202fPM",
        "31/01/2024 1:05:00 p. m.",
        "2024/01/31 1:05:00 PM GMT+1",
        "2024/01/31 1:05:00 PM GMT+5:30",
        "Wed Jan 31 2024 13:05:00 GMT-0500 (Eastern Standard Time)",
        "31-JAN-24 01.05.00.000000000 PM",
        "31JAN2024:13:05:00",
    ],
)
def test_times_are_read_as_forms_and_databases_export_them(values, cell):
    assert values(column(cell, "01feb2024"))["x"] == ["2024-01-31T13:05:00", "2024-02-01"]


@pytest.mark.parametrize("years", [[1945, 1960, 1985, 2005], [1955, 1985], [1995, 2024, 2045], [2035, 2050]])
def test_two_digit_years_get_the_centuries_that_keep_them_together(read, values, years):
    text = column(*(f"1/31/{year % 100:02}" for year in years))
    assert values(text)["x"] == [f"{year}-01-31" for year in years]
    assert "Write four digits" in read(text).warnings[0]
    assert read(column("1/31/85", "1/31/24")).warnings == []


@pytest.mark.parametrize("mark", "/-.")
@pytest.mark.parametrize("types", [{}, {"x": "datetime"}])
def test_dates_that_may_start_with_a_short_year_are_refused(values, refused, mark, types):
    text = column("24/01/31", "24/02/15", "23/12/01").replace("/", mark)
    assert "year first" in refused(text, types=types).detail
    assert values(text, day_first=True)["x"] == ["2031-01-24", "2015-02-24", "2001-12-23"]


def test_a_short_year_is_last_unless_the_column_speaks_against_it(read, values):
    text = column("31/01/24", "15/02/24", "01/12/23")
    assert values(text)["x"] == ["2024-01-31", "2024-02-15", "2023-12-01"]
    assert read(text).warnings == []
    assert "year last" in read(column("24/01/15", "24/02/15")).warnings[0]


def test_the_end_of_a_shift_is_no_time_zone(values):
    cells = ["1/31/2024 9:00-5:00", "1/30/2024 8:00-4:30"]
    assert values(column(*cells))["x"] == cells


@pytest.mark.parametrize("day", ["2024-01-31", "31/01/2024"])
def test_a_span_of_hours_is_no_zone(read, values, day):
    shifts = [f"{day} 09:00-17:00", f"{day} 14:00-22:00"]
    assert values(column(*shifts))["x"] == shifts

    night = column(f"{day} 22:00-06:00", f"{day} 23:00-07:00")
    assert values(night)["x"] == ["2024-01-31T22:00:00", "2024-01-31T23:00:00"]
    assert "time zone" in read(night).warnings[0]
    assert not read(column(f"{day} 22:00:00-06:00", f"{day} 23:00:00-07:00")).warnings
