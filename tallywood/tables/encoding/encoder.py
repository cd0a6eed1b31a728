"""Reading rows, however they come, with a model's own columns."""

import math
import struct
from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from tallywood.arrays import Floats
from tallywood.errors import Fault, InvalidInput
from tallywood.tables.cells import MOST_FAULTS, Cells, absent_columns, refusal
from tallywood.tables.encoding.readers import (
    UNSEEN,
    UNSEEN_NAN,
    CategoryReader,
    DateReader,
    ModelColumn,
    NumberReader,
    TextReader,
    reader_for,
)
from tallywood.tables.formats.frames import cells_of
from tallywood.tables.messages import listed, quote
from tallywood.tables.options import ReadOptions
from tallywood.tables.values.convert import (
    BadCells,
    Written,
    first_match,
    zones_of,
)
from tallywood.tables.values.dates import SUMMER_TIME, zone_name
from tallywood.tables.values.numbers import POINT_OR_THOUSANDS, SURE_DECIMAL
from tallywood.tables.values.spelling import BadCell, tidy

Unseen = dict[str, dict[Any, None]]
"""By column, the categories that training never saw, in the order met."""


class Read(NamedTuple):
    values: Floats
    """Rows × columns: a number, a category's code, an instant in seconds or a text's length."""
    warnings: list[str]
    texts: dict[str, list[str]]


