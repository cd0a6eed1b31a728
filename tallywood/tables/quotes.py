"""Telling a cell with line breaks from the rows between two stray quotes. Both are valid CSV."""

from collections.abc import Sequence

from tallywood.tables.header import kind_of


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
