"""Applying a spelling to a whole column.

Polars converts the cells that are written the way programs write them. Each other distinct cell goes
through the spelling's own rule, once.
"""

import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import polars as pl

from tallywood.errors import InvalidInput
from tallywood.tables.cells import MOST_FAULTS, Cells, holds_text, refusal
from tallywood.tables.messages import quote
from tallywood.tables.values.dates import ZONE, offset_minutes
from tallywood.tables.values.numbers import CURRENCIES
from tallywood.tables.values.spelling import BadCell, Spelling

Written = pl.Series | Sequence[str]
"""The cells of a column, long or short."""

_DATE_SHAPE = re.compile(
    r"(?:(?P<year>[0-9]{4})|[0-9]{1,2})(?P<mark>[-/.])[0-9]{1,2}(?P=mark)[0-9]{1,4}"
    r"(?:(?P<gap>[ T])[0-9]{1,2}:[0-9]{2}(?P<seconds>:[0-9.]+)?(?P<half> [AP]M)?(?P<zone>Z|[-+][0-9:]+)?)?"
)
_FIELDS = {
    **dict.fromkeys(["%m", "%d", "%H", "%I"], "[0-9]{1,2}"),
    **dict.fromkeys(["%M", "%S"], "[0-5][0-9]"),
    "%Y": "[1-9][0-9]{3}",
    "%.f": r"(?:\.[0-9]{1,9})?",
    "%p": "[AP]M",
    "%:z": r"(?:[-+](?:0[0-9]|1[01])|\+1[23]):[0-5][0-9]",
    ".": r"\.",
}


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


def first_match(cells: Written, pattern: re.Pattern[str]) -> str | None:
    """The first cell that is text and has this pattern."""
    if not isinstance(cells, pl.Series):
        return next(filter(pattern.search, cells), None)
    if cells.dtype != pl.String:
        return None
    return next(iter(cells.filter(cells.str.contains(pattern.pattern))), None)


def leftovers(texts: pl.Series, parsed: pl.Series) -> dict[str, int]:
    """The texts that have no parsed value yet, with their counts."""
    if parsed.null_count() == texts.null_count():
        return {}
    values, counts = texts.filter(parsed.is_null() & texts.is_not_null()).value_counts().get_columns()
    return dict(zip(values.to_list(), counts.to_list(), strict=True))


def plain_numbers(texts: pl.Series, decimal: str | None, currencies: str = CURRENCIES) -> pl.Series:
    """The cells that are whole numbers, plain fractions with this decimal mark, or amounts; null for the rest."""
    whole = texts.cast(pl.Int64, strict=False)
    if decimal is None or whole.null_count() == texts.null_count():
        return whole
    pointed = texts
    if decimal == ",":
        unfit = texts.str.contains(r"\.|,(?:[^0-9]|$)").fill_null(False)
        pointed = texts.set(unfit, None).str.replace(",", ".", literal=True)
    fractional = without_nan(pointed.cast(pl.Float64, strict=False))
    for mark in ".,":
        if fractional.null_count() > texts.null_count():
            fractional = fractional.fill_null(_amounts(texts.set(fractional.is_not_null(), None), mark, currencies))
    return whole if fractional.null_count() == whole.null_count() else fractional


def _amounts(texts: pl.Series, decimal: str, currencies: str) -> pl.Series:
    """Such as `$1,234.50` or `1.234,5 €`: only three decimals would leave doubt which mark is which."""
    thousands = "," if decimal == "." else "."
    whole = rf"(?:[1-9][0-9]{{0,2}}(?:[{thousands}][0-9]{{3}}){{1,5}}|[0-9]{{1,18}})"
    digits = rf"{whole}[{decimal}](?:[0-9]{{1,2}}|[0-9]{{4,20}})"
    fits = texts.str.contains(rf"^-?(?:[{currencies}]?{digits}|{digits} ?[{currencies}])$").fill_null(False)
    bare = texts.set(~fits, None).str.replace_many([*currencies, " ", thousands], [""])
    return bare.str.replace(",", ".", literal=True).cast(pl.Float64)


def plain_seconds(texts: pl.Series) -> pl.Series:
    """The cells that are durations or times of day with three whole fields, as `1:23:45`; null for the rest."""
    fields = texts.str.extract_groups(r"^([0-9]{1,6}):([0-5][0-9]):([0-5][0-9])$").struct.unnest()
    hours, minutes, seconds = (field.cast(pl.Int64) for field in fields)
    return ((hours * 60 + minutes) * 60 + seconds).alias("")


def plain_instants(texts: pl.Series, day_first: bool | None, local: bool) -> pl.Series:
    """The cells that are dates in digits, of the same shape as the first such cell; null for the rest."""
    shapes = map(_DATE_SHAPE.fullmatch, texts.drop_nulls().head(100))
    shape = next(filter(None, shapes), None)
    if shape is None or (day_first is None and not shape["year"]):
        return texts.clear(len(texts)).cast(pl.Int64)
    fields = ["%Y", "%m", "%d"] if shape["year"] else ["%d", "%m", "%Y"] if day_first else ["%m", "%d", "%Y"]
    form = shape["mark"].join(fields)
    if shape["gap"]:
        form += shape["gap"] + ("%I:%M" if shape["half"] else "%H:%M") + (":%S%.f" if shape["seconds"] else "")
        form += (" %p" if shape["half"] else "") + {None: "", "Z": "Z"}.get(shape["zone"], "%:z")
    # Polars is more lenient than the rule: it would take 01-02-03 for a date in the year 1.
    strict = re.sub(r"%[.:]?.|\.", lambda field: _FIELDS[field[0]], form)
    fitting = texts.set(~texts.str.contains(f"^{strict}$").fill_null(False), None)
    if local and form.endswith("%:z"):
        fitting, form = fitting.str.head(-len("+00:00")), form.removesuffix("%:z")
    return fitting.str.to_datetime(form, time_unit="us", strict=False, cache=False).cast(pl.Int64)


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
        plain = plain_numbers(texts, spelling.decimal or ".", spelling.currency or CURRENCIES)
        if spelling.duration:
            plain = plain.fill_null(plain_seconds(texts))
        numbers = _complete(texts, plain, spelling.number)
    for marker in spelling.missing_numbers():
        numbers = numbers.set(numbers.cast(pl.Float64) == marker, None)
    return numbers


def parse_instants(series: pl.Series, spelling: Spelling) -> pl.Series:
    """Raises BadCells."""
    if series.dtype == pl.Datetime:
        return (
            series.dt.replace_time_zone(None) if spelling.local_time else series.dt.epoch("us").cast(pl.Datetime("us"))
        )
    texts = as_text(series)
    instants = plain_instants(texts, spelling.day_first, spelling.local_time)
    if spelling.missing:
        instants = instants.set(texts.is_in(spelling.missing).fill_null(False), None)
    return _complete(texts, instants, spelling.instant).cast(pl.Datetime("us"))


def zones_of(cells: pl.Series | Sequence[Any]) -> list[int]:
    """The offsets that these times have, in minutes."""
    if not isinstance(cells, pl.Series):
        zones = {zone[1] for cell in cells if (zone := ZONE.search(str(cell)))}
    elif isinstance(cells.dtype, pl.Datetime) and cells.dtype.time_zone:
        offsets = (cells.dt.base_utc_offset() + cells.dt.dst_offset()).dt.total_minutes()
        return sorted(offsets.drop_nulls().unique())
    else:
        zones = set(as_text(cells).str.extract(ZONE.pattern).drop_nulls().unique()) if holds_text(cells) else set()
    return sorted(set(map(offset_minutes, zones)))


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
