"""Excel workbooks, .xlsx and .xls."""

from itertools import islice

import fastexcel
import numpy as np
import polars as pl

from tallywood.errors import InvalidInput
from tallywood.limits import Limits
from tallywood.tables.archives import ZIP
from tallywood.tables.cells import Cells, check_shape, no_rows, unreadable
from tallywood.tables.extent import check_extent
from tallywood.tables.layout import HEAD_ROWS, Row, find_layout, lay_out
from tallywood.tables.messages import listed, quote
from tallywood.tables.options import ReadOptions


def read_workbook(data: bytes, options: ReadOptions, limits: Limits) -> Cells:
    try:
        book = fastexcel.read_excel(data)
        sheet, grid = _first_grid(data, book, _wanted_sheets(book.sheet_names, options.sheet), limits)
    except (fastexcel.FastExcelError, pl.exceptions.PanicException) as error:
        raise unreadable("a workbook", error) from None

    rows = (Row(line, [cell or "" for cell in cells]) for line, cells in enumerate(grid.iter_rows(), 1))
    head = list(islice((row for row in rows if "".join(row.cells).strip()), HEAD_ROWS + (options.header or 0)))
    layout = find_layout(head, options.header)
    body = grid.slice(layout.first_line - 1)
    cells = lay_out(layout, body.get_columns(), np.arange(body.height) + layout.first_line)
    if options.sheet is None and len(book.sheet_names) > 1:
        cells.warnings.append(
            f"Read the sheet {quote(sheet)} of {listed(book.sheet_names)}. Set `sheet` to read another."
        )
    return cells


def _wanted_sheets(names: list[str], wanted: str | None) -> list[str]:
    if wanted is None:
        return names
    by_name_or_number = {str(number): name for number, name in enumerate(names, 1)} | {name: name for name in names}
    if wanted not in by_name_or_number:
        raise InvalidInput(f"There is no sheet {quote(wanted)}. Set `sheet` to one of {listed(names)}.")
    return [by_name_or_number[wanted]]


def _first_grid(data: bytes, book: fastexcel.ExcelReader, names: list[str], limits: Limits) -> tuple[str, pl.DataFrame]:
    """The first of these sheets that holds a table, as text from its first line on."""
    chosen = None
    for name in names:
        if data.startswith(ZIP):
            check_extent(data, name)
        sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
        check_shape(sheet.height, sheet.width, limits)
        if sheet.width and sheet.height and (chosen is None or _rank(sheet) > _rank(chosen)):
            chosen = sheet
            if all(_rank(sheet)):
                break
    if chosen is None:
        raise no_rows()
    texts = pl.DataFrame(chosen)
    if not any(column.str.contains(r"^-?(0|[0-9]+\.[0-9]+)$").any() for column in texts):
        return chosen.name, texts
    numbers = pl.DataFrame(book.load_sheet(chosen.name, header_row=None, skip_rows=0, dtypes="float"))
    return chosen.name, pl.DataFrame(list(map(_with_all_digits, texts, numbers)))


def _rank(sheet: fastexcel.ExcelSheet) -> tuple[bool, bool]:
    """A single column is usually a cover note, and a hidden sheet the lists behind a form."""
    return sheet.width > 1 and sheet.height > 1, sheet.visible == "visible"


def _with_all_digits(texts: pl.Series, numbers: pl.Series) -> pl.Series:
    """The library rounds numbers to nine decimals when it writes them as text."""
    rounded = (texts.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    return numbers.cast(pl.String).zip_with(rounded, texts).alias(texts.name)
