import pytest


def column(*cells, separator=";"):
    return f"x{separator}k\n" + "".join(f"{cell}{separator}k\n" for cell in cells)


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


@pytest.mark.parametrize("marker", ["", "?", "NA", "N/A", "null", "NaN", " ", "#DIV/0!"])
@pytest.mark.parametrize("before", [1, 300])
def test_markers_among_numbers_are_missing(read, marker, before):
    summary = read(column(*["1.5"] * before, marker, "2.5")).columns[0]
    assert (summary.type, summary.missing, summary.distinct) == ("number", 1, 2)


def test_na_among_categories_is_a_category_but_a_question_mark_is_not(values):
    assert values(column("NA", "None", "DE", "?", ""))["x"] == ["NA", "None", "DE", None, None]


@pytest.mark.parametrize("marker", ["NA", "NaN"])
@pytest.mark.parametrize("before", [1, 300])
def test_a_marker_of_the_number_columns_is_missing_among_categories(read, values, marker, before):
    text = "mass,sex\n" + "3.5,F\n" * before + f"{marker},{marker}\n4,M\n"
    assert values(text)["sex"][-2:] == [None, "M"]
    assert "`missing`" in read(text).warnings[0]
    assert values(text, missing="[]")["sex"][-2:] == [marker, "M"]


def test_the_missing_option_applies_to_every_column(values):
    text = "a,b,c\n-999,unknown,2024-01-01\n1.5,x,unknown\n-999.0,y,2024-01-02\n"
    assert values(text, missing='["-999", "unknown"]') == {
        "a": [None, 1.5, None],
        "b": [None, "x", "y"],
        "c": ["2024-01-01", None, "2024-01-02"],
    }


@pytest.mark.parametrize("row", [0, 1, 90_000])
def test_one_word_among_numbers_is_refused_with_its_line(refused, row):
    cells = [str(number) for number in range(row + 10)]
    cells[row] = "oops"
    error = refused(column(*cells))
    assert (error.faults[0]["line"], error.faults[0]["column"]) == (row + 2, "x")
    assert "oops" in error.detail


def test_more_than_a_handful_of_words_make_a_category(read):
    table = read(column(*["428", "250.01"] * 50, *["V57"] * 6))
    assert table.columns[0].type == "category"
    assert '"V57" on line 102' in table.warnings[0]


@pytest.mark.parametrize("before", [0, 500])
def test_leading_zeros_make_a_category(values, before):
    assert values(column(*["90210"] * before, "007", "02134", "10001"))["x"][-3:] == ["007", "02134", "10001"]


def test_late_rows_can_widen_a_column(values):
    assert values(column(*["1"] * 300, "5000000000"))["x"][-1] == 5_000_000_000
    assert values(column(*["1"] * 300, "2.5"))["x"][-1] == 2.5


def test_a_stray_spelling_joins_the_common_one(read, values):
    text = column(*["Yes", "No"] * 20, "yes", " YES ")
    assert values(text)["x"][-2:] == ["Yes", "Yes"]
    assert '"YES", "yes" as "Yes"' in read(text).warnings[0]


def test_spellings_that_are_all_common_stay_apart(read):
    table = read(column(*["AA"] * 81, *["Aa"] * 18, "aa"))
    assert table.columns[0].distinct == 3
    assert "kept apart" in table.warnings[0]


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
        ["2024-01-31T00:00:00Z", "2024-02-01T02:00:00+02:00"],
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


def test_types_overrides_detection(read, values, refused):
    text = "zip,code,day,note\n10001,007,45322,a\n10002,010,45323,a\n"
    types = '{"zip": "category", "code": "number", "day": "datetime", "note": "text"}'
    assert [summary.type for summary in read(text, types=types).columns] == ["category", "number", "datetime", "text"]
    assert values(text, types=types) == {
        "zip": ["10001", "10002"],
        "code": [7, 10],
        "day": ["2024-01-31", "2024-02-01"],
        "note": ["a", "a"],
    }
    assert '"zip"' in refused(text, types={"zipp": "category"}).detail
    assert refused(text, types={"note": "number"}).faults[0]["line"] == 2


def test_summaries_show_ranges_and_commonest_values(read):
    number, category, date = read("n,c,d\n3,b,2024-03-01\n-1,a,\ninf,b,2023-01-01\n").columns
    assert (number.minimum, number.maximum, number.distinct) == (-1, 3, 3)
    assert [(each.value, each.count) for each in category.commonest] == [("b", 2), ("a", 1)]
    assert (date.minimum, date.maximum, date.missing) == ("2023-01-01", "2024-03-01", 1)


def test_version_numbers_are_no_dates(read):
    assert read(column("1.2.10", "1.3.11", "1.2.10")).columns[0].type == "category"


def test_a_row_of_markers_is_no_blank_row(values):
    assert values("a,b\n1,2\nNA,NA\n3,4\n") == {"a": [1, None, 3], "b": [2, None, 4]}


