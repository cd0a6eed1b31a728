"""The columns that a model was trained on, and the features that it makes of them."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from tallywood.arrays import Floats
from tallywood.errors import InvalidInput
from tallywood.limits import Limits
from tallywood.tables.categories import Category
from tallywood.tables.cells import Cells
from tallywood.tables.csv_rows import encode_csv
from tallywood.tables.dates import MICROSECONDS, PARTS, Part, calendar_part, iso_text
from tallywood.tables.encoder import Encoder
from tallywood.tables.frames import as_rows, cells_of, column_names, is_named, named_columns
from tallywood.tables.options import ReadOptions
from tallywood.tables.readers import ModelColumn, NumberReader
from tallywood.tables.shortcuts import few_records, number_rows, read_column
from tallywood.tables.spelling import tidy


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
