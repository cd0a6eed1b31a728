"""The columns that a model was trained on, the features that it makes of them, and its target."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel

from tallywood.arrays import Floats, Integers
from tallywood.errors import InvalidInput, TooLarge
from tallywood.limits import Limits
from tallywood.tables.cells import Cells
from tallywood.tables.encoding.encoder import Encoder, Read
from tallywood.tables.encoding.readers import UNSEEN, CategoryReader, ModelColumn, NumberReader, respelt
from tallywood.tables.formats.csv import CsvTable, too_many_rows
from tallywood.tables.formats.csv_lines import count_lines
from tallywood.tables.formats.frames import as_rows, column_names, few_records, is_named, named_columns, number_rows
from tallywood.tables.formats.unpack import to_utf8
from tallywood.tables.layout import HEAD_ROWS
from tallywood.tables.options import ReadOptions
from tallywood.tables.preparing.domains import check_exposure
from tallywood.tables.preparing.roles import Task
from tallywood.tables.values.categories import Category
from tallywood.tables.values.convert import BadCells, Written
from tallywood.tables.values.dates import MICROSECONDS, PARTS, calendar_part, iso_text
from tallywood.tables.values.spelling import BadCell, Spelling, tidy

_MOST_BLANK_CELLS = 2_000_000
_LINES_PER_ROW = 20
"""Cells may hold line breaks, but a body far past this has too many rows without being parsed."""


class Encoded(NamedTuple):
    matrix: Floats
    """Rows × features in C order. NaN is missing; a category is its rank by frequency."""
    warnings: list[str]


class FeaturePart(NamedTuple):
    name: str
    label: str | None = None
    """The class that it is about."""


@dataclass(frozen=True, eq=False)
class Encoding(ABC):
    """More features for a column, learnt from the target."""

    column: int
    classes: tuple[str, ...]
    """Those that have a feature each; none for regression."""

    @property
    @abstractmethod
    def parts(self) -> list[FeaturePart]: ...

    @abstractmethod
    def encode(self, values: Floats, texts: Sequence[str]) -> Floats:
        """Rows × parts, from what the column's reader gave."""

    @abstractmethod
    def check(self, column: ModelColumn) -> None: ...

    def per_target(self, name: str) -> list[FeaturePart]:
        return [FeaturePart(name, label) for label in self.classes or [None]]


@dataclass(frozen=True)
class Feature:
    column: int
    categories: list[Category]
    """Empty for a number."""
    part: str | None = None
    """What it takes from a date, a text or an encoding."""
    origin: int = 0
    label: str | None = None
    is_learnt: bool = False

    def threshold(self, value: float) -> float | str:
        """A split's threshold in the column's own terms."""
        if self.part == "instant" and abs(value) < 2**62 / MICROSECONDS:
            return iso_text(round(value * MICROSECONDS))
        return self.origin + int(np.floor(value)) if self.origin and np.isfinite(value) else value


