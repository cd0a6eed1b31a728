"""Finding a model's columns in the CSV of a prediction request."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

import polars as pl

from tallywood.arrays import Floats
from tallywood.errors import Fault, InvalidInput, TooLarge
from tallywood.limits import Limits
from tallywood.tables.cells import Cells, no_rows, refusal
from tallywood.tables.encode import UNSEEN, CategoryReader, Encoder, NumberReader
from tallywood.tables.formats.csv_lines import SEPARATORS, Delimited, checked, hinted_separator, without_row_count
from tallywood.tables.formats.csv_polars import read_regular
from tallywood.tables.formats.unpack import to_utf8
from tallywood.tables.layout import (
    FEWEST_TO_JUDGE,
    FEWEST_TOTALLED,
    HEAD_ROWS,
    Layout,
    Row,
    blank_rows,
    distinct_names,
    footer_label,
    footer_lines,
    footer_warning,
    generated_name,
    has_only_dashes,
    under_header,
)
from tallywood.tables.messages import counted, quote
from tallywood.tables.options import ReadOptions
from tallywood.tables.values.spelling import tidy

_DECIMAL_COMMA = r"^\s*-?[0-9.]+,(?:[0-9]{1,2}|[0-9]{4,})\s*$"
_POINT_OR_THOUSANDS = r"^\s*-?[1-9][0-9]{0,2}\.[0-9]{3}\s*$"


def are_all_data(columns: list[pl.Series]) -> bool:
    return not blank_rows(columns, len(columns[0])).any() and footer_label([each[-1] for each in columns]) is None


def without_footer(rows: list[Row], names: list[str], encoder: Encoder) -> tuple[list[Row], list[str]]:
    """Skip the blank rows, totals and notes below the data, as an upload does.

    A blank row among the data is answered, or every answer after it would belong to another row than its place says.
    """
    filled = [at for at, row in enumerate(rows) if "".join(row.cells).strip()]
    warnings = []
    footer = _footer_lines([rows[at] for at in filled], names, encoder) if len(filled) > FEWEST_TOTALLED else []
    if footer:
        del filled[-len(footer) :]
        warnings.append(footer_warning(footer))
    if not filled:
        return rows, warnings
    end = filled[-1] + 1
    if n_below := len(rows) - end - len(footer):
        warnings.append(f"Skipped {counted(n_below, 'blank row')} at the end. Write ? in a cell to have one answered.")
    if n_among := end - len(filled):
        warnings.append(f"Answered {counted(n_among, 'blank row')} among the others, with every column missing.")
    return rows[:end], warnings


def _footer_lines(rows: list[Row], names: list[str], encoder: Encoder) -> list[int]:
    """A label that is one of the model's categories marks no footer."""

    def is_unique(at: int, label: str) -> bool:
        reader = dict(zip(encoder.names, encoder.readers, strict=True)).get(names[at])
        is_category = isinstance(reader, CategoryReader) and reader.value(label) != UNSEEN
        return not is_category and sum(row.cells[at] == label for row in rows) == 1

    return footer_lines(reversed(rows[FEWEST_TOTALLED - 1 :]), is_unique)


def check_points(encoder: Encoder, columns: Mapping[str, Sequence[str] | pl.Series], lines: Iterable[int]) -> None:
    """Refuse `1.234` beside decimal commas that the training file did not have: its point may mark thousands."""
    texts = {
        name: pl.Series(columns[name], dtype=pl.String)
        for name, reader in zip(encoder.names, encoder.readers, strict=True)
        if name in columns and isinstance(reader, NumberReader) and reader.spelling.decimal != ","
    }
    if not any(column.str.contains(_DECIMAL_COMMA).any() for column in texts.values()):
        return
    for name, column in texts.items():
        if len(rows := column.str.contains(_POINT_OR_THOUSANDS).arg_true()):
            message = (
                f"{quote(column[rows[0]])} could have a decimal mark or a thousands mark, as other cells have "
                'decimal commas. Set `decimal` to "." or ",".'
            )
            raise refusal([Fault(line=int(list(lines)[rows[0]]), column=name, message=message)])


# Below this many lines, Polars' cost per column outweighs its speed per cell.
_MANY_LINES = 1500
# Cells may hold line breaks, but a body far past this has too many rows without being parsed.
_LINES_PER_ROW = 20


def encode_csv(encoder: Encoder, body: bytes, options: ReadOptions, limits: Limits) -> tuple[Floats, list[str]]:
    if len(body) > limits.max_prediction_bytes:
        raise TooLarge(f"The body is past the limit of {limits.max_prediction_bytes:,} bytes. Send fewer rows.")
    data, warnings = to_utf8(body, options.known_encoding)
    data, hint = hinted_separator(data)
    data, cut = without_row_count(data)
    warnings += cut
    n_lines = data.count(b"\n") or data.count(b"\r")
    if n_lines > _LINES_PER_ROW * limits.max_prediction_rows + HEAD_ROWS:
        raise _too_many_rows(limits)
    given = options.separator or hint
    source, layout = _find_columns([Delimited(data, each, limits) for each in given or SEPARATORS], encoder, options)
    names = layout.header
    encoder.require(dict.fromkeys(names))

    is_long = _MANY_LINES < n_lines <= limits.max_prediction_rows + layout.first_line - 1
    read = read_regular(data, source.separator, layout.first_line, len(names), {}, {}) if is_long else None
    may_mix_marks = source.separator != "," and options.decimal is None and b"," in data and b"." in data
    if read and len(read[1]) <= limits.max_prediction_rows and are_all_data(read[0]):
        cells = Cells(dict(zip(names, read[0], strict=True)), read[1])
        if may_mix_marks:
            check_points(encoder, cells.columns, read[1])
        matrix, unseen = encoder.cells(cells)
        return matrix, warnings + layout.warnings + unseen
    rows, skipped = without_footer(_data_rows(source, layout, limits), names, encoder)
    lines, by_row = zip(*rows, strict=True)
    columns = dict(zip(names, zip(*by_row, strict=True), strict=True))
    if may_mix_marks:
        check_points(encoder, columns, lines)
    matrix, unseen = encoder.texts(columns, lines)
    return matrix, warnings + layout.warnings + skipped + unseen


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
            return source, _below(source, row, names, warnings)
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
    return source, _below(source, row, distinct_names(row.cells)[0], [])


def _below(source: Delimited, header: Row, names: list[str], warnings: list[str]) -> Layout:
    line, width = header.line + 1 + "".join(header.cells).count("\n"), len(header.cells)
    rows = (row for row in source.rows(line) if row.cells)
    first = next(rows, None)
    if first is None or (len(first.cells) == width and not has_only_dashes(first.cells)):
        return Layout(names, line, warnings)
    below = [first, *islice(rows, HEAD_ROWS)]
    # In a row or two, an empty cell too many may as well come from a comma that was not quoted.
    if len(below) >= FEWEST_TO_JUDGE:
        width = len(below[FEWEST_TO_JUDGE - 1].cells)
    layout = under_header(header.cells, line, below, width, warnings)
    layout.header = distinct_names(layout.header)[0]
    return layout
