"""CSV and TSV. The standard library's reader defines the result; Polars reads regular files faster."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

import clevercsv
import numpy as np
import polars as pl

from tallywood.arrays import Integers
from tallywood.errors import Fault
from tallywood.limits import Limits
from tallywood.tables.cells import Cells, check_shape, refusal
from tallywood.tables.layout import HEAD_ROWS, Layout, Row, distinct_names, find_layout, lay_out
from tallywood.tables.messages import counted, quote
from tallywood.tables.options import ReadOptions
from tallywood.tables.regular import plain_number_columns, read_regular

SEPARATORS = (",", ";", "\t", "|")
_HINT = re.compile(rb'"?sep=([^\r\n"\x80-\xff])"?[,;]*(?=[\r\n])', re.IGNORECASE)
_HEAD_CELLS = 200_000
_BATCH_CELLS = 200_000

# The default refuses cells past 128 KiB; the limit on the whole file bounds them already.
csv.field_size_limit(2**31 - 1)


@dataclass(frozen=True)
class Delimited:
    data: bytes
    """UTF-8."""
    separator: str
    limits: Limits

    def rows(self, first_line: int = 1) -> Iterator[Row]:
        """Every row from a line on; an empty line has no cells."""
        reader = csv.reader(self._lines(), delimiter=self.separator, skipinitialspace=True, strict=True)
        line = 1
        try:
            for cells in reader:
                if len(cells) > self.limits.max_columns:
                    check_shape(0, len(cells), self.limits)
                if line >= first_line:
                    yield Row(line, cells)
                line = reader.line_num + 1
        except csv.Error as error:
            message = (
                f"read as CSV, the quotes do not pair up ({error}). Close the quote, and double any quote inside it. "
                "If the file is JSON, remove the text around it."
            )
            raise refusal([Fault(line=line, message=message)], "malformed_row") from None

    def _lines(self) -> Iterator[str]:
        for line in io.TextIOWrapper(io.BytesIO(self.data), "utf-8", newline=None):
            if self.separator == " ":
                line = line.strip(" \n") + "\n"
            elif len(line) > self.limits.max_columns and '"' not in line:
                # Refused before it is split, which takes many times its size.
                check_shape(0, line.count(self.separator) + 1, self.limits)
            yield line

    def head(self, through_line: int = 0) -> list[Row]:
        """The first rows that hold something."""
        head, n_cells = [], 0
        for row in self.rows():
            if "".join(row.cells).strip():
                head.append(row)
                n_cells += len(row.cells)
            if row.line > through_line and (len(head) >= HEAD_ROWS or n_cells >= _HEAD_CELLS):
                break
        return head


def hinted_separator(data: bytes) -> tuple[bytes, str | None]:
    """Blank out Excel's `sep=;` line, which keeps the line numbers, and return what it said."""
    hint = _HINT.match(data)
    return (data[hint.end() :], hint[1].decode()) if hint else (data, None)


def _detect_separator(data: bytes) -> str:
    lines = [line[:1000] for line in data[: 2**20].replace(b"\0", b"").splitlines()[:40] if line.strip()]
    sample = b"\n".join(line if line.count(b'"') % 2 == 0 else line.replace(b'"', b"") for line in lines)
    dialect = clevercsv.Detector().detect(sample.decode(errors="ignore"), delimiters=list(SEPARATORS))
    return dialect.delimiter if dialect and dialect.delimiter else ","


def read_delimited(data: bytes, options: ReadOptions, limits: Limits, parse_numbers: bool) -> Cells:
    """With `parse_numbers`, columns of plain numbers may come back as numbers and not as text."""
    data, hint = hinted_separator(data)
    source = Delimited(data, options.separator or hint or _detect_separator(data), limits)
    head = source.head(options.header or 0)
    layout = find_layout(head, options.header)
    sample = [row for row in head if row.line >= layout.first_line]
    width = len(layout.header)

    numbers: dict[int, pl.DataType] = {}
    markers: dict[int, str] = {}
    if parse_numbers and all(len(row.cells) == width for row in sample):
        names = distinct_names(layout.header)[0]
        numbers, markers = plain_number_columns(sample, names, source.separator, options)
    read = None
    if sample and numbers:
        read = read_regular(data, source.separator, sample[0].line, width, numbers, markers)
    used_markers = set(markers.values()) if read else set()
    if sample and not read:
        read = read_regular(data, source.separator, sample[0].line, width, {}, {})
    cells = lay_out(layout, *(read or read_rows(source, layout)))
    cells.separator, cells.markers = source.separator, used_markers
    return cells


def checked(rows: Iterable[Row], width: int) -> Iterator[Row]:
    """Rows of exactly this width. Blank lines come through as no cells."""
    for row in rows:
        if len(row.cells) == width:
            yield row
        elif "".join(row.cells).strip():
            message = (
                f"the row that starts {quote(row.cells[0])} has {counted(len(row.cells), 'cell')} "
                f"for {counted(width, 'column')}. "
                "Mend the row, and quote cells that hold the separator; or set `separator` or `header`."
            )
            raise refusal([Fault(line=row.line, message=message)], "malformed_row")
        else:
            yield Row(row.line, [])


def read_rows(source: Delimited, layout: Layout) -> tuple[list[pl.Series], Integers]:
    """Text columns and their line numbers, a batch at a time so that few Python strings are alive."""
    width = len(layout.header)
    rows = checked(source.rows(layout.first_line), width)
    columns = [pl.Series(dtype=pl.String) for _ in range(width)]
    lines = [np.empty(0, dtype=np.int64)]
    blank = [""] * width
    while batch := list(islice(rows, max(100, _BATCH_CELLS // width))):
        for column, cells in zip(columns, zip(*(row.cells or blank for row in batch), strict=True), strict=True):
            column.append(pl.Series(values=cells, dtype=pl.String))
        lines.append(np.array([row.line for row in batch]))
    return columns, np.concatenate(lines)
