"""Tables of results, for people to open in a spreadsheet."""

from typing import IO

import polars as pl

FORMULA_START = r"^\s*[=+\-@]|^[\t\r]"
PLAIN_NUMBER = r"^\s*[+-]?(\d[\d.,]*|[.,]\d+)([eE][+-]?\d+)?%?\s*$"


def side_by_side(kept: dict[str, pl.Series], made: dict[str, pl.Series]) -> dict[str, pl.Series]:
    """The input's columns, with `input_` in front where the name is taken, then the results."""
    renamed: dict[str, pl.Series] = {}
    for name, values in kept.items():
        while name in made or name in renamed:
            name = f"input_{name}"
        renamed[name] = values
    return renamed | made


def write_for_spreadsheets(columns: dict[str, pl.Series], file: IO[bytes]) -> None:
    """A CSV in which no text, the header included, can run as a formula."""
    header = pl.DataFrame([_defused(pl.Series(list(columns))).to_list()], orient="row")
    body = pl.DataFrame({str(index): _defused(values) for index, values in enumerate(columns.values())})
    header.write_csv(file, include_header=False)
    body.write_csv(file, include_header=False)


def _defused(values: pl.Series) -> pl.Series:
    if not (values.dtype == pl.String or isinstance(values.dtype, pl.Categorical | pl.Enum)):
        return values
    text = values.cast(pl.String)
    is_formula = text.str.contains(FORMULA_START) & ~text.str.contains(PLAIN_NUMBER)
    return ("'" + text).zip_with(is_formula, text)
