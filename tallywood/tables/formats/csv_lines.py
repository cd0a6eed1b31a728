"""The rows of a CSV or TSV, one by one. This reader defines the result; `csv_polars` reads regular files faster."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from tallywood.errors import Fault, InvalidInput
from tallywood.limits import Limits
from tallywood.tables.cells import check_shape, refusal
from tallywood.tables.layout import HEAD_ROWS, Row, kind_of
from tallywood.tables.messages import counted, quote


def joins_rows(cells: Sequence[str], separator: str) -> bool:
    """Whether the lines of a cell would each be a row like the others, if its quotes were plain text."""
    return any(_are_rows(cells, at, separator) for at, cell in enumerate(cells) if "\n" in cell and separator in cell)


def _are_rows(cells: Sequence[str], at: int, separator: str) -> bool:
    first, *between, last = (line.split(separator) for line in cells[at].split("\n"))
    rows = [[*cells[:at], *first], *(row for row in between if "".join(row).strip()), [*last, *cells[at + 1 :]]]
    if len(cells) < 2 or any(len(row) != len(cells) for row in rows):
        return False
    if separator == "\t":
        return True
    # Prose can have the right commas by chance. It does not line numbers up, and it has a space after each comma.
    kinds = [{kind_of(row[other].strip()) for row in rows} for other in range(len(cells)) if other != at]
    typed = [each for each in kinds if "typed" in each]
    if typed:
        return any("text" not in each for each in typed)
    return separator != " " and f"{separator} " not in cells[at]


SEPARATORS = (",", ";", "\t", "|")
_HINT = re.compile(rb'"?sep=([^\r\n"\x80-\xff])"?[,;]*(?=[\r\n])', re.IGNORECASE)
_ROW_COUNT = re.compile(rb"\n(\([0-9]+ rows?(?: affected)?\))\s*(?:Completion time: \S+\s*)?$")
_HEAD_CELLS = 200_000

# The default refuses cells past 128 KiB; the limit on the whole file bounds them already.
csv.field_size_limit(2**31 - 1)


@dataclass(frozen=True)
class Delimited:
    data: bytes
    """UTF-8."""
    separator: str
    limits: Limits

    def rows(self, first_line: int = 1) -> Iterator[Row]:
        """Every row from a line on; an empty line has no cells."""
        reader = csv.reader(self._lines(), delimiter=self.separator, skipinitialspace=True, strict=True)
        line = 1
        try:
            for cells in reader:
                if len(cells) > self.limits.max_columns:
                    check_shape(0, len(cells), self.limits)
                if reader.line_num > line and joins_rows(cells, self.separator):
                    raise _joined_rows(line, reader.line_num)
                if line >= first_line:
                    yield Row(line, cells)
                line = reader.line_num + 1
        except csv.Error as error:
            message = (
                f"read as CSV, the quotes do not pair up ({error}). Close the quote, and double any quote inside it. "
                "If the file is JSON, remove the text around it."
            )
            raise refusal([Fault(line=line, message=message)], "malformed_row") from None

    def _lines(self) -> Iterator[str]:
        for line in io.TextIOWrapper(io.BytesIO(self.data), "utf-8", newline=None):
            if self.separator == " ":
                line = line.strip(" \n") + "\n"
            elif len(line) > self.limits.max_columns and '"' not in line:
                # Refused before it is split, which takes many times its size.
                check_shape(0, line.count(self.separator) + 1, self.limits)
            yield line

    def empty_lines(self) -> list[int]:
        """Those without so much as a separator."""
        return [number for number, line in enumerate(self._lines(), 1) if not line.strip(" \n")]

    def head(self, through_line: int = 0) -> list[Row]:
        """The first rows that hold something."""
        head, n_cells = [], 0
        for row in self.rows():
            if "".join(row.cells).strip():
                head.append(row)
                n_cells += len(row.cells)
            if row.line > through_line and (len(head) >= HEAD_ROWS or n_cells >= _HEAD_CELLS):
                break
        return head


def _joined_rows(first: int, last: int) -> InvalidInput:
    message = (
        f"a quote opens a cell that runs to line {last}, yet each of these lines looks like a row. "
        'Remove the stray quotes, or write a cell such as "a as """a". '
        "If it is one cell after all, send the table as Excel, Parquet or JSON."
    )
    return refusal([Fault(line=first, message=message)], "malformed_row")


def count_lines(data: bytes) -> int:
    return data.count(b"\n") or data.count(b"\r")


def hinted_separator(data: bytes) -> tuple[bytes, str | None]:
    """Blank out Excel's `sep=;` line, which keeps the line numbers, and return what it said."""
    hint = _HINT.match(data)
    return (data[hint.end() :], hint[1].decode()) if hint else (data, None)


def without_row_count(data: bytes) -> tuple[bytes, list[str]]:
    """Cut off the `(30 rows)` with which SQL clients end a result, with a warning."""
    count = _ROW_COUNT.search(data, max(0, len(data) - 200))
    return (data[: count.start(1)], [f"Skipped {quote(count[1].decode())} at the end."]) if count else (data, [])


def checked(rows: Iterable[Row], width: int) -> Iterator[Row]:
    """Rows of exactly this width. Blank lines come through as no cells."""
    for row in rows:
        if len(row.cells) == width:
            yield row
        elif "".join(row.cells).strip():
            message = (
                f"the row that starts {quote(row.cells[0])} has {counted(len(row.cells), 'cell')} "
                f"for {counted(width, 'column')}. "
                "Mend the row, and quote cells that hold the separator; or set `separator` or `header`."
            )
            raise refusal([Fault(line=row.line, message=message)], "malformed_row")
        else:
            yield Row(row.line, [])