@dataclass(frozen=True)
class Schema:
    columns: list[ModelColumn]
    encodings: tuple[Encoding, ...] = ()

    @cached_property
    def features(self) -> list[Feature]:
        """One per column, in order. A date's instant is followed by its calendar parts, a column by its encoding's."""
        learnt, features = {each.column: each.parts for each in self.encodings}, []
        for index, column in enumerate(self.columns):
            if column.type == "datetime":
                features += [Feature(index, [], part) for part in PARTS]
            else:
                features.append(
                    Feature(index, column.categories, "length" if column.type == "text" else None, column.origin)
                )
            features += [Feature(index, [], name, label=label, is_learnt=True) for name, label in learnt.get(index, [])]
        return features

    @cached_property
    def number_columns(self) -> tuple[str | None, ...]:
        """Per feature, its column's name if that holds numbers to split on. Such a column has no other feature."""
        columns = (self.columns[feature.column] for feature in self.features)
        return tuple(column.name if column.type == "number" and not column.is_exposure else None for column in columns)

    @cached_property
    def exposure_feature(self) -> int | None:
        return None if self._exposure is None else self.first_features[self._exposure]

    def blank_row(self) -> dict[str, Any]:
        """A row that says as little as one can."""
        return {column.name: 1.0 if column.is_exposure else None for column in self.columns}

    @cached_property
    def categories(self) -> Integers:
        """Per feature, how many categories it has; 0 for a number."""
        return np.array([len(feature.categories) for feature in self.features], dtype=np.int64)

    @cached_property
    def feature_columns(self) -> Integers:
        """Per feature, the place of the column that it comes from."""
        return np.array([feature.column for feature in self.features], dtype=np.int64)

    def check(self) -> None:
        """Raise ValueError unless the columns and their encodings, which may come from anyone's file, fit together."""
        if not self.columns or len({column.name for column in self.columns}) < len(self.columns):
            raise ValueError("it has no columns, or two that share a name")
        if any(column.categories and column.type != "category" for column in self.columns):
            raise ValueError("a column of numbers, dates or text has categories")
        exposures = [column for column in self.columns if column.is_exposure]
        if exposures[1:] or any(column.type != "number" or column.optional for column in exposures):
            raise ValueError("its exposure is not one column of numbers that every row has")
        encoded = [each.column for each in self.encodings]
        if encoded != sorted(set(encoded)) or not all(0 <= at < len(self.columns) for at in encoded):
            raise ValueError("an encoding names a column that does not exist")
        for encoding in self.encodings:
            encoding.check(self.columns[encoding.column])

    @cached_property
    def encoder(self) -> Encoder:
        return Encoder(self.columns)

    def encode_rows(self, rows: list[dict[str, Any]]) -> Encoded:
        """Decoded JSON objects, by column name."""
        return self.expand(self.encoder.rows(rows))

    def encode_cells(self, cells: Cells) -> Encoded:
        return self.expand(self.read_cells(cells), cells.lines)

    def read_cells(self, cells: Cells) -> Read:
        encoder = self._encoder_for(cells.columns, cells.options)
        if doubt := encoder.doubtful_points(cells.columns, cells.separator, cells.options):
            raise doubt[1].located(cells, doubt[0])
        return encoder.cells(cells)

    def encode_csv(self, body: bytes, options: ReadOptions, limits: Limits) -> Encoded:
        """The body of a prediction request."""
        if len(body) > limits.max_prediction_bytes:
            raise TooLarge(f"The body is past the limit of {limits.max_prediction_bytes:,} bytes. Send fewer rows.")
        data, warnings = to_utf8(body, options.known_encoding)
        if count_lines(data) > _LINES_PER_ROW * limits.max_prediction_rows + HEAD_ROWS:
            raise too_many_rows(limits.max_prediction_rows)
        table = CsvTable(data, options, limits, self.encoder)
        self.encoder.require(dict.fromkeys(table.layout.names))
        table.check_length(limits.max_prediction_rows, _MOST_BLANK_CELLS)
        if self._exposure is None and (texts := table.few_texts()):
            encoder = self._encoder_for(texts, options)
            # Only cells can say on which line a fault is.
            with suppress(BadCell):
                if not encoder.doubtful_points(texts, table.source.separator, options):
                    matrix, unseen = self.expand(encoder.texts(texts))
                    return Encoded(matrix, warnings + table.layout.warnings + unseen)
        cells = table.cells_to_answer()
        if len(cells) > limits.max_prediction_rows:
            raise too_many_rows(limits.max_prediction_rows)
        matrix, unseen = self.encode_cells(cells)
        return Encoded(matrix, warnings + cells.warnings + unseen)

    def _encoder_for(self, sent: Mapping[str, Written], options: ReadOptions) -> Encoder:
        if not options.respells:
            return self.encoder
        spellings = (respelt(column.spelling, options, sent.get(column.name, ())) for column in self.columns)
        return Encoder(
            [column.model_copy(update={"spelling": each}) for column, each in zip(self.columns, spellings, strict=True)]
        )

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
            matrix = np.require(rows, np.float64, ["C", "W", "A"])
            return Encoded(matrix, []) if self._exposure is None else self.expand(Read(matrix, [], {}))
        return self._encode_named(dict(zip(names, rows.T, strict=True)))

    def _encode_named(self, frame: Any) -> Encoded:
        names = self.encoder.names
        if self._takes_floats and column_names(frame) == names and (rows := number_rows(frame)) is not None:
            return self.encode_frame(rows)
        if not self._dates and (records := few_records(frame)):
            # Only clean rows may take this short cut: a cell of an odd type needs its column to be understood.
            with suppress(ValueError, TypeError):
                if not (encoded := self.encode_rows(records)).warnings:
                    return encoded
        return self.expand(self.encoder.arrays({tidy(name): values for name, values in named_columns(frame)}))

    @cached_property
    def _takes_floats(self) -> bool:
        return all(isinstance(reader, NumberReader) and reader.takes_floats for reader in self.encoder.readers)

    @cached_property
    def _dates(self) -> list[int]:
        return [index for index, column in enumerate(self.columns) if column.type == "datetime"]

    @cached_property
    def _exposure(self) -> int | None:
        return next((index for index, column in enumerate(self.columns) if column.is_exposure), None)

    @cached_property
    def first_features(self) -> list[int]:
        """Per column, the feature that holds what its reader gave."""
        return self.feature_columns.searchsorted(range(len(self.columns))).tolist()

    def expand(self, read: Read, lines: Integers | None = None) -> Encoded:
        """From columns to features. `lines` are the rows' lines in their file, for an error to name."""
        values, warnings, texts = read
        if self._exposure is not None:
            check_exposure(self.columns[self._exposure].name, values[:, self._exposure], lines=lines)
        if len(self.features) == len(self.columns):
            return Encoded(values, warnings)
        matrix = values.take(self.feature_columns, axis=1)
        for column in self._dates:
            for index, part in enumerate(PARTS, self.first_features[column]):
                matrix[:, index] = calendar_part(values[:, column], part)
        for encoding in self.encodings:
            column, start = encoding.column, self.first_features[encoding.column] + 1
            learnt = encoding.encode(values[:, column], texts.get(self.columns[column].name, ()))
            matrix[:, start : start + learnt.shape[1]] = learnt
        return Encoded(matrix, warnings)


