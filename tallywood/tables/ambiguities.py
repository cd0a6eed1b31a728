"""Columns whose cells can each be read, but which together show that the reading may be wrong."""

import polars as pl

from tallywood.tables.cells import MOST_FAULTS, Cells, refusal
from tallywood.tables.dates import has_doubtful_century, may_be_span, read_date, year_first_spans
from tallywood.tables.messages import quote
from tallywood.tables.numerals import CURRENCIES
from tallywood.tables.parsing import BadCells, as_text

CURRENCY = r"\p{Sc}"


def only_currency(cells: Cells, name: str, marked: pl.Series) -> str:
    """The column's symbol, if any; a second is refused. `marked` has at least its cells that match CURRENCY."""
    symbols = marked.str.extract(f"({CURRENCY})").str.normalize("NFKC")
    if len(found := symbols.drop_nulls().unique(maintain_order=True)) > 1:
        reason = (
            f"is in another currency than the {found[0]} above it. Convert the amounts to one, or give the "
            "currency its own column; or set `types` to category, or to number to drop the symbols."
        )
        others = marked.filter(symbols != found[0]).head(MOST_FAULTS)
        raise BadCells(dict.fromkeys(others, reason)).located(cells, name)
    return next((symbol for symbol in found if symbol in CURRENCIES), "")


def check_dates(cells: Cells, name: str, sample: list[str], day_first: bool | None) -> list[str]:
    """The warnings about years and zones. Of year first and year last, the order that spans fewer is the likelier."""
    warnings = []
    spans = year_first_spans(sample) if day_first is None else None
    if spans and spans[0] < spans[1]:
        cell = next(filter(read_date, sample), sample[0])
        row = int((as_text(cells.columns[name]).str.strip_chars() == cell).arg_true()[0])
        message = (
            f"{quote(cell)} could have the year first or last. "
            "If it is first, write it with four digits; if it is last, set `day_first`."
        )
        raise refusal([cells.fault(row, name, message)])
    if spans and spans[0] == spans[1]:
        warnings.append("read the dates with the year last. If it is first, write it with four digits.")
    if late := next(filter(has_doubtful_century, sample), None):
        warnings.append(f"read the year of {quote(late)} as in the 2000s. Write four digits if it is not.")
    if shift := next(filter(may_be_span, sample), None):
        warnings.append(f"read the end of {quote(shift)} as a time zone. Set `types` to category if it is an hour.")
    return warnings
