"""The columns that a model was trained on, the features that it makes of them, and its target."""

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from pydantic import BaseModel, Field

from tallywood.arrays import Floats
from tallywood.errors import InvalidInput
from tallywood.limits import Limits
from tallywood.tables.cells import Cells
from tallywood.tables.csv_request import encode_csv
from tallywood.tables.encode import UNSEEN, CategoryReader, Encoder, ModelColumn, NumberReader, Reader
from tallywood.tables.formats.frames import as_rows, cells_of, column_names, is_named, named_columns, pandas_factors
from tallywood.tables.options import ReadOptions
from tallywood.tables.roles import Task
from tallywood.tables.values.categories import Category
from tallywood.tables.values.convert import BadCells
from tallywood.tables.values.dates import MICROSECONDS, PARTS, Part, calendar_part, iso_text
from tallywood.tables.values.spelling import Spelling, tidy

FEW_ROWS = 50
"""Up to here, reading row by row costs less than the calls for each column do."""
FEW_TEXTS = 4_000
"""Up to here, looking up each text costs less than having Polars find the distinct ones."""


def number_rows(frame: Any) -> np.ndarray | None:
    """A data frame or a mapping of arrays as one array, if it holds plain numbers alone."""
    if isinstance(frame, pl.DataFrame):
        is_plain = all(dtype in (pl.Float64, pl.Int64, pl.Float32) for dtype in set(map(type, frame.dtypes)))
        return frame.to_numpy(order="c") if is_plain else None
    if isinstance(frame, Mapping):
        is_plain = _shared_length(frame) is not None and _are_numbers(values.dtype for values in frame.values())
        return np.array([*frame.values()], np.float64).T if is_plain else None
    if len(frame) <= FEW_ROWS and _are_numbers([(rows := frame.to_numpy()).dtype]):
        return rows  # pandas takes ten times as long to list its types.
    return frame.to_numpy(np.float64) if _are_numbers(frame.dtypes.tolist()) else None


def few_records(frame: Any) -> list[dict[str, Any]] | None:
    """The rows of a short data frame or mapping of arrays."""
    n_rows = _shared_length(frame) if isinstance(frame, Mapping) else len(frame)
    if n_rows is None or n_rows > FEW_ROWS:
        return None
    rows: Iterable[Any]
    if isinstance(frame, Mapping):
        rows = zip(*(values.tolist() for values in frame.values()), strict=True)
    else:
        rows = frame.rows() if isinstance(frame, pl.DataFrame) else frame.to_numpy(object, na_value=None).tolist()
    names = column_names(frame)
    return [dict(zip(names, row, strict=True)) for row in rows]


def read_column(reader: Reader, values: Any) -> np.ndarray | None:
    """Plain numbers, with booleans among them as in any array, or categories that are all known."""
    if isinstance(reader, NumberReader) and reader.takes_floats:
        if isinstance(values, pl.Series):
            values = values.cast(pl.Int64) if values.dtype == pl.Boolean else values
            return values.to_numpy() if values.dtype in (pl.Float64, pl.Int64, pl.Float32) else None
        return np.asarray(values) if _are_numbers([getattr(values, "dtype", None)]) and values.ndim == 1 else None
    if not isinstance(reader, CategoryReader):
        return None
    if factors := pandas_factors(values):
        distinct, places = factors
        codes = np.array([*reader.texts(distinct.tolist()), math.nan]).take(places)
    elif isinstance(values, pl.Series) and len(values) <= FEW_TEXTS and values.dtype in (pl.String, pl.Categorical):
        codes = np.array(reader.texts(values.to_list()))
    else:
        return None
    return None if UNSEEN in codes else codes


def _are_numbers(dtypes: Iterable[Any]) -> bool:
    return all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in dtypes)


def _shared_length(columns: Mapping[str, Any]) -> int | None:
    """None unless all are flat NumPy arrays of one length, and not of times, which `tolist` can strip of their unit."""
    lengths = {
        len(each) if isinstance(each, np.ndarray) and each.ndim == 1 and each.dtype.kind not in "mM" else None
        for each in columns.values()
    }
    return lengths.pop() if len(lengths) == 1 else None


class Encoded(NamedTuple):
    matrix: Floats
    """Rows × features in C order. NaN is missing; a category is its rank by frequency."""
    warnings: list[str]


@dataclass(frozen=True)
class Feature:
    name: str
    column: int
    categories: list[Category]
    """Empty for a number."""
    part: Part | None = None
    """What it takes from a date."""
    origin: int = 0

    def threshold(self, value: float) -> float | str:
        """A split's threshold in the column's own terms."""
        if self.part == "instant" and abs(value) < 2**62 / MICROSECONDS:
            return iso_text(round(value * MICROSECONDS))
        return self.origin + int(np.floor(value)) if self.origin and np.isfinite(value) else value


