"""Excel workbooks, .xlsx and .xls."""

import io
from collections import defaultdict
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import fastexcel
import numpy as np
import polars as pl
from python_calamine import CalamineError, CalamineWorkbook, MergedCellsNotSupported

from tallywood.arrays import Integers
from tallywood.errors import InvalidInput
from tallywood.limits import Limits
from tallywood.tables.cells import Cells, check_shape, no_rows, unreadable
from tallywood.tables.formats.excel_xml import (
    Uncalculated,
    check_calculated,
    check_extent,
    sheet_xml,
    uncalculated_formulas,
)
from tallywood.tables.layout import HEAD_ROWS, Row, blank_rows, find_layout, lay_out
from tallywood.tables.messages import listed, quote
from tallywood.tables.options import ReadOptions

Range = tuple[tuple[int, int], tuple[int, int]]
"""The row and column of its first and last cell, from 0."""


def merged_ranges(data: bytes, sheet: str) -> list[Range]:
    """This parses the sheet again, as the main reader does not give them."""
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        return book.get_sheet_by_name(sheet, load_merged_cells=True).merged_cell_ranges
    except MergedCellsNotSupported:
        return []


def fill_merged(grid: pl.DataFrame, first_column: int, ranges: Sequence[Range]) -> pl.DataFrame:
    """Repeat each value down its first column. A row with nothing of its own only makes the one above taller."""
    spans = defaultdict(list)
    for (top, left), (bottom, _) in ranges:
        if top < min(bottom, grid.height) and 0 <= left - first_column < grid.width:
            spans[left - first_column].append((top, bottom))
    if not spans:
        return grid
    columns, rows = grid.get_columns(), np.arange(grid.height)
    blank = blank_rows(columns, grid.height)
    for position, each in spans.items():
        tops, bottoms = np.array(each).T
        reach = np.full(grid.height, -1)
        reach[tops] = bottoms
        nearest_top = np.maximum.accumulate(np.where(reach < 0, 0, rows))
        columns[position] = columns[position].gather(np.where((rows <= reach[nearest_top]) & ~blank, nearest_top, rows))
    return pl.DataFrame(columns)


def merged_warnings(ranges: Sequence[Range], lines: Integers) -> list[str]:
    """For those that start on the lines of the data, unlike titles and totals."""
    among_data = [each for each in ranges if lines[0] <= each[0][0] + 1 <= lines[-1]]
    warnings = []
    if tall := [top + 1 for (top, _), (bottom, _) in among_data if top < bottom]:
        warnings.append(f"Read merged cells, as on line {min(tall)}, as the same value for each of their rows.")
    if wide := [top + 1 for (top, left), (_, right) in among_data if left < right]:
        warnings.append(
            f"Read cells merged across columns, as on line {min(wide)}, as a value for the first and none for the rest."
        )
    return warnings


class _Sheet(NamedTuple):
    loaded: fastexcel.ExcelSheet
    uncalculated: Uncalculated
    may_be_merged: bool


def read_workbook(data: bytes, options: ReadOptions, limits: Limits) -> Cells:
    try:
        book = fastexcel.read_excel(data)
        sheet = _first_table(data, book, _wanted_sheets(book.sheet_names, options.sheet), limits)
        name, grid = sheet.loaded.name, _grid(book, sheet.loaded)
        has_gaps = any(column.has_nulls() for column in grid)
        merged = merged_ranges(data, name) if sheet.may_be_merged and has_gaps else []
    except (fastexcel.FastExcelError, CalamineError, pl.exceptions.PanicException) as error:
        raise unreadable("a workbook", error) from None

    grid = fill_merged(grid, sheet.loaded.selected_columns[0].absolute_index, merged)
    cells = _find_table(grid, sheet.uncalculated, merged, options)
    if options.sheet is None and len(book.sheet_names) > 1:
        cells.warnings.append(
            f"Read the sheet {quote(name)} of {listed(book.sheet_names)}. Set `sheet` to read another."
        )
    return cells


def _find_table(grid: pl.DataFrame, uncalculated: Uncalculated, merged: list[Range], options: ReadOptions) -> Cells:
    rows = (Row(line, [cell or "" for cell in cells]) for line, cells in enumerate(grid.iter_rows(), 1))
    head = list(islice((row for row in rows if "".join(row.cells).strip()), HEAD_ROWS + (options.header or 0)))
    layout = find_layout(head, options.header)
    body = grid.slice(layout.first_line - 1)
    columns, lines = body.get_columns(), np.arange(body.height) + layout.first_line
    if uncalculated:
        # A row of such formulas alone looks blank. Only those in titles and totals do no harm.
        filled = set(lines[~blank_rows(columns, body.height)].tolist())
        check_calculated(uncalculated, (line for line in uncalculated.keys() - filled if line >= layout.first_line))
    cells = lay_out(layout, columns, lines)
    assert cells.lines is not None
    check_calculated(uncalculated, cells.lines)
    cells.warnings += merged_warnings(merged, cells.lines)
    return cells


def _wanted_sheets(names: list[str], wanted: str | None) -> list[str]:
    if wanted is None:
        return names
    by_name_or_number = {str(number): name for number, name in enumerate(names, 1)} | {name: name for name in names}
    if wanted not in by_name_or_number:
        raise InvalidInput(f"There is no sheet {quote(wanted)}. Set `sheet` to one of {listed(names)}.")
    return [by_name_or_number[wanted]]


def _first_table(data: bytes, book: fastexcel.ExcelReader, names: list[str], limits: Limits) -> _Sheet:
    """The first of these sheets that holds a table."""
    chosen = None
    for name in names:
        uncalculated, may_be_merged = _inspect(data, name)
        sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
        check_shape(sheet.height, sheet.width, limits)
        if sheet.width and sheet.height and (chosen is None or _rank(sheet) > _rank(chosen.loaded)):
            chosen = _Sheet(sheet, uncalculated, may_be_merged)
            if all(_rank(sheet)):
                break
    if chosen is None:
        raise no_rows()
    return chosen


def _inspect(data: bytes, name: str) -> tuple[Uncalculated, bool]:
    """A sheet's uncalculated formulas, and whether it may have merged cells. Its XML is freed before it is loaded."""
    if (xml := sheet_xml(data, name)) is None:
        return {}, True
    check_extent(xml.data, name)
    return uncalculated_formulas(xml), b"mergeCell" in xml.data


def _rank(sheet: fastexcel.ExcelSheet) -> tuple[bool, bool]:
    """A single column is usually a cover note, and a hidden sheet the lists behind a form."""
    return sheet.width > 1 and sheet.height > 1, sheet.visible == "visible"


def _grid(book: fastexcel.ExcelReader, sheet: fastexcel.ExcelSheet) -> pl.DataFrame:
    """As text, from the sheet's first line on."""
    texts = pl.DataFrame(sheet)
    if not any(column.str.contains(r"^-?(0|[0-9]+\.[0-9]+)$").any() for column in texts):
        return texts
    numbers = pl.DataFrame(book.load_sheet(sheet.name, header_row=None, skip_rows=0, dtypes="float"))
    return pl.DataFrame(list(map(_with_all_digits, texts, numbers)))


def _with_all_digits(texts: pl.Series, numbers: pl.Series) -> pl.Series:
    """The library rounds numbers to nine decimals when it writes them as text."""
    rounded = (texts.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    return numbers.cast(pl.String).zip_with(rounded, texts).alias(texts.name)
