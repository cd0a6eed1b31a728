"""The way in: a file of any format, or a data frame, becomes a typed table."""

import re
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from tallywood.errors import InvalidInput
from tallywood.limits import Limits
from tallywood.tables.cells import Cells, check_size, no_rows
from tallywood.tables.formats.arff import read_arff
from tallywood.tables.formats.csv import CsvTable
from tallywood.tables.formats.excel import read_workbook
from tallywood.tables.formats.frames import cells_of, is_named, named_columns
from tallywood.tables.formats.json import read_records
from tallywood.tables.formats.parquet import read_parquet
from tallywood.tables.formats.unpack import ZIP, to_utf8, unpack
from tallywood.tables.infer import type_cells
from tallywood.tables.layout import KnownColumns
from tallywood.tables.options import ReadOptions
from tallywood.tables.table import Table

_COLUMNS_AT_ONCE = 4
"""Each takes several times its size while it is typed."""
_XLS = b"\xd0\xcf\x11\xe0"
_ARFF = re.compile(rb"(?:\s|%[^\r\n]*+)*+@(?:relation|attribute)\s", re.IGNORECASE)
_JSON = re.compile(rb'\s*+(?:\{\s*+["}]|\[\s*+[\[\]{"]|\[[-0-9.,\s]++\]\s*+$)')
_DOCUMENT = re.compile(rb"\s*+(?:<(?:!doctype|\?xml|html|table)[\s>]|\{\\rtf)", re.IGNORECASE)


def read_table(path: Path, options: ReadOptions, limits: Limits) -> Table:
    """Read a file and type each column from all its rows. The bytes decide the format, not the name."""
    cells = _read(path, options, limits, CsvTable.cells_to_type)
    with ThreadPoolExecutor(min(pl.thread_pool_size(), _COLUMNS_AT_ONCE)) as pool:
        return type_cells(cells, options, each=pool.map)


def read_cells(path: Path, options: ReadOptions, limits: Limits, model: KnownColumns | None = None) -> Cells:
    """The cells as they were written, for a model to read with its own columns."""
    return replace(_read(path, options, limits, CsvTable.cells_to_answer, model), options=options)


def read_untyped(path: Path, options: ReadOptions, limits: Limits) -> Cells:
    """The rows that `read_table` would type, as they were written, to be typed with those of other files."""
    return _read(path, options, limits, CsvTable.cells_untyped)


def table_from_frame(frame: Any, extra: Mapping[str, Any] | None = None) -> Table:
    """Type a pandas or Polars frame, a mapping of arrays or a 2D array, plus `extra` columns by name."""
    cells = cells_of([*named_columns(frame), *(extra or {}).items()])
    if not len(cells):
        raise no_rows()
    return type_cells(cells, ReadOptions(), count_measurements=is_named(frame))


def _read(
    path: Path,
    options: ReadOptions,
    limits: Limits,
    csv_cells: Callable[[CsvTable], Cells],
    model: KnownColumns | None = None,
) -> Cells:
    check_size(path.stat().st_size, limits)
    data = unpack(path.read_bytes(), limits)
    if data.startswith((ZIP, _XLS)):
        cells = read_workbook(data, options, limits, model)
    elif data.startswith(b"PAR1") and b"\0" in data:
        cells = read_parquet(data, limits)
    else:
        data, warnings = to_utf8(data, options.known_encoding)
        if _DOCUMENT.match(data) and options.separator is None:
            raise InvalidInput(
                "The file is a web page or a document (HTML, XML or RTF), not a table. "
                "Save its table as CSV or .xlsx; if it is CSV after all, set `separator`.",
                "unreadable_file",
            )
        if _ARFF.match(data):
            cells = read_arff(data, limits)
        elif _JSON.match(data) and options.separator is None:
            cells = read_records(data, limits)
        else:
            cells = csv_cells(CsvTable(data, options, limits, model))
        cells.warnings[:0] = warnings
    if not len(cells):
        raise no_rows()
    return cells
