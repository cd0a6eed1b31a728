"""What a sheet shows but does not store in its cells: merged ranges and the results of formulas."""

import io
import zipfile

import openpyxl
import pandas as pd
import pytest
import xlsxwriter
import xlwt
from hypothesis import given, settings
from hypothesis import strategies as st


def by_openpyxl(rows, merged=(), corner=(0, 0)):
    """Ranges are the top row, left column, bottom row and right column, from 0 and from the corner."""
    book, (down, right) = openpyxl.Workbook(), corner
    for row, cells in enumerate(rows, down + 1):
        for column, cell in enumerate(cells, right + 1):
            book.active.cell(row, column, cell)
    for top, left, bottom, last in merged:
        book.active.merge_cells(None, top + down + 1, left + right + 1, bottom + down + 1, last + right + 1)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def by_xlwt(rows, merged=(), corner=(0, 0)):
    book, (down, right) = xlwt.Workbook(), corner
    sheet = book.add_sheet("data", cell_overwrite_ok=True)
    for top, left, bottom, last in merged:
        sheet.merge(top + down, bottom + down, left + right, last + right)
    for row, cells in enumerate(rows, down):
        for column, cell in enumerate(cells, right):
            sheet.write(row, column, cell)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def by_xlsxwriter(rows):
    """A pair is a formula and its result."""
    with xlsxwriter.Workbook(buffer := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        for row, cells in enumerate(rows):
            for column, cell in enumerate(cells):
                if isinstance(cell, tuple):
                    sheet.write_formula(row, column, cell[0], None, cell[1])
                else:
                    sheet.write(row, column, cell)
    return buffer.getvalue()


@pytest.mark.parametrize("corner", [(0, 0), (3, 2)])
@pytest.mark.parametrize("write", [by_openpyxl, by_xlwt])
def test_a_merged_cell_holds_for_each_of_its_rows(read, values, write, corner):
    rows = [["n", "region"], [1, "north"], [2, None], [3, None], [4, "south"], [5, None]]
    data = write(rows, [(1, 1, 2, 1), (4, 1, 5, 1)], corner)
    assert values(data) == {"n": [1, 2, 3, 4, 5], "region": ["north", "north", None, "south", "south"]}
    assert f"merged cells, as on line {corner[0] + 2}" in read(data).warnings[-1]


@settings(derandomize=True, database=None, deadline=None, max_examples=25)
@given(st.lists(st.tuples(st.sampled_from(["north", "south"]), st.integers(1, 3)), min_size=2, max_size=8))
def test_the_index_that_pandas_merges_reads_back_equal(values, pairs):
    frame = pd.DataFrame([(*pair, 1, row) for row, pair in enumerate(pairs)], columns=["region", "year", "part", "n"])
    frame.set_index(["region", "year", "part"]).to_excel(buffer := io.BytesIO(), engine="xlsxwriter")
    assert values(buffer.getvalue()) == frame.to_dict("list")


def test_a_row_merged_with_the_one_below_is_one_row(values):
    rows = [["a", "b"], [1, "x"], [], [2, "y"]]
    assert values(by_openpyxl(rows, [(1, 0, 2, 0), (1, 1, 2, 1)])) == {"a": [1, 2], "b": ["x", "y"]}


def test_a_name_merged_down_a_header_of_two_rows_is_kept(values):
    rows = [["pupil", "marks", None], [None, "maths", "art"], [1, 7, 8], [2, 9, 6]]
    data = by_openpyxl(rows, [(0, 0, 1, 0), (0, 1, 0, 2)])
    assert values(data) == {"pupil": [1, 2], "maths": [7, 9], "art": [8, 6]}


def test_cells_merged_across_columns_draw_a_warning_only_among_the_data(read, values):
    rows = [["Report"], ["a", "b", "c"], [1, 2, 3], [4, 5, None], [7, 8, 9], ["Total", None, 12]]
    around = [(0, 0, 0, 2), (5, 0, 5, 1)]
    assert not any("merged" in warning for warning in read(by_openpyxl(rows, around)).warnings)
    data = by_openpyxl(rows, [*around, (3, 1, 3, 2)])
    assert values(data)["c"] == [3, None, 9]
    assert "across columns, as on line 4" in read(data).warnings[-1]


@pytest.mark.parametrize("write", [by_openpyxl, by_xlsxwriter])
@pytest.mark.parametrize(
    ("below", "cell"),
    [
        ([[1, "=A2*2"], [2, "=A3*2"]], "B2"),
        ([["=1+1", "=2+2"]], "A2"),
        ([[1, 2], [3, 4], ["=A3+2", "=B3+2"]], "A4"),
    ],
)
def test_a_formula_that_was_never_calculated_is_named(refused, write, below, cell):
    assert f"formula in {cell} was never calculated" in refused(write([["a", "b"], *below])).detail


@pytest.mark.parametrize("write", [by_openpyxl, by_xlsxwriter])
def test_a_total_that_was_never_calculated_is_skipped_like_any_other(values, write):
    rows = [["a", "b"], ["x", 1], ["y", 2], ["Total", "=SUM(B2:B3)"]]
    assert values(write(rows)) == {"a": ["x", "y"], "b": [1, 2]}


def test_the_stored_results_of_formulas_are_read_also_when_zero(values):
    rows = [["a", "b", "c"], [0, ("=A2*2", 0), ("=A2&B2", "x")], [1, ("=A3*2", 2), ("=1/0", "#DIV/0!")]]
    assert values(by_xlsxwriter(rows)) == {"a": [0, 1], "b": [0, 2], "c": ["x", None]}


@pytest.mark.parametrize(("stored", "value"), [(' t="n"><f>A2-1</f><v>0</v>', 0), (' t="str"><f>""</f><v></v>', None)])
def test_a_spreadsheet_may_store_only_zeros_or_empty_text(values, stored, value):
    written = zipfile.ZipFile(io.BytesIO(by_xlsxwriter([["a", "b"], [1, "=A2-1"], [2, 5]])))
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as saved:
        for name in written.namelist():
            text = written.read(name).decode().replace(' fullCalcOnLoad="1"', "")
            saved.writestr(name, text.replace("><f>A2-1</f><v>0</v>", stored))
    assert values(buffer.getvalue())["b"] == [value, 5]
