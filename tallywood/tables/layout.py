"""Where the table is in a sheet or a text file: its titles, its header, its data and its footer."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import islice, pairwise, takewhile
from typing import Literal, NamedTuple, Protocol

import numpy as np
import polars as pl

from tallywood.arrays import Flags, Integers
from tallywood.errors import InvalidInput
from tallywood.tables.cells import Cells, holds_text, no_rows
from tallywood.tables.messages import counted, listed, quote
from tallywood.tables.values.dates import read_date
from tallywood.tables.values.durations import read_duration
from tallywood.tables.values.numbers import plain_number, read_numeral, read_scaled
from tallywood.tables.values.spelling import BOOLEANS, MARKERS, tidy

_JUDGED_COLUMNS = 200


def kind_of(cell: str) -> Literal["missing", "typed", "text"]:
    """A typed cell is a number, a boolean or a date."""
    if cell.lower() in MARKERS:
        return "missing"
    if plain_number(cell) is not None or cell.lower() in BOOLEANS:
        return "typed"
    numeral = read_numeral(cell)
    return "typed" if (numeral and numeral.unit in ("", "%")) or read_date(cell) else "text"


def has_typed_cell(cells: Iterable[str]) -> bool:
    return any(kind_of(cell.strip()) == "typed" for cell in cells)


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
        while top + 1 < last and self._has_better_names(top + 1):
            top += 1
        return top, True

    def _has_better_names(self, row: int) -> bool:
        """Than the header above it. Cells that repeat or stand in brackets, as units do, only describe the columns."""
        cells = [cell for cell in self.grid[row] if cell]
        describes = len(set(cells)) < len(cells) or all(cell[0] in "([{" for cell in cells)
        more_filled = self.filled[row] - self.filled[row - 1]
        return bool(more_filled > 0 or (more_filled == 0 and not describes)) and self._is_surely_header(row)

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


_MOST_ROWS = 30
FEWEST_TOTALLED = 2
"""The first rows of a table are data, whatever they say."""
_TOTAL = re.compile(
    r"(?:(?:grand )?totals?|sum|summe|gesamt(?:summe|ergebnis)?|total g[eé]n[eé]ral|totaal|totale):?", re.IGNORECASE
)
_STATISTIC = re.compile(r"(?:average|avg|mean|median|min|minimum|max|maximum|count):?", re.IGNORECASE)
_EXTREMES = ("max", "min")
_NOTE = re.compile(r"(?:sources?|notes?):", re.IGNORECASE)


def _footer_lines(upwards: Iterable[tuple[int, Sequence[object]]], is_label: Callable[[int, str], bool]) -> list[int]:
    """The lines of the totals and notes, given the line and cells of each filled row from the last one up.

    `is_label` says whether a text is no value of the column at a position.
    """
    candidates: list[int] = []
    n_sure = n_extremes = 0
    for (line, cells), (line_above, above) in pairwise(islice(upwards, _MOST_ROWS)):
        found = footer_label(cells)
        if found is None or not is_label(*found):
            break
        candidates.append(line)
        label = found[1].strip()
        # Max and Min are also people, unless one comes with the other.
        n_extremes += label.lower() in _EXTREMES
        if n_extremes == 1 and label.lower() in _EXTREMES and not _holds_extreme(above):
            continue
        # A statistic or a phrase may be data, unless it stands apart or goes with a total.
        with_total = n_sure == len(candidates) - 1 > 0 and _STATISTIC.fullmatch(label)
        is_apart = line > line_above + 1 + sum(cell.count("\n") for cell in above if isinstance(cell, str))
        # Of two columns, a lone phrase is as likely a row that has no target yet.
        if _TOTAL.fullmatch(label) or _NOTE.match(label) or (is_apart and len(cells) > 2) or with_total:
            n_sure = len(candidates)
    return sorted(candidates[:n_sure])


def _holds_extreme(cells: Sequence[object]) -> bool:
    return any(str(cell).strip().lower() in _EXTREMES for cell in cells)


def _is_word(cell: str) -> bool:
    """`1h 30m` and `$3.2M` can be totals. In a header they are names, so `kind_of` takes them for text."""
    numeral = read_scaled(cell)
    return kind_of(cell) == "text" and not (read_duration(cell) or (numeral and numeral.scale))


def footer_label(cells: Sequence[object]) -> tuple[int, str] | None:
    """A word such as Total that is the row's only text, or a phrase that is all of the row, with its position."""
    texts = {at: cell for at, cell in enumerate(cells) if isinstance(cell, str) and cell.strip()}
    if len(cells) < 2:
        return None
    for at, text in texts.items():
        if _TOTAL.fullmatch(text.strip()) or _STATISTIC.fullmatch(text.strip()):
            return (at, text) if sum(_is_word(each.strip()) for each in texts.values()) == 1 else None
    is_alone = list(texts) == [0] and all(cell is None or isinstance(cell, str) for cell in cells)
    return (0, texts[0]) if is_alone and " " in texts[0].strip() and kind_of(texts[0].strip()) == "text" else None


