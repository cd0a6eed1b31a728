"""Formulas that were never calculated. Scripts write them, with no result or with a 0 in its place."""

import re
from collections.abc import Iterable

from tallywood.errors import Fault
from tallywood.tables.cells import refusal
from tallywood.tables.sheet_xml import SheetXml

_FORMULA = re.compile(
    rb'<(?:\w+:)?c r="(?P<column>[A-Z]{1,3})(?P<line>\d{1,7})"(?P<attributes>[^<>]*+)>\s*+'
    rb"<(?:\w+:)?f\b[^<>]*+>[^<>]*+(?:</(?:\w+:)?f>\s*+)?+(?:<(?:\w+:)?v\b[^<>]*+>(?P<result>[^<>]*+))?"
)

Uncalculated = dict[int, str]
"""By line, the column of its first such cell."""


def uncalculated_formulas(sheet: SheetXml) -> Uncalculated:
    """A 0 counts only if no formula of the sheet has another result, and the workbook asks to be calculated."""
    empty: Uncalculated = {}
    zeros: Uncalculated = {}
    was_calculated = not sheet.asks_to_calculate
    for formula in _FORMULA.finditer(sheet.data) if b"f>" in sheet.data else ():
        result = (formula["result"] or b"").strip()
        gives_text = b'str"' in formula["attributes"].lower()  # Such a result may be empty.
        if result == b"0" or not (result or gives_text):
            (zeros if result else empty).setdefault(int(formula["line"]), formula["column"].decode())
        else:
            was_calculated = True
    return empty if was_calculated else zeros | empty


def check_calculated(formulas: Uncalculated, lines: Iterable[int]) -> None:
    """Refuse such a formula on any of these lines."""
    if formulas and (line := min(formulas.keys() & lines, default=None)):
        message = (
            f"the formula in {formulas[line]}{line} was never calculated, so the workbook lacks its value. "
            "Recalculate the workbook in a spreadsheet and save it, or write values in place of formulas."
        )
        raise refusal([Fault(line=int(line), message=message)], "unreadable_file")
