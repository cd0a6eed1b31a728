"""Reading a regular CSV with Polars, and proving afterwards that it was regular.

Polars pads short rows and takes `007` for 7 without a word, so its result only counts once the bytes
show that neither happened.
"""

import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import polars as pl

from tallywood.arrays import Bytes, Flags, Integers
from tallywood.tables.cells import holds_text
from tallywood.tables.formats.csv_lines import joins_rows
from tallywood.tables.layout import Row, kind_of
from tallywood.tables.options import ReadOptions
from tallywood.tables.values.convert import as_text, may_have_nan
from tallywood.tables.values.numbers import CODE, PHONE_DIGITS, plain_number, read_numeral
from tallywood.tables.values.spelling import MARKERS

_BLOCK = 2**16
_LONGEST_CODE = 40
_EMPTY_LINE = re.compile(rb"\n(?=\r?\n)")
_LONE_CR = re.compile(rb"\r(?!\n)")


def plain_number_columns(
    sample: Sequence[Row], names: Sequence[str], separator: str, options: ReadOptions
) -> tuple[dict[int, pl.DataType], dict[int, str]]:
    """By position, the columns whose sample is plain numbers, and the missing marker that each uses."""
    dtypes: dict[int, pl.DataType] = {}
    markers = {}
    for position, cells in enumerate(zip(*(row.cells for row in sample), strict=True)):
        texts = set(cells) - {""}
        missing = {text for text in texts if text.lower() in MARKERS}
        texts -= missing
        numbers = [number for text in texts if (number := plain_number(text)) is not None]
        if not texts or len(numbers) < len(texts) or len(missing) > 1:
            continue
        if options.types.get(names[position], "number") != "number" or any(map(CODE.match, texts)):
            continue
        if all(isinstance(number, int) for number in numbers):
            # Narrow types keep memory near the file's size; a value that overflows fails the read.
            largest = max(map(abs, numbers))
            dtypes[position] = pl.Int16() if largest < 10 else pl.Int32() if largest < 10**6 else pl.Int64()
        elif (separator == "," and options.decimal != ",") or any(map(_needs_point, texts)):
            dtypes[position] = pl.Float64()
        if missing and position in dtypes:
            markers[position] = missing.pop()
    if len(spellings := set(markers.values())) == 1:
        # A file that has one marker may use it in any number column, further down than the sample goes.
        markers = dict.fromkeys(dtypes, spellings.pop())
    return dtypes, markers


def repeating_word_columns(sample: Sequence[Row]) -> dict[int, pl.DataType]:
    """As strings, their cells would take 16 bytes each: several times the file's size, if they are short."""
    return {
        position: pl.Categorical(pl.Categories.random())
        for position, cells in enumerate(zip(*(row.cells for row in sample), strict=True))
        if len(set(cells)) * 2 < len(cells) and not any(kind_of(text) == "typed" for text in set(cells))
    }


def _needs_point(text: str) -> bool:
    numeral = read_numeral(text)
    return numeral is not None and numeral.comma is None


def read_regular(
    data: bytes,
    separator: str,
    first_line: int,
    width: int,
    dtypes: Mapping[int, pl.DataType],
    markers: Mapping[int, str],
) -> tuple[list[pl.Series], Integers] | None:
    """The columns and each row's line, or None if the file needs the slower reader."""
    quoted = b'"' in data
    if separator == " " or (b"\r" in data and _LONE_CR.search(data)):
        return None
    start = 0
    for _ in range(first_line - 1):
        start = data.index(b"\n", start) + 1
    body = np.frombuffer(data, dtype=np.uint8, offset=start)
    dtypes = _safe_dtypes(dtypes, body, separator, has_plus=b"+" in data)
    try:
        columns = pl.read_csv(
            data,
            has_header=False,
            separator=separator,
            skip_lines=first_line - 1,
            schema={str(position): dtypes.get(position, pl.String) for position in range(width)},
            null_values={str(at): marker for at, marker in markers.items() if at in dtypes} or None,
        ).get_columns()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
        return None

    tail = data[-1000:]
    empty_lines = max(0, tail[len(tail.rstrip(b"\r\n")) :].count(b"\n") - 1)
    columns = [column.head(len(column) - empty_lines) for column in columns]
    n_rows = len(columns[0])
    if _hides_markers(columns, markers):
        return None
    texts = [column for column in columns if holds_text(column)] if quoted else []
    if texts and _has_padded_quote(body):
        return None
    n_breaks = n_rows + empty_lines - (not data.endswith(b"\n"))
    if columns[-1].has_nulls():
        inside = sum(int(as_text(text).str.count_matches(separator, literal=True).sum()) for text in texts)
        # Only empty lines, which Polars gives as rows of nulls, may lack their separators.
        if lacking := n_rows * (width - 1) + inside - _count(body, separator):
            among_rows = len(_EMPTY_LINE.findall(data, start)) - empty_lines
            if lacking != among_rows * (width - 1) or _count(body, "\n") != n_breaks:
                return None

    lines = np.arange(first_line, first_line + n_rows)
    if texts and _count(body, "\n") != n_breaks:
        for position, column in enumerate(columns):
            if holds_text(column) and (breaks := as_text(column).str.count_matches("\n", literal=True)).sum():
                if _hides_rows(columns, position, breaks, separator):
                    return None
                lines[1:] += breaks.fill_null(0).to_numpy()[:-1].cumsum(dtype=int)
                columns[position] = as_text(column).str.replace_all("\r\n", "\n", literal=True)
    return columns, lines