HEAD_ROWS = 100
FEWEST_TO_JUDGE = 3
"""Fewer rows do not show what is usual in a file."""
_MOST_MORE_HEADERS = 2
_FEWEST_UNDER_HEADERS = 5


class Row(NamedTuple):
    line: int
    cells: list[str]


@dataclass
class Layout:
    header: list[str]
    """One cell per column, empty where the file gives no name."""
    first_line: int
    warnings: list[str] = field(default_factory=list)

    @cached_property
    def names(self) -> list[str]:
        return distinct_names(self.header)[0]


class KnownColumns(Protocol):
    """What a model can tell a reader of the table that it expects."""

    names: list[str]
    needed: list[str]

    def is_category(self, name: str, text: str) -> bool: ...


def generated_name(position: int) -> str:
    return f"column_{position + 1}"


def distinct_names(header: Iterable[str]) -> tuple[list[str], list[str]]:
    """Trimmed names with blanks filled and repeats numbered, and a warning if there were repeats."""
    typed = [tidy(cell) for cell in header]
    taken = set(typed)
    if len(taken) == len(typed) and all(typed):
        return typed, []
    uses = Counter[str]()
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
    """Allow for dashes or more header rows, and for a separator that ends only the header, or only the rows."""
    if below and below[0].line == line and (_is_rule(below[0].cells) or _starts_with_bare_units(below)):
        line, below, warnings = line + 1, below[1:], [*warnings, f"Skipped the dashes on line {line}."]
    if n_more := _count_header_rows(below, width):
        skipped, below = below[:n_more], below[n_more:]
        line = skipped[-1].line + 1
        warnings = [*warnings, *map(_second_header_warning, skipped)]
    if len(names) > width and not "".join(names[width:]).strip():
        names = names[:width]
    elif len(names) < width and all(len(row.cells) == width and not any(row.cells[len(names) :]) for row in below):
        names = names + [""] * (width - len(names))
    return Layout(names, line, warnings)


def _count_header_rows(rows: Sequence[Row], width: int) -> int:
    """How many of the rows under a header go on to describe its columns, as in the exports of survey tools."""
    data = [row.cells for row in rows[_MOST_MORE_HEADERS:] if len(row.cells) == width]
    if len(data) < _FEWEST_UNDER_HEADERS:
        return 0
    return len(list(takewhile(lambda row: _describes_columns(row.cells, data), rows[:_MOST_MORE_HEADERS])))


def _describes_columns(cells: Sequence[str], data: Sequence[Sequence[str]]) -> bool:
    """Whether a row is words that none of their columns holds, and is no mere row of rare categories."""
    if len(cells) != len(data[0]) or has_typed_cell(cells):
        return False
    foreign, is_above_typed = [], False
    for cell, column in zip(cells[:_JUDGED_COLUMNS], zip(*data, strict=True), strict=False):
        values = set(column)
        is_word, is_typed = kind_of(cell.strip()) == "text", has_typed_cell(column[:FEWEST_TO_JUDGE])
        if is_word and cell in values:
            return False
        if is_word and (is_typed or len(values) * 2 < len(column)):
            foreign.append(cell)
        is_above_typed |= is_typed and (is_word or not (cell.strip() or "" in values))
    return len(foreign) >= 2 and (is_above_typed or len(set(foreign)) < len(foreign))


