"""Telling titles, the header and data apart among the first rows of a file."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Literal

import numpy as np

from tallywood.arrays import Flags
from tallywood.tables.dates import read_date
from tallywood.tables.numerals import plain_number, read_numeral
from tallywood.tables.spelling import BOOLEANS, MARKERS

_JUDGED_COLUMNS = 200


def kind_of(cell: str) -> Literal["missing", "typed", "text"]:
    """A typed cell is a number, a boolean or a date."""
    if cell.lower() in MARKERS:
        return "missing"
    if plain_number(cell) is not None or cell.lower() in BOOLEANS:
        return "typed"
    numeral = read_numeral(cell)
    return "typed" if (numeral and numeral.unit in ("", "%")) or read_date(cell) else "text"


class Head:
    """The first rows that are not blank. The lower half shows what a row of data looks like."""

    def __init__(self, rows: Sequence[list[str]], width: int) -> None:
        judged = sorted({*range(min(width, _JUDGED_COLUMNS)), width - 1})
        self.grid = np.array([[row[at].strip() if at < len(row) else "" for at in judged] for row in rows], object)
        kinds = np.vectorize(cache(kind_of), otypes=[object])(self.grid)
        self.typed, self.text = kinds == "typed", kinds == "text"
        self.full_width = [len(row) == width for row in rows]
        self.filled = (self.grid != "").sum(axis=1)
        lower = slice(len(rows) // 2, None)
        self.typed_columns = self.typed[lower].sum(axis=0) > self.text[lower].sum(axis=0)
        self.usually_filled = float(np.median(self.filled[lower]))

    def find_top(self) -> tuple[int, bool]:
        """The index of the table's top row, and whether that row is a header."""
        last = len(self.grid) - 1
        top = next((row for row in range(last) if not self._is_title(row)), last)
        if not self.typed_columns.any():
            # Among words alone, a header is a row whose cells do not come up again in their columns.
            return top, bool(self._recurring(top).sum() * 2 <= self.text[top].sum()) or self.grid.shape[1] == 1
        # Export details fill fewer cells than the header below them.
        fuller = next((row for row in range(top + 1, last) if self.filled[row] > self.filled[top]), None)
        if fuller and not self._names_typed_columns(top) and self._is_surely_header(fuller):
            top = fuller
        if not self._names_typed_columns(top):
            return top, not self.full_width[top] or _counts_up(self.grid[top, self.typed[top]].tolist())
        while top + 1 < last and self.filled[top + 1] >= self.filled[top] and self._is_surely_header(top + 1):
            top += 1
        return top, True

    def _is_title(self, row: int) -> bool:
        filled, usual = self.filled[row], self.usually_filled
        if filled >= usual:
            return False
        if not self._is_data(row + 1):
            return not self.full_width[row] or filled * 2 <= usual or bool(self.typed_columns.any())
        # Right above the data, anything but a lone phrase is a header or a row with gaps.
        is_phrase = self.text[row, 0] and not self._recurring(row).any() and usual > 2
        return bool(filled == 1 and (is_phrase or not self.full_width[row]))

    def _is_data(self, row: int) -> bool:
        looks_typed = self.typed[row, self.typed_columns].any() and not self._names_typed_columns(row)
        return bool(self.full_width[row] and looks_typed and self.filled[row] * 2 > self.usually_filled)

    def _is_surely_header(self, row: int) -> bool:
        all_text = self.text[row, self.typed_columns].all() and not self.typed[row].any()
        return bool(all_text and self.filled[row] > 1 and not self._recurring(row).any())

    def _names_typed_columns(self, row: int) -> bool:
        n_text, n_typed = self.text[row, self.typed_columns].sum(), self.typed[row, self.typed_columns].sum()
        return bool(n_text * 2 >= max(1, n_typed))

    def _recurring(self, row: int) -> Flags:
        return self.text[row] & (self.grid[row + 1 :] == self.grid[row]).any(axis=0)


def _counts_up(cells: list[str]) -> bool:
    """Whether cells are the names 0, 1, 2 that pandas writes, or a run of years."""
    if len(cells) < 2 or not re.fullmatch(r"0|(19|20)[0-9]{2}", cells[0]):
        return False
    run = [str(int(cells[0]) + step) for step in range(len(cells))]
    return (cells[0] != "0" or len(cells) > 2) and cells[:-1] == run[:-1] and (len(cells) > 3 or cells == run)
