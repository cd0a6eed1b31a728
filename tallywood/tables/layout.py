"""Where the table is in a sheet or a text file: its header, its first row and its column names."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

from tallywood.arrays import Flags, Integers
from tallywood.errors import InvalidInput
from tallywood.tables.cells import Cells, no_rows
from tallywood.tables.dates import read_date
from tallywood.tables.messages import counted, listed, quote
from tallywood.tables.numerals import read_numeral
from tallywood.tables.spelling import BOOLEANS, MARKERS, tidy

HEAD_ROWS = 100
_JUDGED_COLUMNS = 200
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(1 for cell in self.cells if cell.strip())


@dataclass
class Layout:
    header: list[str]
    """One cell per column, empty where the file gives no name."""
    first_line: int
    warnings: list[str] = field(default_factory=list)


def generated_name(position: int) -> str:
    return f"column_{position + 1}"


def distinct_names(header: Iterable[str]) -> tuple[list[str], list[str]]:
    """Trimmed names with blanks filled and repeats numbered, and a warning if there were repeats."""
    typed = [tidy(cell) for cell in header]
    taken, uses = set(typed), Counter[str]()
    names, renamed = [], []
    for position, cell in enumerate(typed):
        name = base = cell or generated_name(position)
        if uses[base] or (not cell and base in taken):
            while name in taken:
                uses[base] += 1
                name = f"{base}_{uses[base]}"
            renamed.append(name)
        uses[base] = uses[base] or 1
        taken.add(name)
        names.append(name)
    return names, [f"Repeated column names were made distinct: {listed(renamed)}."] if renamed else []


def find_layout(head: Sequence[Row], header: bool | int | None) -> Layout:
    """Judge the first rows that are not blank; `header` is the reading option."""
    if not head:
        raise no_rows()
    # The later of equally common widths wins, as titles come first.
    width = Counter(len(row.cells) for row in reversed(head)).most_common(1)[0][0]
    if header is False:
        return Layout([""] * width, head[0].line)
    if header is None or header is True:
        index, is_header = _find_top(head, width)
    else:
        index, is_header = sum(row.line < header for row in head), True
        if index == len(head) or head[index].line != header:
            raise InvalidInput(f"Line {header} is empty. Set `header` to the line of the column names.")

    top, warnings = head[index], []
    if index:
        warnings.append(
            f"Skipped {counted(index, 'row')} above the table, starting with "
            f"{quote(next(cell for cell in head[0].cells if cell.strip()))}. Set `header` to choose the line."
        )
    if not (is_header or header):
        warnings.append(
            f"No header was found, so the columns are named {generated_name(0)} and so on. "
            "Set `header` to true if the first row names them."
        )
        return Layout([""] * width, top.line, warnings)
    return Layout(_fit_header(top.cells, head[index + 1 :], width), top.line + 1, warnings)


def _fit_header(names: list[str], below: Sequence[Row], width: int) -> list[str]:
    """Allow for a separator that ends only the header, or only the rows."""
    if len(names) > width and not "".join(names[width:]).strip():
        return names[:width]
    if len(names) < width and all(
        len(row.cells) == width and not any(row.cells[len(names) :]) for row in below
    ):
        return names + [""] * (width - len(names))
    return names


def _kind(cell: str) -> str:
    if cell.lower() in MARKERS:
        return "missing"
    numeral = read_numeral(cell)
    is_number = numeral is not None and numeral.unit in ("", "%")
    return "typed" if is_number or cell.lower() in BOOLEANS or read_date(cell) else "text"


def _find_top(head: Sequence[Row], width: int) -> tuple[int, bool]:
    """The index of the table's top row, and whether that row is a header."""
    judged = sorted({*range(min(width, _JUDGED_COLUMNS)), width - 1})
    grid = np.array(
        [[row.cells[at].strip() if at < len(row.cells) else "" for at in judged] for row in head],
        dtype=object,
    )
    kinds = np.vectorize(_kind, otypes=[object])(grid)
    is_typed, is_text = kinds == "typed", kinds == "text"
    lower = slice(len(head) // 2, None)
    typed_columns = is_typed[lower].sum(axis=0) > is_text[lower].sum(axis=0)
    filled = [row.filled for row in head]
    usual = float(np.median(filled[lower]))

    def names_typed_columns(index: int) -> bool:
        return bool(is_text[index, typed_columns].sum() * 2 >= max(1, is_typed[index, typed_columns].sum()))

    def recurring(index: int) -> Flags:
        return is_text[index] & (grid[index + 1 :] == grid[index]).any(axis=0)

    def is_title(index: int) -> bool:
        if len(head[index].cells) != width:
            return filled[index] < usual and not (filled[index] > 1 and is_data(index + 1))
        sparse = filled[index] * 2 <= usual or filled[index] == 1 < usual
        if sparse and is_data(index + 1):
            return filled[index] == 1 and bool(is_text[index, 0] and not recurring(index).any()) and usual > 2
        return sparse or (filled[index] < usual and not is_data(index + 1) and typed_columns.any())

    def is_data(index: int) -> bool:
        return (
            index < len(head)
            and len(head[index].cells) == width
            and not names_typed_columns(index)
            and (bool(is_typed[index, typed_columns].any()) and filled[index] * 2 > usual)
        )

    top = next((index for index in range(len(head) - 1) if not is_title(index)), len(head) - 1)
    if not typed_columns.any():
        return top, bool(recurring(top).sum() * 2 <= is_text[top].sum()) or width == 1
    if not names_typed_columns(top):
        return top, len(head[top].cells) != width or _counts_up(grid[top, is_typed[top]].tolist())
    while (
        top + 2 < len(head)
        and width > 1
        and filled[top + 1] >= filled[top]
        and is_text[top + 1, typed_columns].all()
        and not (is_typed[top + 1].any() or recurring(top + 1).any())
    ):
        top += 1
    return top, True


def _counts_up(cells: list[str]) -> bool:
    """Whether cells are the names 0, 1, 2 that pandas writes, or a run of years."""
    if len(cells) < 2 or not re.fullmatch(r"0|(19|20)[0-9]{2}", cells[0]):
        return False
    run = [str(int(cells[0]) + step) for step in range(len(cells))]
    return (cells[0] != "0" or len(cells) > 2) and cells[:-1] == run[:-1] and (len(cells) > 3 or cells == run)


def lay_out(layout: Layout, columns: Sequence[pl.Series], lines: Integers) -> Cells:
    """Name the columns, without the blank rows, blank unnamed columns and totals around the data."""
    names, warnings = distinct_names(layout.header)
    kept = {
        name: column.alias("")
        for name, cell, column in zip(names, layout.header, columns, strict=True)
        if cell.strip() or not _blank(column).all()
    }
    if len(kept) < len(names):
        warnings.append(f"Skipped {counted(len(names) - len(kept), 'empty column')} without a name.")

    skipped = np.ones(len(lines), dtype=bool)
    for column in kept.values():
        skipped &= _blank(column)
        if not skipped.any():
            break
    if skipped.all():
        raise no_rows()
    if skipped.any():
        warnings.append(f"Skipped {counted(int(skipped.sum()), 'blank row')}.")
    last = len(lines) - 1 - int(skipped[::-1].argmin())
    if _is_totals_row(list(kept.values()), last):
        skipped[last] = True
        warnings.append(f"Skipped the totals on line {lines[last]}.")
    if skipped.any():
        wanted = pl.Series(~skipped)
        kept, lines = {name: column.filter(wanted) for name, column in kept.items()}, lines[~skipped]
    return Cells(kept, lines, layout.warnings + warnings)


def _blank(column: pl.Series) -> Flags:
    if column.dtype != pl.String:
        return column.is_null().to_numpy()
    return (column.alias("").str.strip_chars().fill_null("") == "").to_numpy()


def _is_totals_row(columns: list[pl.Series], row: int) -> bool:
    """Whether the row's only text is a word such as Total, which no other row has."""
    texts = (
        column for column in columns if isinstance(column[row], str) and _kind(column[row].strip()) == "text"
    )
    label = next(texts, None)
    if label is None or row < 2 or len(columns) < 2 or not _TOTAL.fullmatch(label[row].strip()):
        return False
    return next(texts, None) is None and (label == label[row]).sum() == 1
