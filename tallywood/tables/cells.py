"""What every file format is read into, before columns get their types."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import polars as pl

from tallywood.arrays import Integers
from tallywood.errors import Fault, InvalidInput, TooLarge
from tallywood.limits import Limits
from tallywood.tables.messages import nearest, quote
from tallywood.tables.options import ColumnType, ReadOptions

MOST_FAULTS = 20


@dataclass(eq=False)
class Cells:
    columns: dict[str, pl.Series]
    """Text as written, or the numbers, booleans and instants of a format that has them. Text that repeats may be
    Categorical, with categories of its own. The series are unnamed, because Polars takes some names for patterns."""
    lines: Integers | None = None
    """Each row's line in its file, from 1; None for formats without lines."""
    warnings: list[str] = field(default_factory=list)
    declared: dict[str, ColumnType] = field(default_factory=dict)
    """Types that the file itself states. Declared categories are taken exactly as they are."""
    separator: str | None = None
    has_strings: bool = False
    """Whether the format tells the text `"1"` from the number 1."""
    markers: set[str] = field(default_factory=set)
    """Markers such as NA that the reader has already turned into missing numbers."""
    meanings: dict[str, pl.Series] = field(default_factory=dict)
    """For columns that a format stores as bare numbers, the durations or dates that these stand for."""
    options: ReadOptions = field(default_factory=ReadOptions)
    """What the user said about the file. Its `decimal`, `day_first` and `missing` hold for a model that reads it."""

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def column(self, name: str) -> pl.Series:
        if name not in self.columns:
            raise absent_columns([name], list(self.columns))
        return self.columns[name]

    def take(self, rows: Integers) -> Self:
        columns, meanings = (
            {name: series.gather(rows) for name, series in each.items()} for each in (self.columns, self.meanings)
        )
        return replace(self, columns=columns, meanings=meanings, lines=None if self.lines is None else self.lines[rows])

    def fault(self, row: int, column: str, message: str) -> Fault:
        if self.lines is None:
            return Fault(row=row, column=column, message=message)
        return Fault(line=int(self.lines[row]), column=column, message=message)


def holds_text(series: pl.Series) -> bool:
    return isinstance(series.dtype, pl.String | pl.Categorical)


def place(fault: Fault) -> str:
    where = f"line {fault['line']}" if "line" in fault else f"row {fault['row']}"
    return f"{where} of part {quote(fault['part'])}" if "part" in fault else where


def refusal(faults: Sequence[Fault], code: str = "invalid_value") -> InvalidInput:
    """An error that spells out the first fault and lists the first few."""
    first = faults[0]
    column = f", column {quote(first['column'])}" if "column" in first else ""
    where = place(first)
    return InvalidInput(f"{where[0].upper()}{where[1:]}{column}: {first['message']}", code, faults[:MOST_FAULTS])


def absent_columns(names: Sequence[str], sent: Sequence[str], row: int | None = None) -> InvalidInput:
    faults: list[Fault] = []
    for name in names[:MOST_FAULTS]:
        hint = "" if faults else nearest(name, sent)
        message = f"The column {quote(name)} is absent.{hint} Send it, with no value where it is unknown."
        faults.append(Fault(column=name, message=message))
        if row is not None:
            faults[-1]["row"] = row
    others = f" Also absent: {', '.join(map(quote, names[1:MOST_FAULTS]))}." if names[1:] else ""
    where = "" if row is None else f"Row {row}: "
    return InvalidInput(where + faults[0]["message"] + others, "missing_column", faults)


def no_rows() -> InvalidInput:
    return InvalidInput("The table has no rows. Send at least one row of data.", "no_rows")


def unreadable(kind: str, cause: object) -> InvalidInput:
    reason = str(cause).strip().partition("\n")[0][:200].rstrip(".")
    return InvalidInput(f"The file is not readable as {kind}: {reason}. Save it again.", "unreadable_file")


def check_size(size: int, limits: Limits) -> None:
    if size > limits.max_upload_bytes:
        raise TooLarge(
            f"Unpacked, the table is larger than the limit of {limits.max_upload_bytes:,} bytes. "
            "Send fewer rows, or raise `max_upload_bytes`."
        )


def check_shape(n_rows: int, n_columns: int, limits: Limits) -> None:
    if n_columns > limits.max_columns:
        raise TooLarge(
            f"The table has {n_columns:,} columns, and the limit is {limits.max_columns:,}. "
            "Send fewer, or raise `max_columns`.",
            "too_many_columns",
        )
    # Sparse and columnar formats hold many cells in few bytes; a CSV would take two for each.
    check_size(2 * n_rows * n_columns, limits)
