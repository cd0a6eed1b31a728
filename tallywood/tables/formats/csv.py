"""The table in a CSV or TSV, whether it is uploaded, scored or sent for prediction."""

import csv
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import numpy as np
import polars as pl

from tallywood.arrays import Integers
from tallywood.errors import InvalidInput, TooLarge
from tallywood.limits import Limits
from tallywood.tables.cells import Cells, no_rows
from tallywood.tables.formats.csv_lines import (
    SEPARATORS,
    Delimited,
    checked,
    count_lines,
    hinted_separator,
    without_row_count,
)
from tallywood.tables.formats.csv_polars import plain_number_columns, read_regular, repeating_word_columns
from tallywood.tables.layout import (
    FEWEST_TO_JUDGE,
    FEWEST_TOTALLED,
    HEAD_ROWS,
    KnownColumns,
    Layout,
    Row,
    distinct_names,
    find_layout,
    footer_label,
    has_typed_cell,
    lay_out,
    under_header,
)
from tallywood.tables.options import ReadOptions
from tallywood.tables.values.spelling import tidy

_BATCH_CELLS = 200_000
_FEW_LINES = 1500
"""Up to here, Polars' cost per column outweighs its speed per cell."""


class CsvTable:
    """With a model, its names settle the separator and the header, so that a row reads the same alone as in a batch."""

    def __init__(self, data: bytes, options: ReadOptions, limits: Limits, model: KnownColumns | None = None) -> None:
        data, hint = hinted_separator(data)
        data, cut = without_row_count(data)
        separator = options.separator or hint
        self.options, self.model = options, model
        sources = [Delimited(data, each, limits) for each in separator or SEPARATORS]
        if model and (named := _named_header(sources, set(model.needed), options.header)):
            self.source, self.layout = named
        else:
            self.source = Delimited(data, separator or _detect_separator(data), limits)
            self.layout = _detect_layout(self.source.head(options.header or 0), options.header, model)
        self.layout.warnings += cut

    def cells_to_type(self) -> Cells:
        """Plain numbers may come back as numbers, and words that repeat as Categorical."""
        sample = [row for row in self.source.head(self.options.header or 0) if row.line >= self.layout.first_line]
        numbers: dict[int, pl.DataType] = {}
        words: dict[int, pl.DataType] = {}
        markers: dict[int, str] = {}
        if all(len(row.cells) == len(self.layout.header) for row in sample):
            names = distinct_names(self.layout.header)[0]
            numbers, markers = plain_number_columns(sample, names, self.source.separator, self.options)
            words = repeating_word_columns(sample)
        typed = self._read_regular(words | numbers, markers) if numbers else None
        cells = lay_out(self.layout, *(typed or self._read_regular(words, {}) or self._read_rows()))
        cells.separator, cells.markers = self.source.separator, set(markers.values() if typed else ())
        return cells

    def cells_untyped(self) -> Cells:
        """The rows of `cells_to_type`, all as text."""
        cells = lay_out(self.layout, *(self._read_regular({}, {}) or self._read_rows()))
        cells.separator = self.source.separator
        return cells

    def cells_to_answer(self) -> Cells:
        """All as text."""
        columns, lines = self._read_regular({}, {}) or self._read_rows()
        cells = lay_out(self.layout, columns, lines, self.model, self.source.empty_lines)
        cells.separator, cells.options = self.source.separator, self.options
        return cells

    def few_texts(self) -> dict[str, tuple[str, ...]] | None:
        """The same cells as `cells_to_answer`, without Polars. None unless the table is short, with nothing to skip."""
        if count_lines(self.source.data) > _FEW_LINES:
            return None
        rows = [row.cells for row in self._rows()]
        has_blanks = not all(map(str.strip, map("".join, rows)))
        if not rows or has_blanks or (len(rows) > FEWEST_TOTALLED and footer_label(rows[-1])):
            return None
        return dict(zip(self.layout.names, zip(*rows, strict=True), strict=True))

    def check_length(self, most_rows: int, most_cells: int) -> None:
        """Refuse too many rows, or a flood of blank lines that would each be given cells, before any is kept."""
        n_lines, width = count_lines(self.source.data), len(self.layout.header)
        if n_lines <= most_rows and n_lines * width <= most_cells:
            return
        # A row may have an empty line after it, and each cell of a real row takes at least a byte.
        most_lines = min(2 * most_rows, max(most_cells, len(self.source.data)) // width) + HEAD_ROWS
        n_rows = 0
        for number, row in enumerate(self._rows()):
            n_rows += bool(row.cells)
            if n_rows > most_rows or number > most_lines:
                raise too_many_rows(most_rows)

    def _rows(self) -> Iterator[Row]:
        return checked(self.source.rows(self.layout.first_line), len(self.layout.header))

    def _read_regular(
        self, dtypes: dict[int, pl.DataType], markers: dict[int, str]
    ) -> tuple[list[pl.Series], Integers] | None:
        width = len(self.layout.header)
        # Polars must start on a row. In a table of one column, an empty line is one.
        first = next((row for row in self._rows() if row.cells or width == 1), None)
        if first is None or not first.cells:
            return None
        return read_regular(self.source.data, self.source.separator, first.line, width, dtypes, markers)

    def _read_rows(self) -> tuple[list[pl.Series], Integers]:
        """Text columns and their line numbers, a batch at a time so that few Python strings are alive."""
        rows, width = self._rows(), len(self.layout.header)
        columns = [pl.Series(dtype=pl.String) for _ in range(width)]
        lines = [np.empty(0, dtype=np.int64)]
        blank = [""] * width
        while batch := list(islice(rows, max(100, _BATCH_CELLS // width))):
            for column, cells in zip(columns, zip(*(row.cells or blank for row in batch), strict=True), strict=True):
                column.append(pl.Series(values=cells, dtype=pl.String))
            lines.append(np.array([row.line for row in batch]))
        return columns, np.concatenate(lines)


def too_many_rows(most_rows: int) -> TooLarge:
    return TooLarge(
        f"The request has more than {most_rows:,} rows, which is the limit, or a great many blank lines. "
        "Send the rows in parts, or upload them and score the dataset.",
        "too_many_rows",
    )


def _detect_separator(data: bytes) -> str:
    """The one that gives the most of the first rows the same number of cells.

    The header's vote outweighs a list inside a column, such as Action|Comedy. A tie goes against the comma, which is
    also a decimal mark.
    """
    text = data[: 2**20].decode(errors="ignore")
    lines = [line + "\n" for line in text.replace("\r", "\n").split("\n", 2 * HEAD_ROWS)[: 2 * HEAD_ROWS]]

    def votes(separator: str) -> int:
        widths = [len(row) for row in csv.reader(lines, delimiter=separator, skipinitialspace=True) if row]
        width, count = max(
            Counter(each for each in widths if each > 1).items(), key=lambda pair: pair[1], default=(1, 0)
        )
        # What splits only a few rows is part of their text. Titles are above, so the lower half decides that.
        lower = widths[len(widths) // 2 :]
        return count if lower.count(width) * 2 >= len(lower) else 0

    counts = {separator: votes(separator) for separator in reversed(SEPARATORS) if separator in text}
    return max(counts, key=counts.__getitem__) if any(counts.values()) else ","


def _detect_layout(head: list[Row], header: bool | int | None, model: KnownColumns | None) -> Layout:
    layout = find_layout(head, header)
    if model is None or header or set(layout.names).issuperset(model.needed):
        return layout
    # A model that learnt from a file without a header takes rows without one, however few.
    bare = find_layout(head, False)
    if set(bare.names).issuperset(model.needed):
        return bare
    if header is False and len(bare.header) == len(model.names):
        return Layout(model.names, bare.first_line)
    return layout


def _named_header(
    sources: list[Delimited], wanted: set[str], header: bool | int | None
) -> tuple[Delimited, Layout] | None:
    """The first row that has all these names, under any of the separators."""
    for source in sources if header is not False else ():
        # Quotes only pair up under the right separator. If none is right, detection meets the same fault.
        found = None
        with suppress(InvalidInput):
            rows = enumerate(islice((row for row in source.rows() if any(row.cells)), HEAD_ROWS))
            found = next(((above, row) for above, row in rows if _is_header(row, wanted, header)), None)
        if found:
            above, row = found
            warnings = [f"Skipped the lines above the header on line {row.line}."] if above else []
            return source, _below(source, row, warnings)
    return None


def _is_header(row: Row, wanted: set[str], header: bool | int | None) -> bool:
    is_allowed = header is None or header is True or header == row.line
    may_be = is_allowed and not wanted.isdisjoint(map(tidy, row.cells))
    return may_be and wanted.issubset(distinct_names(row.cells)[0])


def _below(source: Delimited, header: Row, warnings: list[str]) -> Layout:
    line, width = header.line + 1 + "".join(header.cells).count("\n"), len(header.cells)
    rows = (row for row in source.rows(line) if row.cells)
    if (first := next(rows, None)) is None:
        raise no_rows()
    if len(first.cells) == width and has_typed_cell(first.cells):
        return Layout(header.cells, line, warnings)
    below = [first, *islice(rows, HEAD_ROWS)]
    # In a row or two, an empty cell too many may as well come from a comma that was not quoted.
    if len(below) >= FEWEST_TO_JUDGE:
        width = len(below[FEWEST_TO_JUDGE - 1].cells)
    return under_header(header.cells, line, below, width, warnings)
