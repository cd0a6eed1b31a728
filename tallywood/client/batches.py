"""Predicting any number of rows, in requests of a size that the service accepts."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tallywood.client.connection import Connection, route, warn, without_none
from tallywood.client.errors import ServiceError
from tallywood.client.progress import progress_bar
from tallywood.client.shapes import PredictOptions
from tallywood.client.uploads import Data, Reading, frame_cells
from tallywood.errors import Fault, InvalidInput
from tallywood.prediction import Prediction, PredictResponse

if TYPE_CHECKING:
    import polars as pl

    from tallywood.tables.cells import Cells

Row = Mapping[str, Any]
Ids = Sequence[str | int] | None

BATCH_CELLS = 250_000
BATCH_DETAILED_ROWS = 200
"""With votes or explanations, a row costs hundreds of times as much."""
AS_THEY_ARE = frozenset([str, int, bool, type(None)])
LAYOUT_OPTIONS = ("separator", "encoding", "header", "sheet")


@dataclass(frozen=True)
class Source:
    """Rows to predict, which become objects that JSON can hold only a batch at a time."""

    length: int
    width: int
    take: Callable[[int, int], Sequence[Row]]
    column: Callable[[str], list[Any]]
    lines: Sequence[int] | None = None
    warnings: Sequence[str] = ()


Rows = Data | Row | Sequence[Row] | Source


def source_of(rows: Rows, reading: Reading = None) -> Source:
    if isinstance(rows, Source):
        return rows
    if isinstance(rows, str | PathLike):
        return source_of_cells(read_file(rows, reading))
    if hasattr(rows, "collect") or hasattr(rows, "columns"):
        return source_of_cells(frame_cells(rows))
    listed: list[Any] = [rows] if hasattr(rows, "items") else list(rows)
    if not all(hasattr(row, "items") for row in listed):
        raise InvalidInput("Rows need column names. Send a path, a data frame, a dict or a list of dicts.")

    def column(name: str) -> list[Any]:
        if not any(name in row for row in listed):
            raise InvalidInput(f'No row has the column "{name}".', "missing_column")
        return [row.get(name) for row in listed]

    width = len(listed[0]) if listed else 1
    return Source(len(listed), width, lambda start, stop: list(map(_sendable, listed[start:stop])), column)


def read_file(path: str | PathLike[str], reading: Reading) -> "Cells":
    """Read here, as the service would: a key that may only predict cannot upload."""
    from pydantic import ValidationError

    from tallywood.limits import Limits
    from tallywood.tables.options import ReadOptions
    from tallywood.tables.read import read_cells

    if not set(reading or {}).issubset(LAYOUT_OPTIONS):
        raise InvalidInput(f"Cells are read as in training, so the reading options are: {', '.join(LAYOUT_OPTIONS)}.")
    try:
        options = ReadOptions(**reading or {})
    except ValidationError as error:
        raise InvalidInput(" ".join(f"{each['loc'][0]}: {each['msg']}." for each in error.errors())) from None
    return read_cells(Path(path), options, Limits())


def source_of_cells(cells: "Cells") -> Source:
    def values(column: "pl.Series") -> list[Any]:
        is_plain = not (column.dtype.is_float() and column.is_infinite().any())
        return column.to_list() if is_plain else list(map(_cell, column))

    def take(start: int, stop: int) -> list[Row]:
        columns = [values(column.slice(start, stop - start)) for column in cells.columns.values()]
        return [dict(zip(cells.columns, row, strict=True)) for row in zip(*columns, strict=True)]

    lines = None if cells.lines is None else cells.lines.tolist()
    return Source(
        len(cells), len(cells.columns), take, lambda name: cells.column(name).to_list(), lines, cells.warnings
    )


def predict(
    connection: Connection,
    name: str,
    version: int | str | None,
    source: Source,
    options: PredictOptions,
    ids: Ids,
    routing_key: str | None,
) -> PredictResponse:
    path = route("models", name, "predict")
    if source.length < 1:
        raise InvalidInput("There are no rows to predict. Send at least one.", "no_rows")
    size = max(1, BATCH_CELLS // max(source.width, 1))
    if any(options.get(option) for option in ("votes", "paths", "explain", "explain_class", "reasons")):
        size = min(size, BATCH_DETAILED_ROWS)
    if ids is not None and len(ids := list(ids)) != source.length:
        raise InvalidInput(
            f"There are {len(ids):,} ids for {source.length:,} rows. Give one for each row.", "invalid_id"
        )
    headers = {} if routing_key is None else {"X-Routing-Key": str(routing_key).encode()}
    predictions: list[Prediction] = []
    warnings = list(source.warnings)
    with progress_bar("Predicting", connection.progress and source.length > size) as bar:
        while (done := len(predictions)) < source.length:
            rows = source.take(done, min(done + size, source.length))
            body = {**options, "rows": rows, **without_none({"ids": ids and ids[done : done + len(rows)]})}
            try:
                part = connection.call("POST", path, body, params=without_none({"version": version}), headers=headers)
            except ServiceError as error:
                if error.status != 413 or len(rows) < 2:
                    raise _located(error, done, source) from None
                size = len(rows) // 2
                continue
            # A promotion between two batches must not mix the answers of two versions.
            version = part["version"]
            predictions += part["predictions"]
            warnings += part["warnings"]
            if bar:
                bar.show(len(predictions) / source.length)
    warn(warnings := list(dict.fromkeys(warnings)))
    return part | {"warnings": warnings, "predictions": predictions}


def _sendable(row: Row) -> Row:
    return {str(name): value if type(value) in AS_THEY_ARE else _cell(value) for name, value in row.items()}


def _cell(value: Any) -> Any:
    """As JSON can hold it. It would turn infinity into null, which is another thing."""
    if type(value) is float and math.isfinite(value):
        return value
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if hasattr(value, "isoformat") and not isinstance(value, timedelta):
        return value.isoformat()
    if hasattr(value, "dtype"):
        value = (value.astype(f"{value.dtype.kind}8[us]") if value.dtype.kind in "mM" else value).tolist()
    if isinstance(value, timedelta):
        return value.total_seconds()
    return str(value) if isinstance(value, float) and math.isinf(value) else value


def _located(error: ServiceError, start: int, source: Source) -> ServiceError:
    """With rows counted in the caller's table, or as lines of the caller's file, and not within a batch."""

    def moved(fault: Fault) -> Fault:
        if "row" in fault:
            row = start + fault.pop("row")
            fault.update({"row": row} if source.lines is None else {"line": source.lines[row]})
        return fault

    def place(found: re.Match[str]) -> str:
        row = start + int(found[1])
        return f"Row {row}" if source.lines is None else f"Line {source.lines[row]}"

    detail = re.sub(r"^Row (\d+)", place, error.detail)
    return ServiceError(error.status, detail, error.code, list(map(moved, error.errors)))
