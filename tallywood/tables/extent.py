"""Measuring an .xlsx sheet before it is loaded: the reader allocates every cell up to the furthest filled one."""

import re

from tallywood.errors import TooLarge
from tallywood.tables.messages import quote

_ALWAYS_ALLOWED_CELLS = 10_000_000
_CELLS_PER_BYTE = 4
"""A filled cell takes some 25 bytes of XML, so this admits a sheet with one cell in a hundred filled."""
_DECLARED_END = re.compile(rb'<(?:\w+:)?dimension ref="\w+:([A-Z]{1,3})(\d{1,7})"')
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c r="([A-Z]{1,3})(\d{1,7})"[^<>]*+(?<!/)>(?!</)')


def check_extent(xml: bytes, sheet: str) -> None:
    """Refuse a sheet whose few cells span a vast grid."""
    allowed = max(_ALWAYS_ALLOWED_CELLS, _CELLS_PER_BYTE * len(xml))
    declared = _DECLARED_END.search(xml, 0, 4096)
    if declared and _column_number(declared[1]) * int(declared[2]) <= allowed:
        return
    # The declared range also counts cells that are only formatted, and those cost nothing.
    columns, last_row = {b"A"}, 1
    for cell in _FILLED_CELL.finditer(xml):
        columns.add(cell[1])
        last_row = max(last_row, int(cell[2]))
    last_column = max(columns, key=_column_number)
    if _column_number(last_column) * last_row > allowed:
        raise TooLarge(
            f"The sheet {quote(sheet)} is nearly empty, yet its cells reach column {last_column.decode()} and "
            f"row {last_row:,}. Delete the stray cells outside the table."
        )


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))
