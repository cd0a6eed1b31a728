"""Excel workbooks, .xlsx and .xls."""

import io
from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import date, datetime, time, timedelta
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from tallywood.arrays import Integers
from tallywood.errors import InvalidInput
from tallywood.limits import Limits
from tallywood.tables.cells import Cells, check_shape, no_rows, unreadable
from tallywood.tables.formats.excel_xml import Uncalculated, check_calculated, inspect_sheet
from tallywood.tables.layout import HEAD_ROWS, KnownColumns, Row, blank_rows, find_layout, lay_out
from tallywood.tables.messages import listed, quote
from tallywood.tables.options import ReadOptions
from tallywood.tables.values.durations import SHEET_DAY_ZERO

Range = tuple[tuple[int, int], tuple[int, int]]
"""The row and column of the first and last of some merged cells, from 0. Only the first stores their value."""

_BATCH_CELLS = 200_000
_DAY_ZERO = datetime.combine(SHEET_DAY_ZERO, time())
_AS_TEXT: dict[type, Callable[[Any], str | None]] = {
    str: lambda text: text or None,
    float: lambda number: f"{number:.0f}" if number.is_integer() else repr(number),
    bool: lambda truth: str(truth).lower(),
    date: lambda day: f"{day} 00:00:00",
    # As dates, which is what a model may have learnt them as. Past February 1900 they would pass for real ones.
    time: lambda clock: f"{SHEET_DAY_ZERO} {clock}",
    timedelta: lambda span: str(_DAY_ZERO + span if 0 <= span.days < 60 else span),
}


class _Sheet(NamedTuple):
    loaded: CalamineSheet
    uncalculated: Uncalculated
    rank: tuple[bool, bool]


def read_workbook(data: bytes, options: ReadOptions, limits: Limits, model: KnownColumns | None) -> Cells:
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheet, uncalculated, _ = _first_table(data, book, _wanted_sheets(book.sheet_names, options.sheet), limits)
        grid, merged = _grid(sheet), sheet.merged_cell_ranges or []
    except (CalamineError, OverflowError) as error:
        raise unreadable("a workbook", error) from None

    cells = _find_table(_fill_merged(grid, (sheet.start or (0, 0))[1], merged), uncalculated, merged, options, model)
    if options.sheet is None and len(book.sheet_names) > 1:
        cells.warnings.append(
            f"Read the sheet {quote(sheet.name)} of {listed(book.sheet_names)}. Set `sheet` to read another."
        )
    return cells


def _find_table(
    grid: pl.DataFrame,
    uncalculated: Uncalculated,
    merged: list[Range],
    options: ReadOptions,
    model: KnownColumns | None,
) -> Cells:
    rows = (Row(line, [cell or "" for cell in cells]) for line, cells in enumerate(grid.iter_rows(), 1))
    head = list(islice((row for row in rows if "".join(row.cells).strip()), HEAD_ROWS + (options.header or 0)))
    layout = find_layout(head, options.header)
    body = grid.slice(layout.first_line - 1)
    columns, lines = body.get_columns(), np.arange(body.height) + layout.first_line
    if uncalculated:
        # A row of such formulas alone looks blank. Only those in titles and totals do no harm.
        filled = set(lines[~blank_rows(columns, body.height)].tolist())
        check_calculated(uncalculated, (line for line in uncalculated.keys() - filled if line >= layout.first_line))
    cells = lay_out(layout, columns, lines, model)
    assert cells.lines is not None
    check_calculated(uncalculated, cells.lines)
    cells.warnings += _merged_warnings(merged, cells.lines)
    return cells


def _wanted_sheets(names: list[str], wanted: str | None) -> list[str]:
    if wanted is None:
        return names
    by_name_or_number = {str(number): name for number, name in enumerate(names, 1)} | {name: name for name in names}
    if wanted not in by_name_or_number:
        raise InvalidInput(f"There is no sheet {quote(wanted)}. Set `sheet` to one of {listed(names)}.")
    return [by_name_or_number[wanted]]


def _first_table(data: bytes, book: CalamineWorkbook, names: list[str], limits: Limits) -> _Sheet:
    """The first of these sheets that holds a table."""
    chosen = None
    for about in book.sheets_metadata:
        if about.name not in names or about.typ != SheetTypeEnum.WorkSheet:
            continue
        uncalculated = inspect_sheet(data, about.name)
        sheet = _load(book, about.name)
        check_shape(sheet.height, sheet.width, limits)
        # A single column is usually a cover note, and a hidden sheet the lists behind a form.
        rank = (sheet.width > 1 and sheet.height > 1, about.visible == SheetVisibleEnum.Visible)
        if sheet.width and sheet.height and (chosen is None or rank > chosen.rank):
            chosen = _Sheet(sheet, uncalculated, rank)
            if all(rank):
                break
    if chosen is None:
        raise no_rows()
    return chosen


def _load(book: CalamineWorkbook, name: str) -> CalamineSheet:
    try:
        return book.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:
        return book.get_sheet_by_name(name, load_merged_cells=False)


def _grid(sheet: CalamineSheet) -> pl.DataFrame:
    """As text, from the sheet's first line and its first filled column on."""
    rows, batches = sheet.iter_rows(), []
    # A batch at a time, so that few Python values are alive.
    while batch := list(islice(rows, max(100, _BATCH_CELLS // sheet.width))):
        texts = ([_AS_TEXT.get(type(cell), str)(cell) for cell in column] for column in zip(*batch, strict=True))
        batches.append(pl.DataFrame([pl.Series(str(at), each, pl.String) for at, each in enumerate(texts)]))
    return pl.concat(batches, rechunk=True)


def _fill_merged(grid: pl.DataFrame, first_column: int, ranges: Sequence[Range]) -> pl.DataFrame:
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


def _merged_warnings(ranges: Sequence[Range], lines: Integers) -> list[str]:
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