Label = bool | int | float | str


def label_key(label: Label) -> str:
    """A label as text, as JSON writes it."""
    return str(label).lower() if isinstance(label, bool) else str(label)


class Target(BaseModel):
    name: str
    task: Task
    classes: list[Label] = []
    """Each with the type that it had in training, and sorted unless it was elsewhere; empty for regression."""
    spelling: Spelling = Spelling()

    @cached_property
    def keys(self) -> list[str]:
        return list(map(label_key, self.classes))

    def encode_cells(self, cells: Cells) -> Floats:
        """Values or class numbers: NaN where missing, and -1 for a class that training never saw."""
        series = cells.column(self.name)
        spelling = respelt(self.spelling, cells.options, series)
        if self.classes and isinstance(self.classes[0], str | bool):
            return CategoryReader(self.classes, spelling).series(series)
        origin = self.classes[0] if self.classes and type(self.classes[0]) is int else 0
        reader = NumberReader(spelling, origin if abs(origin) > 2**53 else 0)
        try:
            values = np.array(reader.series(series))
        except BadCells as error:
            raise error.located(cells, self.name) from None
        if not self.classes:
            return values
        classes = np.array(
            [float(label) if not reader.origin else int(label) - reader.origin for label in self.classes]
        )
        order = classes.argsort()
        codes = order[np.searchsorted(classes, values, sorter=order).clip(max=len(classes) - 1)]
        return np.where(np.isnan(values), np.nan, np.where(classes[codes] == values, codes, UNSEEN))
