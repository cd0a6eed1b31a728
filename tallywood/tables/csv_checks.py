"""What a spreadsheet does to a CSV that is sent for prediction: rows below the data, and its own decimal mark."""

from collections.abc import Iterable, Mapping, Sequence

import polars as pl

from tallywood.errors import Fault
from tallywood.tables.cells import refusal
from tallywood.tables.encoder import Encoder
from tallywood.tables.layout import FEWEST_TOTALLED, Row, blank_rows, totals_label
from tallywood.tables.messages import counted, quote
from tallywood.tables.readers import UNSEEN, CategoryReader, NumberReader

_DECIMAL_COMMA = r"^\s*-?[0-9.]+,(?:[0-9]{1,2}|[0-9]{4,})\s*$"
_POINT_OR_THOUSANDS = r"^\s*-?[1-9][0-9]{0,2}\.[0-9]{3}\s*$"


def are_all_data(columns: list[pl.Series]) -> bool:
    return not blank_rows(columns, len(columns[0])).any() and totals_label([each[-1] for each in columns]) is None


def without_footer(rows: list[Row], names: list[str], encoder: Encoder) -> tuple[list[Row], list[str]]:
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
