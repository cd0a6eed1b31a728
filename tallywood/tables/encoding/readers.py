"""A model's columns, and how a value sent for one becomes a number. No type is ever inferred here."""

import math
from collections.abc import Sequence
from contextlib import suppress
from datetime import time, timedelta
from typing import Any, Literal, Self

import numpy as np
import polars as pl
from pydantic import BaseModel, model_validator

from tallywood.arrays import Flags, Floats
from tallywood.tables.cells import holds_text
from tallywood.tables.formats.frames import number_column, pandas_factors
from tallywood.tables.options import ReadOptions
from tallywood.tables.values.categories import Category, Coded, loose_key
from tallywood.tables.values.convert import (
    Written,
    as_text,
    first_match,
    parse_instants,
    parse_numbers,
)
from tallywood.tables.values.dates import MICROSECONDS
from tallywood.tables.values.numbers import SURE_DECIMAL
from tallywood.tables.values.spelling import ALWAYS_MISSING, BadCell, Spelling, tidy

UNSEEN = -1.0
_UNSEEN_BITS = np.uint64(0x7FF8_0000_0000_0001)
UNSEEN_NAN = float(_UNSEEN_BITS.view(np.float64))
"""An unseen category in a matrix. To the trees it is missing, as any NaN is; `is_unseen` tells it by its last bit."""
_FEW_TEXTS = 4_000
"""Up to here, looking up each text costs less than having Polars find the distinct ones."""


def is_unseen(codes: Floats) -> Flags:
    return codes.view(np.uint64) == _UNSEEN_BITS


class ModelColumn(BaseModel):
    name: str
    type: Literal["number", "category", "datetime", "text"]
    categories: list[Category] = []
    """From the commonest down; a category's code is its position."""
    spelling: Spelling = Spelling()
    origin: int = 0
    """Subtracted from integers too large for a float to tell apart."""
    optional: bool = False
    """Whether rows may leave it out: it was `default` in every training row, or is text that nobody asked for."""
    default: bool | int | float | str | None = None
    is_exposure: bool = False
    """Whether it multiplies the predicted rate. No tree splits on it, and every row must have one above 0."""

    @model_validator(mode="after")
    def _default_fits(self) -> Self:
        if self.default is not None:
            reader_for(self).value(self.default)
        return self


class NumberReader:
    def __init__(self, spelling: Spelling, origin: int = 0) -> None:
        self.spelling = spelling
        self.origin = origin
        self.missing = spelling.missing_numbers()
        self.takes_floats = not origin and not self.missing
        """Whether a number goes into the matrix as it is."""
        self._float_agrees = self.takes_floats and spelling.decimal != ","
        """Whether `float`, which is far quicker, reads what it accepts as the spelling would. It also accepts 1_0."""

    def value(self, value: Any) -> float:
        if isinstance(value, str):
            if self._float_agrees and "_" not in value:
                try:
                    return float(value)
                except ValueError:
                    pass
            value = self.spelling.number(value)
        elif isinstance(value, time):
            value = self.spelling.number(str(value))
        elif isinstance(value, timedelta):
            value = value.total_seconds()
        elif isinstance(value, bool) and self.spelling.boolean:
            value = int(value)
        if isinstance(value, bool) or not isinstance(value, int | float | None):
            raise BadCell("is not a number. Send a number, or null if it is unknown.")
        if value is None or value in self.missing:
            return math.nan
        try:
            return float(value - self.origin)
        except OverflowError:
            return math.inf if value > 0 else -math.inf

    def texts(self, texts: Sequence[str]) -> Sequence[float]:
        if self._float_agrees and "_" not in "".join(texts):
            with suppress(ValueError):
                return list(map(float, texts))
        return list(map(self.value, texts))

    def array(self, values: Any) -> np.ndarray | None:
        return number_column(values) if self.takes_floats else None

    def series(self, series: pl.Series) -> Floats:
        numbers = parse_numbers(as_text(series) if series.dtype == pl.Boolean else series, self.spelling)
        if self.origin:
            if numbers.dtype.is_float():
                return np.array([self.value(value) for value in series.to_list()], dtype=np.float64)
            numbers = numbers.cast(pl.Int128) - pl.Series([self.origin], dtype=pl.Int128)
        return numbers.cast(pl.Float64).to_numpy()


