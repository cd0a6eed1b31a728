"""Where the table is in a sheet or a text file: its header, its first row and its column names."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

from tallywood.arrays import Flags, Integers
from tallywood.errors import InvalidInput
from tallywood.tables.cells import Cells, holds_text, no_rows
from tallywood.tables.footer import FEWEST_TOTALLED, footer_lines, footer_warning
from tallywood.tables.header import Head
from tallywood.tables.messages import counted, listed, quote
from tallywood.tables.spelling import tidy

HEAD_ROWS = 100
FEWEST_TO_JUDGE = 3
"""Fewer rows do not show what is usual in a file."""


class Row(NamedTuple):
    line: int
    cells: list[str]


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
    with_rules = head
    if header is not False:
        head = [row for row in head if not _is_rule(row.cells)] or head
    # Titles come first and are mostly one cell, so they have the least say in the width.
    widths = [len(row.cells) for row in reversed(head) if len(row.cells) > 1]
    width = Counter(widths or [1]).most_common(1)[0][0]
    if header is False:
        return Layout([""] * width, head[0].line)
    if header is None or header is True:
        index, is_header = Head([row.cells for row in head], width).find_top()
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
    below = [row for row in with_rules if row.line > top.line]
    return under_header(top.cells, top.line + 1, below, width, warnings)


def under_header(names: list[str], line: int, below: Sequence[Row], width: int, warnings: list[str]) -> Layout:
    """Allow for dashes on the line under a header, and for a separator that ends only the header, or only the rows."""
    if below and below[0].line == line and (_is_rule(below[0].cells) or _starts_with_bare_units(below)):
        line, below, warnings = line + 1, below[1:], [*warnings, f"Skipped the dashes on line {line}."]
    if len(names) > width and not "".join(names[width:]).strip():
        names = names[:width]
    elif len(names) < width and all(len(row.cells) == width and not any(row.cells[len(names) :]) for row in below):
        names = names + [""] * (width - len(names))
    return Layout(names, line, warnings)


def has_only_dashes(cells: Sequence[str]) -> bool:
    return not "".join(cells).strip("-+|: ")


def _is_rule(cells: Sequence[str]) -> bool:
    """Whether a row is the dashes that SQL clients and Markdown draw under a header."""
    return has_only_dashes(cells) and any("---" in cell for cell in cells)


def _starts_with_bare_units(rows: Sequence[Row]) -> bool:
    """Whether the first row says `-` for no unit. It is data if any of the others has such a cell."""
    first, *others = rows
    if len(first.cells) < 2 or set(map(str.strip, first.cells)) - {""} != {"-"}:
        return False
    return len(others) >= FEWEST_TO_JUDGE and not any("-" in map(str.strip, row.cells) for row in others)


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

    skipped = blank_rows(kept.values(), len(lines))
    if skipped.all():
        raise no_rows()
    if skipped.any():
        warnings.append(f"Skipped {counted(int(skipped.sum()), 'blank row')}.")
    if footer := _footer_lines(list(kept.values()), lines, skipped):
        skipped[np.searchsorted(lines, footer[0]) :] = True
        warnings.append(footer_warning(footer))
    if skipped.any():
        wanted = pl.Series(~skipped)
        kept, lines = {name: column.filter(wanted) for name, column in kept.items()}, lines[~skipped]
    return Cells(kept, lines, layout.warnings + warnings)


def blank_rows(columns: Iterable[pl.Series], n_rows: int) -> Flags:
    blank = np.ones(n_rows, dtype=bool)
    # Numbers first: they rule out rows at no cost, where text has to be trimmed.
    for column in sorted(columns, key=holds_text):
        blank &= _blank(column)
        if not blank.any():
            break
    return blank


def _blank(column: pl.Series) -> Flags:
    if not holds_text(column):
        return column.is_null().to_numpy()
    return (column.alias("").cast(pl.String).str.strip_chars().fill_null("") == "").to_numpy()


def _footer_lines(columns: list[pl.Series], lines: Integers, blank: Flags) -> list[int]:
    last = len(lines) - 1 - int(blank[::-1].argmin())
    filled = (row for row in range(last, FEWEST_TOTALLED - 2, -1) if not blank[row])
    return footer_lines(
        ((int(lines[row]), [column[row] for column in columns]) for row in filled),
        lambda at, label: (columns[at].cast(pl.String) == label).sum() == 1,
    )
