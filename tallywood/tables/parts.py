"""Several files read as one table, with only one file, and then one column, in memory as text."""

import io
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Self, cast

import numpy as np
import polars as pl
from pydantic import BaseModel

from tallywood.arrays import Integers
from tallywood.errors import Fault, InvalidInput
from tallywood.limits import Limits
from tallywood.tables.cells import Cells, no_rows
from tallywood.tables.infer import type_cells
from tallywood.tables.layout import KnownColumns
from tallywood.tables.messages import counted, quote
from tallywood.tables.options import ReadOptions
from tallywood.tables.read import read_cells, read_untyped
from tallywood.tables.table import Table
from tallywood.tables.values.convert import as_text, parse_numbers, without_nan
from tallywood.tables.values.dates import read_date_or_period
from tallywood.tables.values.numbers import read_scaled
from tallywood.tables.values.spelling import ALWAYS_MISSING, MARKERS, Spelling

_SAMPLE_CELLS = 50
_EITHER_MARK = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")


class Part(BaseModel):
    name: str
    """What errors call it."""
    options: ReadOptions
    constants: dict[str, str | None] = {}
    """Columns that the file leaves out, because all its rows have one value."""


Files = Iterable[tuple[Part, Path]]


def table_of_parts(
    files: Files, options: ReadOptions, limits: Limits, scratch: Path, progress: Callable[[float], None]
) -> Table:
    """Each column is typed from the rows of all parts. `progress` follows that, once the files are read."""
    with TemporaryFile(dir=scratch) as spill:
        cells = _stack(files, options, lambda path, own: read_untyped(path, own, limits), spill)
        steps = iter(np.linspace(0, 1, 2 * len(cells.columns)))

        def each(step: Callable[..., object], *columns: Iterable[object]) -> Iterator[object]:
            for result in map(step, *columns):
                progress(float(next(steps, 1)))
                yield result

        return type_cells(cells, options, each=each)


def cells_of_parts(
    files: Files, options: ReadOptions, limits: Limits, scratch: Path, model: KnownColumns | None = None
) -> Cells:
    """As `read_cells` gives them for one file."""
    with TemporaryFile(dir=scratch) as spill:
        cells = _stack(files, options, lambda path, own: read_cells(path, own, limits, model), spill)
        return replace(cells, columns=dict(cells.columns))


@dataclass(eq=False)
class _Stacked(Cells):
    """Cells whose faults name their part, and their place in it."""

    parts: Sequence[tuple[str, bool]] = ()
    """Each one's name, and whether it has lines."""
    origins: Integers = field(default_factory=lambda: np.empty((0, 2), np.int64))
    """For each row, its part, and its line or row there."""

    def __len__(self) -> int:
        return len(self.origins)

    def take(self, rows: Integers) -> Self:
        return replace(super().take(rows), origins=self.origins[rows])

    def fault(self, row: int, column: str, message: str) -> Fault:
        part, place = self.origins[row].tolist()
        name, has_lines = self.parts[part]
        fault = Fault(part=name, column=column, message=message)
        fault["line" if has_lines else "row"] = place
        return fault