class Schema(BaseModel):
    columns: list[ModelColumn] = Field(min_length=1)

    @cached_property
    def features(self) -> list[Feature]:
        """One per column, in order; a date gives its instant and then its calendar parts."""
        features = []
        for index, column in enumerate(self.columns):
            if column.type == "datetime":
                names = [column.name if part == "instant" else f"{column.name} ({part})" for part in PARTS]
                features += [Feature(name, index, [], part) for name, part in zip(names, PARTS, strict=True)]
            else:
                features.append(Feature(column.name, index, column.categories, origin=column.origin))
        return features

    @cached_property
    def encoder(self) -> Encoder:
        return Encoder(self.columns)

    def encode_rows(self, rows: list[dict[str, Any]]) -> Encoded:
        """Decoded JSON objects, by column name."""
        return self._expand(*self.encoder.rows(rows))

    def encode_cells(self, cells: Cells) -> Encoded:
        return self._expand(*self.encoder.cells(cells))

    def encode_csv(self, body: bytes, options: ReadOptions, limits: Limits) -> Encoded:
        """`decimal`, `day_first` and `missing` override the spelling of the training file."""
        encoder = self.encoder
        if options.decimal or options.missing or options.day_first is not None:
            encoder = Encoder([_respelt(column, options) for column in self.columns])
        return self._expand(*encode_csv(encoder, body, options, limits))

    def encode_frame(self, frame: Any) -> Encoded:
        """A data frame or a mapping of arrays by name, or a 2D array with the columns in training order."""
        names = self.encoder.names
        if is_named(frame):
            return self._encode_named(frame)
        rows = as_rows(frame)
        if rows.shape[1] != len(names):
            raise InvalidInput(
                f"The array has {rows.shape[1]:,} columns and the model takes {len(names):,}. "
                "Send the columns in training order.",
                "missing_column",
            )
        if rows.dtype.kind in "fiub" and self._takes_floats:
            return Encoded(np.require(rows, np.float64, ["C", "W", "A"]), [])
        return self._encode_named(dict(zip(names, rows.T, strict=True)))

    def _encode_named(self, frame: Any) -> Encoded:
        names = self.encoder.names
        if self._takes_floats and column_names(frame) == names and (rows := number_rows(frame)) is not None:
            return self.encode_frame(rows)
        if len(self.features) == len(self.columns) and (records := few_records(frame)):
            # Only clean rows may take this short cut: a cell of an odd type needs its column to be understood.
            with suppress(ValueError, TypeError):
                if not (encoded := self.encode_rows(records)).warnings:
                    return encoded
        given = {tidy(name): values for name, values in named_columns(frame)}
        self.encoder.require(given)
        sent = {name: reader for name, reader in zip(names, self.encoder.readers, strict=True) if name in given}
        read = {name: values for name in sent if (values := read_column(sent[name], given[name])) is not None}
        cells = cells_of((name, given[name]) for name in sent if name not in read)
        if len({*map(len, read.values()), *map(len, cells.columns.values())}) > 1:
            raise InvalidInput("The columns differ in length. Give every column the same length.")
        return self._expand(*self.encoder.cells(cells, read))

    @cached_property
    def _takes_floats(self) -> bool:
        return all(isinstance(reader, NumberReader) and reader.takes_floats for reader in self.encoder.readers)

    def _expand(self, values: Floats, warnings: list[str]) -> Encoded:
        if len(self.features) == len(self.columns):
            return Encoded(values, warnings)
        matrix = values.take([feature.column for feature in self.features], axis=1)
        for index, feature in enumerate(self.features):
            if feature.part:
                matrix[:, index] = calendar_part(values[:, feature.column], feature.part)
        return Encoded(matrix, warnings)


def _respelt(column: ModelColumn, options: ReadOptions) -> ModelColumn:
    changes = options.model_dump(include={"decimal", "day_first"}, exclude_none=True)
    changes["missing"] = (*column.spelling.missing, *(options.missing or ()))
    return column.model_copy(update={"spelling": column.spelling.model_copy(update=changes)})


Label = bool | int | float | str


def label_key(label: Label) -> str:
    """A label as text, as JSON writes it."""
    return str(label).lower() if isinstance(label, bool) else str(label)


class Target(BaseModel):
    name: str
    task: Task
    classes: list[Label] = []
    """Sorted, each with the type that it had in training; empty for regression."""
    spelling: Spelling = Spelling()

    @cached_property
    def keys(self) -> list[str]:
        return list(map(label_key, self.classes))

    def encode_cells(self, cells: Cells) -> Floats:
        """Values or class numbers: NaN where missing, and -1 for a class that training never saw."""
        series = cells.column(self.name)
        if self.classes and isinstance(self.classes[0], str | bool):
            return CategoryReader(self.classes, self.spelling).series(series)
        origin = self.classes[0] if self.classes and type(self.classes[0]) is int else 0
        reader = NumberReader(self.spelling, origin if abs(origin) > 2**53 else 0)
        try:
            values = np.array(reader.series(series))
        except BadCells as error:
            raise error.located(cells, self.name) from None
        if not self.classes:
            return values
        classes = np.array(
            [float(label) if not reader.origin else int(label) - reader.origin for label in self.classes]
        )
        codes = np.searchsorted(classes, values).clip(max=len(classes) - 1)
        return np.where(np.isnan(values), np.nan, np.where(classes[codes] == values, codes, UNSEEN))