def test_digits_too_long_for_a_number_are_kept(values):
    assert values(column("1" * 22, "1" * 21 + "2", separator=","))["x"] == ["1" * 22, "1" * 21 + "2"]


def test_slips_of_typing_join_the_common_spelling(values):
    assert values(column(*["Yes", "No"] * 20, "Yes.", "Ｎｏ"))["x"][-2:] == ["Yes", "No"]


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


def test_amounts_with_thousands_vouch_for_a_later_one_without_decimals(prepared):
    trained = prepared('x,y\n"1,234.50",a\n12.25,b\n')
    assert trained.examples.matrix.tolist() == [[1234.5], [12.25]]
    assert trained.schema.encode_rows([{"x": "1,234"}]).matrix.tolist() == [[1234]]


def test_days_of_the_month_are_numbers(values):
    assert values("n,day\n1,5\n2,6\n")["day"] == [5, 6]


def test_words_in_the_first_rows_decide_nothing(read, refused):
    def column(cells):
        return read("n,x\n" + "".join(f"1,{cell}\n" for cell in cells)).columns[1]

    assert column([""] * 150 + ["1.5", "2"] * 50).type == "number"
    assert column(["?"] * 150 + ["2024-01-31"] * 50).type == "datetime"
    assert column(["same"] * 150 + [f"word{number}" for number in range(3000)]).type == "text"
    assert refused("n,x\n" + "1,\n" * 150 + "1,2\n" * 50 + "1,oops\n").faults[0]["line"] == 202


def test_a_skipped_row_leaves_no_category_behind(read):
    table = read("kind,n\n" + "a,1\nb,2\n" * 60 + "Total,180\n")
    assert table.frame["kind"].dtype.categories.to_list() == ["a", "b"]


def test_one_stray_date_does_not_overrule_the_order_that_was_asked_for(refused):
    text = "x,y\n" + "02/03/2024,1\n" * 5000 + "01/25/2024,2\n"
    assert "5002" in refused(text, day_first=True).detail.replace(",", "")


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


@pytest.mark.parametrize("cell", ["1.5 million", "1.5 K", "1.50 DR"])
def test_a_word_of_scale_or_sign_on_some_cells_is_not_dropped(values, refused, cell):
    assert refused(column("250000", "900.5", cell)).faults[0]["line"] == 4
    assert values(column(cell, cell))["x"] == [1.5, 1.5]


def test_percentages_among_bare_numbers_draw_a_warning(read):
    assert "not as 0.12" in read(column("0.35", "12%", "0.5")).warnings[0]
    assert read(column("35%", "12%", "0")).warnings == []


@pytest.mark.parametrize("marker", ["[NULL]", "(null)", "..", "—", "#NV", "#SPILL!", "#ERROR!"])
def test_the_markers_of_sql_clients_and_other_spreadsheets_are_missing(values, marker):
    assert values(column(*["1.5", marker] * 10))["x"] == [1.5, None] * 10


def test_the_zero_date_of_mysql_is_missing(values):
    assert values(column("2024-01-31", "0000-00-00"))["x"] == ["2024-01-31", None]


@pytest.mark.parametrize("marker", ["NA", "NULL"])
def test_a_marker_among_booleans_is_missing(values, prepared, marker):
    text = f"x,y\n1,TRUE\n2,FALSE\n3,{marker}\n"
    assert values(text)["y"] == [True, False, None]
    assert prepared(text).target.classes == [False, True]
    assert values(text, missing="[]")["y"] == ["TRUE", "FALSE", marker]


@pytest.mark.parametrize(
    "cell",
    [
        "1/31/2024  1:05:00 PM",
        "1/31/2024 1:05\u202fPM",
        "31/01/2024 1:05:00 p. m.",
        "2024/01/31 2:05:00 PM GMT+1",
        "2024/01/31 6:35:00 PM GMT+5:30",
        "Wed Jan 31 2024 08:05:00 GMT-0500 (Eastern Standard Time)",
        "31-JAN-24 01.05.00.000000000 PM",
        "31JAN2024:13:05:00",
    ],
)
def test_times_are_read_as_forms_and_databases_export_them(values, cell):
    assert values(column(cell, "01feb2024"))["x"] == ["2024-01-31T13:05:00", "2024-02-01"]


def test_a_two_digit_year_that_may_be_a_century_off_draws_a_warning(read):
    assert '"1/31/55" as in the 2000s' in read(column("1/31/85", "1/31/55")).warnings[0]
    assert read(column("1/31/85", "1/31/24")).warnings == []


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
    assert values(night)["x"] == ["2024-02-01T04:00:00", "2024-02-01T06:00:00"]
    assert "time zone" in read(night).warnings[0]
    assert not read(column(f"{day} 22:00:00-06:00", f"{day} 23:00:00+14:00")).warnings