class _SpilledColumns(Mapping[str, pl.Series]):
    """Pieces of columns in a file. Only the column that was last asked for is in memory."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._pieces: dict[str, list[tuple[int, int]]] = {}
        self._loaded: dict[str, pl.Series] = {}

    def add(self, name: str, piece: pl.Series) -> None:
        buffer = io.BytesIO()
        piece.to_frame("piece").write_ipc_stream(buffer, compression="lz4")
        start = self._file.seek(0, io.SEEK_END)
        self._pieces.setdefault(name, []).append((start, self._file.write(buffer.getbuffer())))

    def __getitem__(self, name: str) -> pl.Series:
        if name not in self._loaded:
            self._loaded.clear()
            self._loaded[name] = _joined([self._read(*piece) for piece in self._pieces[name]])
        return self._loaded[name]

    def __contains__(self, name: object) -> bool:
        return name in self._pieces

    def __iter__(self) -> Iterator[str]:
        return iter(self._pieces)

    def __len__(self) -> int:
        return len(self._pieces)

    def _read(self, start: int, size: int) -> pl.Series:
        self._file.seek(start)
        return pl.read_ipc_stream(self._file.read(size)).to_series()


def _joined(pieces: list[pl.Series]) -> pl.Series:
    """In the type that they share, or else as floats or as text. An empty piece has no say."""
    dtypes = {piece.dtype for piece in pieces if piece.count()} or {pieces[0].dtype}
    widest = pl.Float64() if all(dtype.is_numeric() for dtype in dtypes) else pl.String()
    dtype = dtypes.pop() if len(dtypes) == 1 else widest
    cast_pieces = [
        (as_text(piece) if dtype == pl.String else piece.cast(dtype))
        if piece.count()
        else pl.Series(dtype=dtype).extend_constant(None, len(piece))
        for piece in pieces
    ]
    return pl.concat(cast_pieces, rechunk=True).alias("")


def _stack(files: Files, options: ReadOptions, read: Callable[[Path, ReadOptions], Cells], spill: IO[bytes]) -> Cells:
    columns, agreement = _SpilledColumns(spill), _Agreement(options)
    parts: list[tuple[str, bool]] = []
    whole = _Stacked(cast(dict[str, pl.Series], columns), has_strings=True, options=options, parts=parts)
    origins, meanings, warned = [], [], dict[str, list[str]]()
    for part, path in files:
        if (cells := _read_part(part, path, read)) is None:
            continue
        cells.columns = {name: without_nan(series) for name, series in cells.columns.items()}
        if part.options.missing != options.missing:
            _blank_markers(cells, part.options.missing or [])
        constants = {name: value for name, value in part.constants.items() if name not in cells.columns}
        agreement.check(part.name, cells, constants)
        agreement.check_decimals(part, cells)
        for name, series in cells.columns.items():
            columns.add(name, as_text(series) if isinstance(series.dtype, pl.Enum | pl.Categorical) else series)
        for name, value in constants.items():
            columns.add(name, _constant(value, len(cells), cells.has_strings))
        places = np.arange(len(cells)) if cells.lines is None else cells.lines
        origins.append(np.column_stack([np.full(len(cells), len(parts)), places]).astype(np.uint32))
        parts.append((part.name, cells.lines is not None))
        meanings.append(cells.meanings)
        whole.declared |= cells.declared
        whole.has_strings &= cells.has_strings
        # Under a semicolon, 1.234 is in doubt, and must stay so.
        whole.separator = ";" if cells.separator == ";" else whole.separator or cells.separator
        for warning in cells.warnings:
            warned.setdefault(warning, []).append(part.name)
        del cells  # Or it would stay while the next is read.
    if not parts:
        raise no_rows()
    whole.origins = np.concatenate(origins)
    shared = (name for name in meanings[0] if all(name in each for each in meanings))
    whole.meanings = {name: _joined([each[name] for each in meanings]) for name in shared}
    for warning, (first, *others) in warned.items():
        more = f" and {counted(len(others), 'other')}" if others else ""
        whole.warnings.append(f"Part {quote(first)}{more}: {warning}")
    return whole


def _read_part(part: Part, path: Path, read: Callable[[Path, ReadOptions], Cells]) -> Cells | None:
    """None if it has no rows, as some parts of most exports do."""
    try:
        return read(path, part.options) if path.stat().st_size else None
    except InvalidInput as error:
        if error.code == "no_rows":
            return None
        faults = [fault | Fault(part=part.name) for fault in error.faults]
        raise type(error)(f"Part {quote(part.name)}: {error.detail}", error.code, faults) from None


def _blank_markers(cells: Cells, markers: list[str]) -> None:
    """For markers that mean missing in this part alone."""
    for name, series in cells.columns.items():
        if series.dtype.is_numeric():
            cells.columns[name] = parse_numbers(series, Spelling(missing=tuple(markers)))
        elif series.dtype in (pl.String, pl.Enum, pl.Categorical):
            texts = as_text(series)
            cells.columns[name] = texts.set(texts.str.strip_chars().is_in(markers).fill_null(False), None)


def _constant(text: str | None, n_rows: int, has_strings: bool) -> pl.Series:
    """A format that has integers and booleans would have stored these as such."""
    texts = pl.Series(values=[text], dtype=pl.String)
    if has_strings and text in ("true", "false"):
        texts = texts == "true"
    elif has_strings and as_text(whole := texts.cast(pl.Int64, strict=False))[0] == text:
        texts = whole
    return texts.new_from_index(0, n_rows)


class _Agreement:
    """All parts have the same columns, and no column holds numbers in one and words in another."""

    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self._first: tuple[str, dict[str, None]] | None = None
        self._kinds: dict[str, tuple[str, str]] = {}
        self._semicolons: set[bool] = set()
        self._doubt: InvalidInput | None = None

    def check(self, part: str, cells: Cells, constants: Iterable[str]) -> None:
        names = dict.fromkeys([*cells.columns, *constants])
        self._first = first, expected = self._first or (part, names)
        remedy = "Give every part the same columns."
        for name in expected | names:
            if name not in names:
                raise _disagreement(part, name, f"is absent, but part {quote(first)} has it. {remedy}")
            if name not in expected:
                raise _disagreement(part, name, f"is not in part {quote(first)}. {remedy}")
        for name, series in cells.columns.items():
            if name in self._options.types or name in cells.declared or not (kind := self._kind(series)):
                continue
            other, its_kind = self._kinds.setdefault(name, (part, kind))
            if kind != its_kind:
                remedy = "Mend it, list its marker in `missing`, or make the column a category with `types`."
                raise _disagreement(part, name, f"holds {kind}, but {its_kind} in part {quote(other)}. {remedy}")

    def check_decimals(self, part: Part, cells: Cells) -> None:
        """Files with semicolons and files without may not mean the same by 1.500."""
        self._semicolons.add(cells.separator == ";")
        for name, series in cells.columns.items():
            is_settled = part.options.decimal or self._options.types.get(name, "number") != "number"
            if self._doubt or is_settled or series.dtype != pl.String:
                continue
            marked = [text for text in _sample(series) if "." in text or "," in text]
            if marked and all(map(_EITHER_MARK.fullmatch, marked)):
                cause = f"has {quote(marked[0])}, and the parts may differ in their decimal mark. Set `decimal`."
                self._doubt = _disagreement(part.name, name, cause)
        if self._doubt and len(self._semicolons) > 1:
            raise self._doubt

    def _kind(self, series: pl.Series) -> str | None:
        """What all of a sample holds. None if it is empty or mixed, which typing will judge."""
        if series.dtype.is_numeric():
            return "numbers" if series.count() else None
        texts = set(_sample(series)).difference(ALWAYS_MISSING, self._options.missing or ())
        kinds = {_kind_of(text) for text in texts if text.lower() not in MARKERS}
        return kinds.pop() if len(kinds) == 1 else None


def _sample(series: pl.Series) -> list[str]:
    present = series.drop_nulls()
    return as_text(present.gather_every(max(1, len(present) // _SAMPLE_CELLS))).str.strip_chars().to_list()


def _kind_of(text: str) -> str | None:
    is_number, is_date = read_scaled(text) is not None, read_date_or_period(text) is not None
    if is_number or is_date:
        return "numbers" if is_number else "dates"
    return None if any(map(str.isdigit, text)) else "words"


def _disagreement(part: str, column: str, message: str) -> InvalidInput:
    fault = Fault(part=part, column=column, message=f"The column {message}")
    return InvalidInput(f"Part {quote(part)}: the column {quote(column)} {message}", "parts_disagree", [fault])
