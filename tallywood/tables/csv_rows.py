"""Finding a model's columns in the CSV of a prediction request.

The model's names settle the separator and the header, so that a row reads the same alone as in a batch.
"""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import polars as pl

from tallywood.arrays import Floats, Integers
from tallywood.errors import InvalidInput, TooLarge
from tallywood.limits import Limits
from tallywood.tables.cells import Cells, no_rows
from tallywood.tables.delimited import SEPARATORS, Delimited, checked, hinted_separator
from tallywood.tables.encoder import Encoder
from tallywood.tables.layout import (
    FEWEST_TOTALLED,
    HEAD_ROWS,
    Layout,
    Row,
    blank_rows,
    distinct_names,
    generated_name,
    totals_label,
)
from tallywood.tables.messages import counted
from tallywood.tables.options import ReadOptions
from tallywood.tables.readers import UNSEEN, CategoryReader
from tallywood.tables.regular import read_regular
from tallywood.tables.spelling import tidy
from tallywood.tables.text import to_utf8

# Below this many lines, Polars' cost per column outweighs its speed per cell.
_MANY_LINES = 1500
# Cells may hold line breaks, but a body far past this has too many rows without being parsed.
_LINES_PER_ROW = 20


def encode_csv(encoder: Encoder, body: bytes, options: ReadOptions, limits: Limits) -> tuple[Floats, list[str]]:
    if len(body) > limits.max_prediction_bytes:
        raise TooLarge(f"The body is past the limit of {limits.max_prediction_bytes:,} bytes. Send fewer rows.")
    data, warnings = to_utf8(body, options.encoding)
    data, hint = hinted_separator(data)
    n_lines = data.count(b"\n") or data.count(b"\r")
    if n_lines > _LINES_PER_ROW * limits.max_prediction_rows + HEAD_ROWS:
        raise _too_many_rows(limits)
    given = options.separator or hint
    source, layout = _find_columns([Delimited(data, each, limits) for each in given or SEPARATORS], encoder, options)
    names = layout.header
    encoder.require(dict.fromkeys(names))

    is_long = _MANY_LINES < n_lines <= limits.max_prediction_rows + layout.first_line - 1
    read = read_regular(data, source.separator, layout.first_line, len(names), {}, {}) if is_long else None
    if read and len(read[1]) <= limits.max_prediction_rows and _are_all_data(*read):
        matrix, unseen = encoder.cells(Cells(dict(zip(names, read[0], strict=True)), read[1]))
        return matrix, warnings + layout.warnings + unseen
    rows, skipped = _without_footer(_data_rows(source, layout, limits), names, encoder)
    lines, cells = zip(*rows, strict=True)
    matrix, unseen = encoder.texts(dict(zip(names, zip(*cells, strict=True), strict=True)), lines)
    return matrix, warnings + layout.warnings + skipped + unseen


def _are_all_data(columns: list[pl.Series], lines: Integers) -> bool:
    return not blank_rows(columns, len(lines)).any() and totals_label([each[-1] for each in columns]) is None


def _without_footer(rows: list[Row], names: list[str], encoder: Encoder) -> tuple[list[Row], list[str]]:
    """Skip the blank rows and totals below the data, as an upload does.

    A blank row among the data is answered, or every answer after it would belong to another row than its place says.
    """
    filled = [at for at, row in enumerate(rows) if "".join(row.cells).strip()]
    warnings = []
    if len(filled) > FEWEST_TOTALLED and _is_totals_row([rows[at].cells for at in filled], names, encoder):
        warnings.append(f"Skipped the totals on line {rows[filled.pop()].line}.")
    if not filled:
        return rows, warnings
    end = filled[-1] + 1
    if n_below := len(rows) - end - len(warnings):
        warnings.append(f"Skipped {counted(n_below, 'blank row')} at the end. Write ? in a cell to have one answered.")
    if n_among := end - len(filled):
        warnings.append(f"Answered {counted(n_among, 'blank row')} among the others, with every column missing.")
    return rows[:end], warnings


def _is_totals_row(rows: list[list[str]], names: list[str], encoder: Encoder) -> bool:
    """Whether the last row has a label such as Total that is in no other row, and is no category of the model."""
    if (at := totals_label(rows[-1])) is None:
        return False
    label, reader = rows[-1][at], dict(zip(encoder.names, encoder.readers, strict=True)).get(names[at])
    is_category = isinstance(reader, CategoryReader) and reader.value(label) != UNSEEN
    return not is_category and sum(row[at] == label for row in rows) == 1


def _too_many_rows(limits: Limits) -> TooLarge:
    return TooLarge(
        f"The request has more than {limits.max_prediction_rows:,} rows, which is the limit. "
        "Send them in parts, or upload them and score the dataset.",
        "too_many_rows",
    )


def _data_rows(source: Delimited, layout: Layout, limits: Limits) -> list[Row]:
    width = len(layout.header)
    rows: list[Row] = []
    blank_from = None
    for row in checked(source.rows(layout.first_line), width):
        if not row.cells:
            blank_from = blank_from or row.line
            continue
        # In a table of one column, an empty line between rows is a missing value.
        if blank_from and width == 1:
            gap = islice(range(blank_from, row.line), limits.max_prediction_rows)
            rows += [Row(line, [""]) for line in gap]
        blank_from = None
        rows.append(row)
        if len(rows) > limits.max_prediction_rows:
            raise _too_many_rows(limits)
    if not rows:
        raise no_rows()
    return rows


class _Candidate(NamedTuple):
    """A row that may be the header, under one separator."""

    source: Delimited
    row: Row
    skipped: int


def _candidates(sources: list[Delimited]) -> Iterator[_Candidate]:
    for source in sources:
        rows = islice((row for row in source.rows() if any(row.cells)), HEAD_ROWS)
        try:
            yield from (_Candidate(source, row, skipped) for skipped, row in enumerate(rows))
        except InvalidInput as error:
            # Quotes only pair up under the right separator.
            if len(sources) == 1 or isinstance(error, TooLarge):
                raise


def _find_columns(sources: list[Delimited], encoder: Encoder, options: ReadOptions) -> tuple[Delimited, Layout]:
    """The reading whose header has most of the needed names; failing any, one without a header."""
    wanted = set(encoder.needed)
    best, best_rank = None, (-1, 0, 0)
    for candidate in _candidates(sources):
        source, row, skipped = candidate
        if not isinstance(options.header, bool) and options.header not in (None, row.line):
            continue
        named = options.header is not False and not wanted.isdisjoint(map(tidy, row.cells))
        names = distinct_names(row.cells)[0] if named else []
        rank = (len(wanted.intersection(names)), -skipped, len(row.cells))
        if rank[0] == len(wanted):
            warnings = [f"Skipped the lines above the header on line {row.line}."] if skipped else []
            return source, _below(row, names, warnings)
        if rank > best_rank:
            best, best_rank = candidate, rank
    if best is None:
        # Either the first row is malformed, which reading it says, or there is none.
        next(sources[0].rows(), None)
        raise no_rows()

    source, row, _ = best
    generated = [generated_name(position) for position in range(len(row.cells))]
    if not options.header and not best_rank[0] and wanted.issubset(generated):
        return source, Layout(generated, row.line)
    if options.header is False:
        return source, Layout(encoder.names if len(encoder.names) == len(generated) else generated, row.line)
    return source, _below(row, distinct_names(row.cells)[0], [])


def _below(header: Row, names: list[str], warnings: list[str]) -> Layout:
    return Layout(names, header.line + 1 + "".join(header.cells).count("\n"), warnings)
