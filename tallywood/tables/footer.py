"""Telling totals and notes from data among the last rows of a table."""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import islice, pairwise

from tallywood.tables.header import kind_of

_MOST_ROWS = 30
FEWEST_TOTALLED = 2
"""The first rows of a table are data, whatever they say."""
_TOTAL = re.compile(
    r"(?:(?:grand )?totals?|sum|summe|gesamt(?:summe|ergebnis)?|total g[eé]n[eé]ral|totaal|totale):?", re.IGNORECASE
)
_STATISTIC = re.compile(r"(?:average|avg|mean|median|min|minimum|max|maximum|count):?", re.IGNORECASE)
_EXTREMES = ("max", "min")
_NOTE = re.compile(r"(?:sources?|notes?):", re.IGNORECASE)


def footer_lines(upwards: Iterable[tuple[int, Sequence[object]]], is_unique: Callable[[int, str], bool]) -> list[int]:
    """The lines of the totals and notes, given the line and cells of each filled row from the last one up.

    `is_unique` says whether a text is in only one row of the column at a position.
    """
    candidates: list[int] = []
    n_sure = n_extremes = 0
    for (line, cells), (line_above, above) in pairwise(islice(upwards, _MOST_ROWS)):
        found = footer_label(cells)
        if found is None or not is_unique(*found):
            break
        candidates.append(line)
        label = found[1].strip()
        # Max and Min are also people, unless one comes with the other.
        n_extremes += label.lower() in _EXTREMES
        if n_extremes == 1 and label.lower() in _EXTREMES and not _holds_extreme(above):
            continue
        # A statistic or a phrase may be data, unless it stands apart or goes with a total.
        with_total = n_sure == len(candidates) - 1 > 0 and _STATISTIC.fullmatch(label)
        is_apart = line > line_above + 1 + sum(cell.count("\n") for cell in above if isinstance(cell, str))
        # Of two columns, a lone phrase is as likely a row that has no target yet.
        if _TOTAL.fullmatch(label) or _NOTE.match(label) or (is_apart and len(cells) > 2) or with_total:
            n_sure = len(candidates)
    return sorted(candidates[:n_sure])


def _holds_extreme(cells: Sequence[object]) -> bool:
    return any(str(cell).strip().lower() in _EXTREMES for cell in cells)


def footer_label(cells: Sequence[object]) -> tuple[int, str] | None:
    """A word such as Total that is the row's only text, or a phrase that is all of the row, with its position."""
    texts = {at: cell for at, cell in enumerate(cells) if isinstance(cell, str) and cell.strip()}
    if len(cells) < 2:
        return None
    for at, text in texts.items():
        if _TOTAL.fullmatch(text.strip()) or _STATISTIC.fullmatch(text.strip()):
            return (at, text) if sum(kind_of(each.strip()) == "text" for each in texts.values()) == 1 else None
    is_alone = list(texts) == [0] and all(cell is None or isinstance(cell, str) for cell in cells)
    return (0, texts[0]) if is_alone and " " in texts[0].strip() and kind_of(texts[0].strip()) == "text" else None


def footer_warning(lines: Sequence[int]) -> str:
    where = f"line {lines[0]}" if len(lines) == 1 else f"lines {lines[0]} to {lines[-1]}"
    return f"Skipped the notes or totals on {where}."