def _second_header_warning(row: Row) -> str:
    words = list(dict.fromkeys(filter(None, row.cells)))
    return f"Skipped line {row.line} as a second header row: {listed(words)}. If it is data, move it further down."


def _has_only_dashes(cells: Sequence[str]) -> bool:
    return not "".join(cells).strip("-+|: ")


def _is_rule(cells: Sequence[str]) -> bool:
    """Whether a row is the dashes that SQL clients and Markdown draw under a header."""
    return _has_only_dashes(cells) and any("---" in cell for cell in cells)


def _starts_with_bare_units(rows: Sequence[Row]) -> bool:
    """Whether the first row says `-` for no unit. It is data if any of the others has such a cell."""
    first, *others = rows
    if len(first.cells) < 2 or set(map(str.strip, first.cells)) - {""} != {"-"}:
        return False
    return len(others) >= FEWEST_TO_JUDGE and not any("-" in map(str.strip, row.cells) for row in others)


def lay_out(
    layout: Layout,
    columns: Sequence[pl.Series],
    lines: Integers,
    model: KnownColumns | None = None,
    empty_lines: Callable[[], list[int]] | None = None,
) -> Cells:
    """Name the columns, without the blank rows, blank unnamed columns and totals around the data.

    Given `empty_lines`, the rows are to be answered, and a row of bare separators among them stays. Without it, every
    answer after it would belong to another row than its place says.
    """
    names, warnings = distinct_names(layout.header)
    wanted = set(model.names if model else ())
    kept = {
        name: column.alias("")
        for name, cell, column in zip(names, layout.header, columns, strict=True)
        if cell.strip() or name in wanted or not _blank(column).all()
    }
    if len(kept) < len(names):
        warnings.append(f"Skipped {counted(len(names) - len(kept), 'empty column')} without a name.")

    blank = blank_rows(kept.values(), len(lines))
    is_data = ~blank
    if footer := _find_footer(kept, lines, blank, model):
        is_data[np.searchsorted(lines, footer[0]) :] = False
        where = f"line {footer[0]}" if len(footer) == 1 else f"lines {footer[0]} to {footer[-1]}"
        warnings.append(f"Skipped the notes or totals on {where}.")
    if blank.any() and empty_lines:
        is_data, notes = _with_gaps(is_data, blank & ~np.isin(lines, empty_lines()), is_one_column=len(names) == 1)
        warnings += notes
    elif blank.any():
        warnings.append(f"Skipped {counted(int(blank.sum()), 'blank row')}.")
    if not (kept and is_data.any()):
        raise no_rows()
    cells = Cells(kept, lines, layout.warnings + warnings)
    return cells if is_data.all() else cells.take(np.flatnonzero(is_data))


def _with_gaps(is_data: Flags, is_bare: Flags, is_one_column: bool) -> tuple[Flags, list[str]]:
    """The rows to answer, and warnings. In a table of one column, an empty line is a row too."""
    if not is_data.any():
        return is_bare, []
    is_above_end = np.arange(len(is_data)) <= np.flatnonzero(is_data)[-1]
    gaps = is_above_end & (~is_data if is_one_column else is_bare)
    warnings = []
    if n_below := int((is_bare & ~is_above_end).sum()):
        warnings.append(f"Skipped {counted(n_below, 'blank row')} at the end. Write ? in a cell to have one answered.")
    if n_among := int(gaps.sum()):
        warnings.append(f"Answered {counted(n_among, 'blank row')} among the others, with every column missing.")
    return is_data | gaps, warnings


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


def _find_footer(columns: dict[str, pl.Series], lines: Integers, blank: Flags, model: KnownColumns | None) -> list[int]:
    names = list(columns)

    def is_label(at: int, text: str) -> bool:
        is_category = model is not None and model.is_category(names[at], text)
        return not is_category and (columns[names[at]].cast(pl.String) == text).sum() == 1

    filled = map(int, np.flatnonzero(~blank)[FEWEST_TOTALLED - 1 :][::-1])
    return _footer_lines(((int(lines[row]), [each[row] for each in columns.values()]) for row in filled), is_label)
