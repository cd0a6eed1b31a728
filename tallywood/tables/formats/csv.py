"""Finding the table in a CSV or TSV file, of which nothing is known beforehand."""

from itertools import islice

import clevercsv
import numpy as np
import polars as pl

from tallywood.arrays import Integers
from tallywood.limits import Limits
from tallywood.tables.cells import Cells
from tallywood.tables.formats.csv_lines import SEPARATORS, Delimited, checked, hinted_separator, without_row_count
from tallywood.tables.formats.csv_polars import plain_number_columns, read_regular, repeating_word_columns
from tallywood.tables.layout import Layout, distinct_names, find_layout, lay_out
from tallywood.tables.options import ReadOptions

_BATCH_CELLS = 200_000


def read_csv(data: bytes, options: ReadOptions, limits: Limits, compact: bool) -> Cells:
    """With `compact`, plain numbers may come back as numbers, and words that repeat as Categorical."""
    data, hint = hinted_separator(data)
    data, cut = without_row_count(data)
    source = Delimited(data, options.separator or hint or _detect_separator(data), limits)
    head = source.head(options.header or 0)
    layout = find_layout(head, options.header)
    sample = [row for row in head if row.line >= layout.first_line]
    width = len(layout.header)

    numbers: dict[int, pl.DataType] = {}
    words: dict[int, pl.DataType] = {}
    markers: dict[int, str] = {}
    if compact and all(len(row.cells) == width for row in sample):
        names = distinct_names(layout.header)[0]
        numbers, markers = plain_number_columns(sample, names, source.separator, options)
        words = repeating_word_columns(sample)
    read = None
    if sample and numbers:
        read = read_regular(data, source.separator, sample[0].line, width, words | numbers, markers)
    used_markers = set(markers.values()) if read else set()
    if sample and not read:
        read = read_regular(data, source.separator, sample[0].line, width, words, {})
    cells = lay_out(layout, *(read or _read_rows(source, layout)))
    cells.separator, cells.markers = source.separator, used_markers
    cells.warnings += cut
    return cells


def _detect_separator(data: bytes) -> str:
    lines = [line[:1000] for line in data[: 2**20].replace(b"\0", b"").splitlines()[:40] if line.strip()]
    sample = b"\n".join(line if line.count(b'"') % 2 == 0 else line.replace(b'"', b"") for line in lines)
    present = [separator for separator in SEPARATORS if separator.encode() in sample]
    if len(present) == 1 and all(present[0].encode() in line for line in lines):
        return present[0]  # There is nothing to choose, and the library takes longer than reading 50,000 rows.
    dialect = clevercsv.Detector().detect(sample.decode(errors="ignore"), delimiters=list(SEPARATORS))
    found = dialect.delimiter if dialect and dialect.delimiter else ","
    # Lists inside a column, such as Action|Comedy|Drama, can outnumber the separator, but the header has none.
    bare = [b"".join(line.split(b'"')[::2]) for line in lines]
    steady = [
        each for each in present if each.encode() in bare[0] and len({line.count(each.encode()) for line in bare}) == 1
    ]
    return steady[0] if len(steady) == 1 and found.encode() not in lines[0] else found


def _read_rows(source: Delimited, layout: Layout) -> tuple[list[pl.Series], Integers]:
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