def _hides_rows(columns: list[pl.Series], position: int, breaks: pl.Series, separator: str) -> bool:
    """Whether a cell with line breaks may be rows between stray quotes. Few have the separators for that."""
    rows = (breaks > 0).arg_true()
    inside = as_text(columns[position].gather(rows)).str.count_matches(separator, literal=True)
    per_row = len(columns) - 1
    rows = rows.filter((inside >= per_row) & (inside <= breaks.gather(rows).cast(pl.Int64) * per_row))
    suspects = zip(*(as_text(column.gather(rows)).fill_null("") for column in columns), strict=True)
    return any(joins_rows(cells, separator) for cells in suspects)


def _hides_markers(columns: list[pl.Series], markers: Mapping[int, str]) -> bool:
    """Whether parsing lost the spelling of a NaN, or made a row of markers look blank."""
    if any(column.dtype.is_float() and may_have_nan(column) for column in columns):
        return True
    if not markers or not all(column.has_nulls() for column in columns):
        return False
    return bool(pl.DataFrame(columns).select(pl.all_horizontal(pl.all().is_null()).any()).item())


def _blocks(body: Bytes, overlap: int) -> Iterator[Bytes]:
    """Pieces small enough for the temporaries of a scan to stay in cache."""
    return (body[start : start + _BLOCK + overlap] for start in range(0, len(body), _BLOCK))


def _count(body: Bytes, character: str) -> int:
    return sum(int(np.count_nonzero(block == ord(character))) for block in _blocks(body, 0))


def _safe_dtypes(
    dtypes: Mapping[int, pl.DataType], body: Bytes, separator: str, has_plus: bool
) -> Mapping[int, pl.DataType]:
    """Leave as text the columns that may hide a code: `007` among integers, `008.45` or a phone among any numbers."""
    words = {position: dtype for position, dtype in dtypes.items() if not dtype.is_numeric()}
    if len(words) == len(dtypes):
        return words
    for signs in _cells_starting("+", body, separator) if has_plus else ():
        if (_past_digits(body, signs) - signs > PHONE_DIGITS).any():
            return words
    floats = {position: dtype for position, dtype in dtypes.items() if dtype.is_float()}
    has_padding = False
    for zeros in _cells_starting("0", body, separator):
        if not floats or ord(".") in body.take(_past_digits(body, zeros), mode="clip"):
            return words
        has_padding = True
    return words | floats if has_padding else dtypes


def _cells_starting(first: str, body: Bytes, separator: str) -> Iterator[Integers]:
    """Where a cell may start with this character and a digit, for each block that has any."""
    for number, block in enumerate(_blocks(body, 2)):
        before = block[:-2]
        starts = (before == ord(separator)) | (before <= ord('"'))
        found = starts & (block[1:-1] == ord(first)) & _are_digits(block[2:])
        if found.any():
            yield np.flatnonzero(found) + (number * _BLOCK + 1)


def _past_digits(body: Bytes, places: Integers) -> Integers:
    """Where the digits after each place end."""
    ends = places + 1
    for _ in range(_LONGEST_CODE):
        if not (more := _are_digits(body.take(ends, mode="clip"))).any():
            break
        ends += more
    return ends


def _are_digits(characters: Bytes) -> Flags:
    return characters - np.uint8(ord("0")) < 10


def _has_padded_quote(body: Bytes) -> bool:
    """Whether a quote may open a cell after `, `, where Polars would keep it as text."""
    for block in _blocks(body, 2):
        quotes = np.flatnonzero((block[2:] == ord('"')) & (block[1:-1] == ord(" ")))
        if len(quotes) and np.isin(block[quotes], list(b",;\t|\n ")).any():
            return True
    return False
