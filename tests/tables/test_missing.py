"""Which cells count as no value."""

import pytest

from tests.tables.texts import column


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


def test_a_row_of_markers_is_no_blank_row(values):
    assert values("a,b\n1,2\nNA,NA\n3,4\n") == {"a": [1, None, 3], "b": [2, None, 4]}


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
