"""Giving a column its type from all its rows."""

import pytest

from tests.tables.texts import column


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


def test_slips_of_typing_join_the_common_spelling(values):
    assert values(column(*["Yes", "No"] * 20, "Yes.", "Ｎｏ"))["x"][-2:] == ["Yes", "No"]


def test_words_in_the_first_rows_decide_nothing(read, refused):
    def typed(cells):
        return read("n,x\n" + "".join(f"1,{cell}\n" for cell in cells)).columns[1]

    assert typed([""] * 150 + ["1.5", "2"] * 50).type == "number"
    assert typed(["?"] * 150 + ["2024-01-31"] * 50).type == "datetime"
    assert typed(["same"] * 150 + [f"word{number}" for number in range(3000)]).type == "text"
    assert refused("n,x\n" + "1,\n" * 150 + "1,2\n" * 50 + "1,oops\n").faults[0]["line"] == 202


def test_a_skipped_row_leaves_no_category_behind(read):
    table = read("kind,n\n" + "a,1\nb,2\n" * 60 + "Total,180\n")
    assert table.frame["kind"].dtype.categories.to_list() == ["a", "b"]