class DateReader:
    """Gives seconds since 1970."""

    def __init__(self, spelling: Spelling) -> None:
        self.spelling = spelling

    def value(self, value: Any) -> float:
        if isinstance(value, list | dict):
            raise BadCell("is not a date. Send text such as 2024-01-31, or null if it is unknown.")
        instant = None if value is None else self.spelling.instant(str(value))
        return math.nan if instant is None else float(instant) / MICROSECONDS

    def texts(self, texts: Sequence[str]) -> Sequence[float]:
        return list(map(self.value, texts))

    def array(self, values: Any) -> None:
        return None

    def series(self, series: pl.Series) -> Floats:
        return parse_instants(series, self.spelling).cast(pl.Int64).cast(pl.Float64).to_numpy() / MICROSECONDS


class CategoryReader:
    """Gives a category's position, or UNSEEN."""

    def __init__(self, categories: Sequence[Any], spelling: Spelling) -> None:
        self.missing = {*ALWAYS_MISSING, *spelling.missing}
        self.exact: dict[Any, float] = {value: float(code) for code, value in enumerate(categories)}
        self.loose: dict[object, float] = {}
        for category, code in self.exact.items():
            keys = [loose_key(tidy(str(category))), *([int(category)] if isinstance(category, bool) else [])]
            for key in keys:
                self.loose[key] = UNSEEN if key in self.loose else code
        self.exact[None] = math.nan

    def value(self, value: Any) -> float:
        if isinstance(value, list | dict):
            raise BadCell("is not a category. Send one value, or null if it is unknown.")
        if value in self.exact:
            return self.exact[value]
        text = tidy(str(value))
        if text in self.exact:
            return self.exact[text]
        if text in self.missing or value != value:
            return math.nan
        key = loose_key(text)
        # Among "1" and "01", the number 1.0 means the one that is written as a number is.
        if isinstance(value, float) and value.is_integer() and str(int(value)) in self.exact:
            return self.exact[str(int(value))]
        return self.loose.get(key, UNSEEN)

    def texts(self, texts: Sequence[str]) -> Sequence[float]:
        try:
            return list(map(self.exact.__getitem__, texts))
        except KeyError:
            return list(map(self.value, texts))

    def array(self, values: Any) -> np.ndarray | None:
        """None if any is unseen."""
        if factors := pandas_factors(values):
            codes = np.array([*self.texts(factors[0].tolist()), math.nan]).take(factors[1])
        elif isinstance(values, pl.Series) and holds_text(values) and len(values) <= _FEW_TEXTS:
            codes = np.array(self.texts(values.to_list()))
        else:
            return None
        return None if UNSEEN in codes else codes

    def series(self, series: pl.Series) -> Floats:
        coded = Coded.of(series)
        return np.array([*self.texts(coded.texts), math.nan]).take(coded.codes)


class TextReader:
    """Gives a text's length. A missing text is an empty one."""

    def __init__(self, spelling: Spelling) -> None:
        self.missing = {*ALWAYS_MISSING, *spelling.missing}

    def text(self, value: Any) -> str:
        if isinstance(value, list | dict):
            raise BadCell("is not text. Send a string, or null if there is none.")
        text = "" if value is None or value != value else str(value).strip()
        return "" if text in self.missing else text

    def value(self, value: Any) -> float:
        return float(len(self.text(value)))

    def texts(self, texts: Sequence[str]) -> Sequence[float]:
        return list(map(self.value, texts))

    def array(self, values: Any) -> None:
        return None

    def series(self, series: pl.Series) -> Floats:
        return np.array(self.texts(series.to_list()))


Reader = NumberReader | DateReader | CategoryReader | TextReader


def reader_for(column: ModelColumn) -> Reader:
    if column.type == "category":
        return CategoryReader(column.categories, column.spelling)
    if column.type == "text":
        return TextReader(column.spelling)
    return DateReader(column.spelling) if column.type == "datetime" else NumberReader(column.spelling, column.origin)


def respelt(spelling: Spelling, options: ReadOptions, cells: Written) -> Spelling:
    """As at an upload, `decimal` settles only a column whose own cells do not show the other mark."""
    changes = options.model_dump(include={"decimal", "day_first"}, exclude_none=True)
    other = "," if options.decimal == "." else "."
    if options.decimal and first_match(cells, SURE_DECIMAL[other]):
        changes["decimal"] = other
    return spelling.model_copy(update={**changes, "missing": (*spelling.missing, *(options.missing or ()))})
