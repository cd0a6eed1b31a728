"""Finding a cell as its caller sent it, before any reading. Nothing is done until one is asked for."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import polars as pl

from tallywood.tables.formats.frames import as_rows, cells_of, is_named, named_columns
from tallywood.tables.values.spelling import tidy

Sent = Callable[[int, str], Any]
"""From a row's number and a model's name for a column to the cell; None if the column was left out."""


def nothing_sent(row: int, name: str) -> None:
    return None


def from_row(start: int, sent: Sent) -> Sent:
    """For a slice of the rows."""
    return lambda row, name: sent(start + row, name)


def sent_in_rows(rows: Sequence[Mapping[str, Any]]) -> Sent:
    def cell(row: int, name: str) -> Any:
        cells = rows[row]
        return cells[name] if name in cells else {tidy(str(key)): value for key, value in cells.items()}.get(name)

    return cell


def sent_in_columns(read: Callable[[], Mapping[str, Any]]) -> Sent:
    """`read` is called at most once."""
    columns = cache(read)
    return lambda row, name: columns()[name][row] if name in columns() else None


def sent_in_frame(frame: Any, names: Sequence[str]) -> Sent:
    """A data frame or a mapping of arrays, or an array whose columns have these names."""

    @cache
    def column(name: str) -> pl.Series | None:
        given = named_columns(frame) if is_named(frame) else zip(names, as_rows(frame).T, strict=True)
        found = cells_of((name, values) for its_name, values in given if tidy(its_name) == name)
        return found.columns.get(name)

    return lambda row, name: None if (values := column(name)) is None else values[row]
