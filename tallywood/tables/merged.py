"""A sheet's merged cells. The value shows on every row that they span, but only the first cell stores it."""

import io
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import polars as pl
from python_calamine import CalamineWorkbook, MergedCellsNotSupported

from tallywood.arrays import Integers
from tallywood.tables.layout import blank_rows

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
