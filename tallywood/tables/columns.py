"""What is known about each column of a table."""

import heapq
import re

import numpy as np
import polars as pl
from pydantic import BaseModel, Field

from tallywood.tables.categories import Category
from tallywood.tables.dates import iso_text
from tallywood.tables.distinct import count_distinct
from tallywood.tables.guessing import FEW_VALUES
from tallywood.tables.options import ColumnType
from tallywood.tables.spelling import Spelling

_COMMONEST = 5
_ID_NAME = re.compile(
    r"(?i:(?:^|[\W_])(?:id|uuid|guid)$|^id[\W_]"
    r"|^(?:index|idx|row|row.?(?:names?|num|number)|no\.?|#|unnamed: 0|__index_level_0__)$"
    r"|^(?:row|user|customer|order|record|passenger|patient)id$)|[a-z](?:Id|ID)$"
)


class Frequency(BaseModel):
    value: Category
    count: int


class Column(BaseModel):
    name: str
    type: ColumnType
    missing: int = Field(description="How many rows have no value.")
    distinct: int | None = Field(description="How many values differ; only an array's measurements go uncounted.")
    minimum: int | float | str | None = Field(default=None, description="The lowest finite number or date.")
    maximum: int | float | str | None = Field(default=None, description="The highest finite number or date.")
    commonest: list[Frequency] = []
    whole: bool = Field(default=False, description="Whether every value is a whole number.")
    identifier: bool = Field(default=False, description="Whether it only names rows, so training leaves it out.")
    spelling: Spelling = Spelling()


def is_id_name(name: str) -> bool:
    return _ID_NAME.search(name) is not None


def describe_numbers(name: str, series: pl.Series, spelling: Spelling, count_measurements: bool) -> Column:
    column = Column(name=name, type="number", missing=series.null_count(), distinct=None, spelling=spelling)
    if not count_measurements and _is_measurement(series):
        return column
    values = _present(series)
    column.distinct = count_distinct(values)
    finite = values[np.isfinite(values)] if np.isinf(values).any() else values
    if len(finite):
        column.minimum, column.maximum = finite.min().item(), finite.max().item()
        column.whole = len(finite) == len(values) and _is_whole(values[:1000]) and _is_whole(values)
    # An unnamed first column that counts the rows is the index that pandas and R write.
    counts_rows = name == "column_1" and column.minimum in (0, 1) and column.distinct > FEW_VALUES
    column.identifier = column.whole and column.distinct == len(series) > 2 and (is_id_name(name) or counts_rows)
    return column


def describe_instants(name: str, series: pl.Series, spelling: Spelling) -> Column:
    values = _present(series.cast(pl.Int64))
    distinct = count_distinct(values)
    column = Column(name=name, type="datetime", missing=series.null_count(), distinct=distinct, spelling=spelling)
    if distinct:
        column.minimum, column.maximum = iso_text(int(values.min())), iso_text(int(values.max()))
    return column


def describe_categories(name: str, n_rows: int, counts: dict[str, int], spelling: Spelling) -> Column:
    commonest = heapq.nsmallest(_COMMONEST, counts, key=lambda text: (-counts[text], text))
    return Column(
        name=name,
        type="category",
        missing=n_rows - sum(counts.values()),
        distinct=len(counts),
        commonest=[
            Frequency(value=text == "true" if spelling.boolean else text, count=counts[text]) for text in commonest
        ],
        spelling=spelling,
    )


def _present(series: pl.Series) -> np.ndarray:
    return (series.drop_nulls() if series.has_nulls() else series).to_numpy()


def _is_whole(values: np.ndarray) -> bool:
    return values.dtype.kind != "f" or bool((values == np.floor(values)).all())


def _is_measurement(series: pl.Series) -> bool:
    """Whether the first rows already show many values with fractions."""
    head = series.head(200).to_numpy()
    return len(np.unique(head[head > np.floor(head)])) > FEW_VALUES
