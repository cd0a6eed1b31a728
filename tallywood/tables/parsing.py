"""Applying a spelling to a whole column.

Polars converts the cells that are written the way programs write them. Each other distinct cell goes
through the spelling's own rule, once.
"""

import math
from collections.abc import Callable
from typing import Any

import polars as pl

from tallywood.errors import InvalidInput
from tallywood.tables.cells import MOST_FAULTS, Cells, refusal
from tallywood.tables.messages import quote
from tallywood.tables.spelling import BadCell, Spelling

_ISO_FORMATS = {"-": "%Y-%m-%d", " ": "%Y-%m-%d %H:%M:%S%.f", "T": "%Y-%m-%dT%H:%M:%S%.f"}


class BadCells(Exception):
    """Cells of one column that its spelling cannot read: for each text, what is wrong."""

    def __init__(self, reasons: dict[str, str]) -> None:
        self.reasons = reasons

    def located(self, cells: Cells, name: str, remedy: str = "") -> InvalidInput:
        texts = as_text(cells.columns[name])
        rows = texts.is_in(list(self.reasons)).arg_true().head(MOST_FAULTS)
        return refusal(
            [cells.fault(row, name, f"{quote(texts[row])} {self.reasons[texts[row]]}{remedy}") for row in rows]
        )


def as_text(series: pl.Series) -> pl.Series:
    return (series.fill_nan(None) if series.dtype.is_float() else series).cast(pl.String)


def leftovers(texts: pl.Series, parsed: pl.Series) -> dict[str, int]:
    """The texts that have no parsed value yet, with their counts."""
    if parsed.null_count() == texts.null_count():
        return {}
    values, counts = texts.filter(parsed.is_null() & texts.is_not_null()).value_counts().get_columns()
    return dict(zip(values.to_list(), counts.to_list(), strict=True))


def plain_numbers(texts: pl.Series, decimal: str | None) -> pl.Series:
    """The cells that are whole numbers, or have this decimal mark and nothing else; null for the rest."""
    whole = texts.cast(pl.Int64, strict=False)
    if decimal is None or whole.null_count() == texts.null_count():
        return whole
    if decimal == ",":
        texts = texts.str.replace(".", "x", literal=True).str.replace(",", ".", literal=True)
    fractional = without_nan(texts.cast(pl.Float64, strict=False))
    return whole if fractional.null_count() == whole.null_count() else fractional


def plain_instants(texts: pl.Series) -> pl.Series:
    """The cells that are ISO dates of the same shape as the first; null for the rest."""
    first = texts.drop_nulls().first()
    iso_format = _ISO_FORMATS.get(str(first)[10:11], _ISO_FORMATS["-"])
    instants = texts.str.to_datetime(iso_format, time_unit="us", strict=False, cache=False)
    # The format alone would take 01-02-03 for a date in the year 1.
    return instants.set(~instants.dt.year().is_between(1000, 9999).fill_null(False), None).cast(pl.Int64)


def may_have_nan(floats: pl.Series) -> bool:
    # Any NaN makes the sum NaN, and a sum is much cheaper than a search.
    return math.isnan(floats.sum())


def without_nan(numbers: pl.Series) -> pl.Series:
    return numbers.fill_nan(None) if numbers.dtype.is_float() and may_have_nan(numbers) else numbers


def parse_numbers(series: pl.Series, spelling: Spelling) -> pl.Series:
    """Integers if every cell is written as one, otherwise floats. Raises BadCells."""
    if series.dtype.is_numeric() or series.dtype == pl.Boolean:
        numbers = series.cast(pl.Int8) if series.dtype == pl.Boolean else without_nan(series)
    else:
        texts = as_text(series)
        numbers = _complete(texts, plain_numbers(texts, spelling.decimal or "."), spelling.number)
    for marker in spelling.missing_numbers():
        numbers = numbers.set(numbers.cast(pl.Float64) == marker, None)
    return numbers


def parse_instants(series: pl.Series, spelling: Spelling) -> pl.Series:
    """Raises BadCells."""
    if series.dtype == pl.Datetime:
        return series
    texts = as_text(series)
    instants = plain_instants(texts)
    if spelling.missing:
        instants = instants.set(texts.is_in(spelling.missing).fill_null(False), None)
    return _complete(texts, instants, spelling.instant).cast(pl.Datetime("us"))


def _complete(texts: pl.Series, parsed: pl.Series, rule: Callable[[str], Any]) -> pl.Series:
    values, reasons = {}, {}
    for text in leftovers(texts, parsed):
        try:
            if (value := rule(text)) is not None:
                values[text] = value
        except BadCell as error:
            reasons[text] = str(error)
    if reasons:
        raise BadCells(reasons)
    if not values:
        return parsed
    whole = parsed.dtype.is_integer() and all(isinstance(value, int) for value in values.values())
    dtype = pl.Int64 if whole else pl.Float64
    new = pl.Series(values=list(values.values()), dtype=dtype, strict=False)
    return parsed.cast(dtype).fill_null(texts.replace_strict(pl.Series(list(values)), new, default=None))
