"""Weka's ARFF, dense or sparse, read strictly."""

import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
import polars as pl

from tallywood.arrays import Integers
from tallywood.errors import Fault, InvalidInput
from tallywood.limits import Limits
from tallywood.tables.cells import Cells, check_shape, no_rows, refusal
from tallywood.tables.formats.csv_polars import read_regular
from tallywood.tables.layout import blank_rows, distinct_names
from tallywood.tables.messages import counted, quote
from tallywood.tables.options import ColumnType
from tallywood.tables.values.spelling import ALWAYS_MISSING

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"@attribute\s++({_QUOTED}|[^\s{{]++)\s*+(.+)", re.IGNORECASE)
_VALUE = re.compile(rf"\s*+({_QUOTED}|[^,'\"%][^,%]*+|)\s*+(,|%.*|$)")
_SPARSE_VALUE = re.compile(rf"\s*+([0-9]{{1,9}})\s++({_QUOTED}|[^,'\"][^,]*+)\s*+(?:,|$)")
_ESCAPE = re.compile(r"\\(.)")
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t"}
_TYPES: dict[str, ColumnType | None] = {
    "numeric": "number",
    "real": "number",
    "integer": "number",
    "date": "datetime",
    "string": None,
}


class Attribute(NamedTuple):
    name: str
    type: ColumnType | None
    categories: dict[str | None, None]
    """Declared values in order, for a nominal attribute."""


def read_arff(data: bytes, limits: Limits) -> Cells:
    lines = _content_lines(data)
    attributes = _read_header(lines, limits)
    if (first := next(lines, None)) is None:
        raise no_rows()
    read = _read_as_csv(data, first[0], len(attributes))
    columns, numbers = read or _read_rows(chain([first], lines), attributes, limits)

    names, warnings = distinct_names(attribute.name for attribute in attributes)
    cells = Cells({}, numbers, warnings, separator=",", has_strings=True)
    for name, attribute, column in zip(names, attributes, columns, strict=True):
        declared = pl.Series(values=list(attribute.categories), dtype=pl.String)
        if len(declared) and len(undeclared := (~column.is_in(declared.implode())).arg_true()):
            row = undeclared[0]
            message = f"{quote(column[row])} is not among the declared values. Add it to the @attribute line."
            raise refusal([cells.fault(row, name, message)])
        cells.columns[name] = column
        if attribute.type:
            cells.declared[name] = attribute.type
    return cells


def _read_as_csv(data: bytes, first_line: int, width: int) -> tuple[list[pl.Series], Integers] | None:
    """Dense rows without quotes or comments are a CSV. None for any others."""
    start = sum(map(len, islice(io.BytesIO(data), first_line - 1)))
    if any(data.find(mark, start) >= 0 for mark in b"'\"%{"):
        return None
    if (read := read_regular(data, ",", first_line, width, {}, {})) is None:
        return None
    columns = [column.alias("").str.strip_chars() for column in read[0]]
    if blank_rows(columns, len(read[1])).any():
        return None
    return [column.set(column.is_in(ALWAYS_MISSING).fill_null(False), None) for column in columns], read[1]


def _read_rows(
    lines: Iterable[tuple[int, str]], attributes: list[Attribute], limits: Limits
) -> tuple[list[pl.Series], Integers]:
    # A sparse row leaves out zeros, and the first value of a nominal attribute.
    defaults = [next(iter(attribute.categories), "0") for attribute in attributes]
    rows, numbers = [], []
    for number, line in lines:
        values = _sparse_values(line, number, defaults) if line[0] == "{" else _values(line, number)
        if len(values) != len(attributes):
            found = f"the row has {counted(len(values), 'value')} for {counted(len(attributes), 'attribute')}."
            raise _malformed(number, f"{found} Give one for each, with ? where it is unknown.")
        rows.append(values)
        numbers.append(number)
        check_shape(len(rows), len(attributes), limits)
    return [pl.Series(values=column, dtype=pl.String) for column in zip(*rows, strict=True)], np.array(numbers)


def _malformed(line: int, message: str) -> InvalidInput:
    return refusal([Fault(line=line, message=message)], "malformed_row")


def _content_lines(data: bytes) -> Iterator[tuple[int, str]]:
    for number, raw in enumerate(io.TextIOWrapper(io.BytesIO(data), "utf-8"), 1):
        line = raw.strip()
        if line and line[0] != "%":
            yield number, line


def _read_header(lines: Iterator[tuple[int, str]], limits: Limits) -> list[Attribute]:
    attributes: list[Attribute] = []
    for number, line in lines:
        if line.lower().startswith("@data") and attributes:
            break
        if not line.lower().startswith("@relation"):
            attributes.append(_read_attribute(line, number))
            check_shape(0, len(attributes), limits)
    return attributes


def _read_attribute(line: str, number: int) -> Attribute:
    match = _ATTRIBUTE.fullmatch(line)
    if match is None:
        raise _malformed(number, f"expected @attribute with a name and a type, found {quote(line)}.")
    name, kind = _unquote(match[1]) or "", match[2]
    if kind[0] == "{" and "}" in kind:
        return Attribute(name, "category", dict.fromkeys(_values(kind[1 : kind.rindex("}")], number)))
    word = re.split(r"[\s%]", kind.lower(), maxsplit=1)[0]
    if word not in _TYPES:
        raise _malformed(number, f"the type {quote(kind)} is not supported. Use numeric, string, date or {{a, b}}.")
    return Attribute(name, _TYPES[word], {})


def _unquote(token: str) -> str | None:
    if token[:1] in ("'", '"'):
        return _ESCAPE.sub(lambda match: _ESCAPED.get(match[1], match[1]), token[1:-1])
    token = token.strip()
    return None if token in ("?", "") else token


def _values(line: str, number: int) -> list[str | None]:
    if not re.search("['\"%]", line):
        return [None if (value := token.strip()) in ("?", "") else value for token in line.split(",")]
    values, position = [], 0
    while match := _VALUE.match(line, position):
        values.append(_unquote(match[1]))
        if match[2] != ",":
            return values
        position = match.end()
    raise _malformed(number, "the quotes do not pair up. Close the quote, and put a comma after it.")


def _sparse_values(line: str, number: int, defaults: list[str | None]) -> list[str | None]:
    values, position, inner = defaults.copy(), 0, line[1:-1].strip()
    while (match := _SPARSE_VALUE.match(inner, position)) and int(match[1]) < len(values):
        values[int(match[1])] = _unquote(match[2])
        position = match.end()
    if position < len(inner) or line[-1] != "}":
        raise _malformed(number, "a sparse row is {index value, index value}, with attributes counted from 0.")
    return values
