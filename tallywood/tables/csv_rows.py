"""Finding a model's columns in the CSV of a prediction request.

The model's names settle the separator and the header, so that a row reads the same alone as in a batch.
"""

from collections.abc import Sequence
from itertools import islice

import numpy as np

from tallywood.arrays import Floats
from tallywood.errors import InvalidInput, TooLarge
from tallywood.limits import Limits
from tallywood.tables.cells import Cells, check_shape, no_rows
from tallywood.tables.delimited import SEPARATORS, Delimited, checked, hinted_separator
from tallywood.tables.encoder import Encoder
from tallywood.tables.layout import HEAD_ROWS, Layout, Row, distinct_names, generated_name
from tallywood.tables.options import ReadOptions
from tallywood.tables.regular import read_regular
from tallywood.tables.text import to_utf8

# Below this many lines, Polars' cost per column outweighs its speed per cell.
_MANY_LINES = 1500


def encode_csv(
    encoder: Encoder, body: bytes, options: ReadOptions, limits: Limits
) -> tuple[Floats, list[str]]:
    if len(body) > limits.max_prediction_bytes:
        raise TooLarge(
            f"The body is past the limit of {limits.max_prediction_bytes:,} bytes. Send fewer rows."
        )
    data, warnings = to_utf8(body, options.encoding)
    data, hint = hinted_separator(data)
    given = options.separator or hint
    source, layout = _find_columns(
        [Delimited(data, each) for each in given or SEPARATORS], encoder.names, options
    )
    names = layout.header
    check_shape(0, len(names), limits)
    encoder.require(dict.fromkeys(names))

    is_long = _MANY_LINES < data.count(b"\n") <= limits.max_prediction_rows + layout.first_line - 1
    read = read_regular(data, source.separator, layout.first_line, len(names), {}, {}) if is_long else None
    if read and len(read[1]) <= limits.max_prediction_rows:
        matrix, unseen = encoder.cells(Cells(dict(zip(names, read[0], strict=True)), np.asarray(read[1])))
    else:
        lines, rows = zip(*_data_rows(source, layout, limits), strict=True)
        matrix, unseen = encoder.texts(dict(zip(names, zip(*rows, strict=True), strict=True)), lines)
    return matrix, warnings + layout.warnings + unseen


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
            raise TooLarge(
                f"The request has more than {limits.max_prediction_rows:,} rows, which is the limit. "
                "Send them in parts, or upload them and score the dataset.",
                "too_many_rows",
            )
    if not rows:
        raise no_rows()
    return rows


def _find_columns(
    sources: list[Delimited], needed: Sequence[str], options: ReadOptions
) -> tuple[Delimited, Layout]:
    """The reading whose header has most of the needed names."""
    wanted = set(needed)
    candidates = []
    for source in sources:
        try:
            for skipped, row in enumerate(
                islice((row for row in source.rows() if any(row.cells)), HEAD_ROWS)
            ):
                if options.header not in (None, True, False, row.line):
                    continue
                names = distinct_names(row.cells)[0]
                found = 0 if options.header is False else len(wanted.intersection(names))
                if found == len(wanted) and not wanted.isdisjoint(cell.strip() for cell in row.cells):
                    warnings = [f"Skipped the lines above the header on line {row.line}."] if skipped else []
                    return source, _below(row, names, warnings)
                candidates.append(((found, -skipped, len(names)), source, row, names))
        except InvalidInput:
            # Quotes only pair up under the right separator.
            if source is sources[-1] and not candidates:
                raise
    if not candidates:
        raise no_rows()

    _, source, row, names = max(candidates, key=lambda candidate: candidate[0])
    _, first_source, first_row, first_names = max(candidates, key=lambda candidate: candidate[0][1:])
    generated = [generated_name(position) for position in range(len(first_names))]
    if not options.header and wanted.issubset(generated):
        return first_source, Layout(generated, first_row.line)
    if options.header is False and len(generated) == len(needed):
        return first_source, Layout(list(needed), first_row.line)
    return source, _below(row, names, [])


def _below(header: Row, names: list[str], warnings: list[str]) -> Layout:
    return Layout(names, header.line + 1 + "".join(header.cells).count("\n"), warnings)
