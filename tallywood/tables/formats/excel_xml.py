"""What only the XML of an .xlsx sheet tells: how far its cells reach, and which formulas lack a result."""

import io
import re
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass
from xml.etree import ElementTree

from tallywood.errors import Fault, TooLarge
from tallywood.tables.cells import refusal, unreadable
from tallywood.tables.formats.unpack import DAMAGE, ZIP
from tallywood.tables.messages import quote

_BOOK, _LINKS = "xl/workbook.xml", "xl/_rels/workbook.xml.rels"


@dataclass(frozen=True)
class SheetXml:
    data: bytes
    asks_to_calculate: bool
    """Whether the workbook's writer left it to a spreadsheet to work out the formulas."""


def sheet_xml(data: bytes, sheet: str) -> SheetXml | None:
    """None in the other formats that the reader knows."""
    if not data.startswith(ZIP):
        return None
    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
        members = archive.namelist()
        if _BOOK not in members or _LINKS not in members:
            return None
        book, links = (ElementTree.fromstring(_read(archive, name)) for name in (_BOOK, _LINKS))
        path = _path_of(sheet, book, links)
        if path not in members:
            return None
        asks = any(each.get("fullCalcOnLoad") in ("1", "true") for each in book.iterfind("{*}calcPr"))
        return SheetXml(_read(archive, path), asks)
    except (*DAMAGE, ElementTree.ParseError) as error:
        raise unreadable("a workbook", error) from None


def _read(archive: zipfile.ZipFile, name: str) -> bytes:
    """No more than the declared size, which is what the limit was checked against."""
    with archive.open(name) as stream:
        return stream.read(archive.getinfo(name).file_size)


def _path_of(sheet: str, book: ElementTree.Element, links: ElementTree.Element) -> str:
    targets = {link.get("Id"): link.get("Target", "") for link in links}
    for entry in book.iterfind(".//{*}sheet"):
        if entry.get("name") == sheet:
            target = next((targets.get(value, "") for key, value in entry.items() if key.endswith("}id")), "")
            return target[1:] if target.startswith("/") else f"xl/{target}"
    return ""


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
