"""A model's columns, and how a value sent for one becomes a number in the matrix."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Literal, Self

import numpy as np
import polars as pl
from pydantic import BaseModel, model_validator

from tallywood.arrays import Floats
from tallywood.tables.categories import Category, Coded, loose_key
from tallywood.tables.dates import MICROSECONDS
from tallywood.tables.parsing import as_text, parse_instants, parse_numbers
from tallywood.tables.spelling import ALWAYS_MISSING, BadCell, Spelling, tidy

UNSEEN = -1.0


class ModelColumn(BaseModel):
    name: str
    type: Literal["number", "category", "datetime"]
    categories: list[Category] = []
    """From the commonest down; a category's code is its position."""
    spelling: Spelling = Spelling()
    origin: int = 0
    """Subtracted from integers too large for a float to tell apart."""
    optional: bool = False
    """Whether rows may leave it out, because it was `default` in every training row."""
    default: bool | int | float | str | None = None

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

    def series(self, series: pl.Series) -> Floats:
        coded = Coded.of(series)
        return np.array([*self.texts(coded.texts), math.nan]).take(coded.codes)


Reader = NumberReader | DateReader | CategoryReader


def reader_for(column: ModelColumn) -> Reader:
    if column.type == "category":
        return CategoryReader(column.categories, column.spelling)
    return DateReader(column.spelling) if column.type == "datetime" else NumberReader(column.spelling, column.origin)