class Encoder:
    """Turns rows into one float per column, and hands on the cells of its text columns."""

    def __init__(self, columns: Sequence[ModelColumn]) -> None:
        self.names = [column.name for column in columns]
        self.readers = [reader_for(column) for column in columns]
        self._by_name = dict(zip(self.names, self.readers, strict=True))
        self._zoned = {column.name: column.spelling.zones for column in columns if column.spelling.zones}
        self._text_readers = {name: each for name, each in self._by_name.items() if isinstance(each, TextReader)}
        self.defaults = {column.name: column.default for column in columns if column.optional}
        self.needed = [name for name in self.names if name not in self.defaults]
        # With a single name, itemgetter would return the value and not a tuple.
        self._pick = itemgetter(*self.names, self.names[0])
        self._format = f"{len(columns)}d"
        self._conversions: list[tuple[int, Callable[[Any], float]]] = [
            (position, reader.exact.__getitem__ if isinstance(reader, CategoryReader) else reader.value)
            for position, reader in enumerate(self.readers)
            if not (isinstance(reader, NumberReader) and reader.takes_floats)
        ]

    def rows(self, rows: Sequence[dict[str, Any]]) -> Read:
        """A clean row costs a few C calls; one that raises is read again, a cell at a time."""
        pick, conversions, pack, row_format = self._pick, self._conversions, struct.pack, self._format
        defaults, lacks_booleans = self.defaults, {bool}.isdisjoint
        packed = bytearray()
        unseen: Unseen = {}
        faults: list[Fault] = []
        for row in rows:
            try:
                *values, _ = pick(defaults | row if defaults else row)
                for position, convert in conversions:
                    values[position] = convert(values[position])
                if not lacks_booleans(map(type, values)):  # They would be packed as 0 and 1.
                    raise TypeError
                packed += pack(row_format, *values)
            except (LookupError, TypeError, BadCell, struct.error):
                number = len(packed) // (8 * len(self.names))
                packed += pack(row_format, *self._row(row, number, unseen, faults))
                if len(faults) >= MOST_FAULTS:
                    break
        if faults:
            raise refusal(faults)
        warnings = _warnings(unseen)
        if self._zoned:
            warnings += self._other_zones({name: [row.get(name) for row in rows] for name in self._zoned})
        texts = {
            name: [reader.text(row[name] if name in row else _trimmed(row).get(name)) for row in rows]
            for name, reader in self._text_readers.items()
        }
        return Read(np.ndarray((len(rows), len(self.names)), np.float64, packed), warnings, texts)

    def _row(self, row: Mapping[str, Any], number: int, unseen: Unseen, faults: list[Fault]) -> list[float]:
        if not isinstance(row, dict):
            raise refusal([Fault(row=number, message=f"{quote(row)} is not an object of column names and values.")])
        try:
            sent = self._pick(row)
        except KeyError:
            trimmed = _trimmed(row)
            self.require(trimmed, number)
            sent = self._pick(self.defaults | trimmed)
        values = []
        for name, reader, value in zip(self.names, self.readers, sent, strict=False):
            try:
                code = reader.value(value)
            except BadCell as error:
                faults.append(Fault(row=number, column=name, message=f"{quote(value)} {error}"))
                code = math.nan
            if code == UNSEEN and isinstance(reader, CategoryReader):
                unseen.setdefault(name, {})[value] = None
                code = UNSEEN_NAN
            values.append(code)
        return values

    def require(self, sent: Mapping[str, Any], row: int | None = None) -> None:
        if absent := [name for name in self.needed if name not in sent]:
            known = set(self.names)
            raise absent_columns(absent, [name for name in sent if name not in known], row)

    def is_category(self, name: str, text: str) -> bool:
        reader = self._by_name.get(name)
        return isinstance(reader, CategoryReader) and reader.value(text) != UNSEEN

    def texts(self, columns: Mapping[str, Sequence[str]]) -> Read:
        """Short columns of text, for which Polars would cost more than it saves. Raises BadCell."""
        n_rows = len(next(iter(columns.values())))
        by_column = [
            reader.texts(columns[name]) if name in columns else [reader.value(self.defaults[name])] * n_rows
            for name, reader in self._by_name.items()
        ]
        return self._finish(np.array(by_column, dtype=np.float64), columns)

    def arrays(self, given: Mapping[str, Any]) -> Read:
        """The columns of a data frame. Those that a reader cannot take as they are become cells first."""
        self.require(given)
        sent = {name: reader.array(given[name]) for name, reader in self._by_name.items() if name in given}
        read = {name: values for name, values in sent.items() if values is not None}
        cells = cells_of((name, given[name]) for name in sent if name not in read)
        if len({*map(len, read.values()), *map(len, cells.columns.values())}) > 1:
            raise InvalidInput("The columns differ in length. Give every column the same length.")
        return self.cells(cells, read)

    def cells(self, cells: Cells, read: Mapping[str, np.ndarray] = {}) -> Read:
        """`read` holds the columns that are numbers or codes already."""
        self.require({**cells.columns, **read})
        values = np.empty((len(self.names), max([len(cells), *map(len, read.values())])))
        faults: list[Fault] = []
        for position, (name, reader) in enumerate(self._by_name.items()):
            try:
                if name in cells.meanings and isinstance(reader, DateReader):
                    values[position] = reader.series(cells.meanings[name])
                elif name in cells.columns:
                    values[position] = reader.series(cells.columns[name])
                else:
                    values[position] = read[name] if name in read else reader.value(self.defaults[name])
            except BadCells as error:
                faults += error.located(cells, name).faults
                if len(faults) >= MOST_FAULTS:
                    break
        if faults:
            raise refusal(sorted(faults, key=lambda fault: fault.get("line", fault.get("row", 0))))
        return self._finish(values, cells.columns)

    def doubtful_points(
        self, columns: Mapping[str, Written], separator: str | None, options: ReadOptions
    ) -> tuple[str, BadCells] | None:
        """A column with `1.234` beside decimal commas that the training file did not have: it may mark thousands."""
        if separator in (None, ",") or options.decimal:
            return None
        pointed = [
            name
            for name, reader in self._by_name.items()
            if name in columns and isinstance(reader, NumberReader) and reader.spelling.decimal != ","
        ]
        if not any(first_match(columns[name], SURE_DECIMAL[","]) for name in pointed):
            return None
        reason = (
            "could have a decimal mark or a thousands mark, as other cells have decimal commas. "
            'Set `decimal` to "." or ",".'
        )
        cells = ((name, first_match(columns[name], POINT_OR_THOUSANDS)) for name in pointed)
        return next(((name, BadCells({cell: reason})) for name, cell in cells if cell), None)

    def _finish(self, by_column: Floats, sent: Mapping[str, Written]) -> Read:
        """Rows × columns, with unseen categories reported and made missing."""
        unseen: Unseen = {}
        for position in (by_column == UNSEEN).any(axis=1).nonzero()[0]:
            if isinstance(self.readers[position], CategoryReader):
                name, rows = self.names[position], np.flatnonzero(by_column[position] == UNSEEN)
                cells = sent[name]
                unseen[name] = dict.fromkeys(
                    cells.gather(rows) if isinstance(cells, pl.Series) else (cells[int(row)] for row in rows)
                )
                by_column[position, rows] = UNSEEN_NAN
        texts = {
            name: list(map(reader.text, sent[name])) if name in sent else [""] * by_column.shape[1]
            for name, reader in self._text_readers.items()
        }
        return Read(np.ascontiguousarray(by_column.T), _warnings(unseen) + self._other_zones(sent), texts)

    def _other_zones(self, sent: Mapping[str, pl.Series | Sequence[Any]]) -> list[str]:
        """A warning for times from another part of the world than training had: their hours may mean other things."""
        warnings = []
        for name, known in self._zoned.items():
            far = [
                zone for zone in zones_of(sent.get(name, ())) if all(abs(zone - each) > SUMMER_TIME for each in known)
            ]
            if far:
                warnings.append(
                    f"Column {quote(name)}: times in {zone_name(far[0])} are read as their clocks show them, and "
                    f"training had {zone_name(known[0])}. If the same moment is meant, send it in that zone."
                )
        return warnings


def _trimmed(row: Mapping[str, Any]) -> dict[str, Any]:
    return {tidy(str(name)): value for name, value in row.items()}


def _warnings(unseen: Unseen) -> list[str]:
    return [
        f"Column {quote(name)}: training never saw {listed(values)}, which counts as missing."
        for name, values in unseen.items()
    ]
