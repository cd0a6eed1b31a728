"""What a spreadsheet does to a CSV that is sent for prediction: rows below the data, and its own decimal mark."""

from collections.abc import Iterable, Mapping, Sequence

import polars as pl

from tallywood.errors import Fault
from tallywood.tables.cells import refusal
from tallywood.tables.encoder import Encoder
from tallywood.tables.footer import FEWEST_TOTALLED, footer_label, footer_lines, footer_warning
from tallywood.tables.layout import Row, blank_rows
from tallywood.tables.messages import counted, quote
from tallywood.tables.readers import UNSEEN, CategoryReader, NumberReader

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
