"""JSON and JSON Lines: one flat object per row."""

import math
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np
import polars as pl
from pydantic_core import from_json

from tallywood.errors import Fault, InvalidInput
from tallywood.limits import Limits
from tallywood.tables.cells import Cells, check_shape, no_rows, refusal, unreadable
from tallywood.tables.layout import distinct_names
from tallywood.tables.messages import listed, quote


def read_records(data: bytes, limits: Limits) -> Cells:
    records, lines = _parse(data)
    warnings: list[str] = []
    if isinstance(records, dict):
        records, warnings = _unwrapped(records)
    if not records:
        raise no_rows()
    cells = Cells({}, None if lines is None else np.array(lines), has_strings=True)
    for row, record in enumerate(records):
        if not isinstance(record, dict):
            message = f'{quote(record)} is not a row. Send one object per row, such as {{"age": 31}}.'
            fault = cells.fault(row, "", message)
            del fault["column"]
            raise refusal([fault], "malformed_row")

    keys = dict.fromkeys(chain.from_iterable(records))
    check_shape(len(records), len(keys), limits)
    names, repeats = distinct_names(keys)
    cells.warnings = warnings + repeats
    for key, name in zip(keys, names, strict=True):
        values = [record.get(key) for record in records]
        if not {list, dict}.isdisjoint(map(type, values)):
            row = next(row for row, value in enumerate(values) if isinstance(value, list | dict))
            message = f"the cell holds {quote(values[row])}. Give each nested value a column of its own."
            raise refusal([cells.fault(row, name, message)], "nested_value")
        cells.columns[name] = series_of(values)
    return cells


def _parse(data: bytes) -> tuple[list[Any] | dict[str, Any], list[int] | None]:
    """The document, or its rows with their line numbers if each has a line of its own."""
    try:
        document = from_json(data)
    except ValueError as error:
        if not str(error).startswith("trailing characters"):
            raise unreadable("JSON", error) from None
        return _parse_lines(data.splitlines())
    return document, None


def _unwrapped(document: dict[str, Any]) -> tuple[list[Any], list[str]]:
    """The rows and any warning. An export often wraps them: {"count": 2, "rows": [...]}."""
    lists = {key: value for key, value in document.items() if isinstance(value, list)}
    if len(lists) == len(document) == 1:
        return next(iter(lists.values())), []
    tables = [key for key, value in lists.items() if value and isinstance(value[0], dict)]
    if len(tables) == 1:
        others = [key for key in document if key != tables[0]]
        return lists[tables[0]], [f"Read the rows under {quote(tables[0])}, and skipped {listed(others)}."]
    if document and all(isinstance(value, list | dict) for value in document.values()):
        raise InvalidInput(
            'The JSON is not one list of rows. Send one object per row, such as [{"age": 31}]; '
            'pandas writes that with orient="records".',
            "nested_value",
        )
    return [document], []


def _parse_lines(lines: Iterable[bytes]) -> tuple[list[Any], list[int]]:
    records, numbers = [], []
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                records.append(from_json(line))
            except ValueError as error:
                message = f"this is not JSON ({str(error).partition(' at line')[0]}). Put one object on each line."
                raise refusal([Fault(line=number, message=message)], "malformed_row") from None
            numbers.append(number)
    return records, numbers


def series_of(values: Sequence[Any]) -> pl.Series:
    """Python values as one column: of their own type if they share one, otherwise as text."""
    types = set(map(type, values)) - {type(None)}
    if types == {bool}:
        return pl.Series(values=values, dtype=pl.Boolean)
    if types and types <= {int, float} and all(type(value) is not int or abs(value) < 2**63 for value in values):
        return pl.Series(values=values, dtype=pl.Int64 if types == {int} else pl.Float64, strict=False)
    return pl.Series(values=values, dtype=pl.String) if types == {str} else text_series(values)


def text_series(values: Sequence[Any]) -> pl.Series:
    return pl.Series(values=list(map(_as_text, values)), dtype=pl.String)


def _as_text(value: Any) -> str | None:
    if value is None or (isinstance(value, float | np.floating) and math.isnan(value)):
        return None
    return str(value).lower() if isinstance(value, bool | np.bool_) else str(value)
