"""What only the XML of an .xlsx sheet tells: how far its cells reach, and which formulas lack a result."""

import io
import string
import zipfile
from collections.abc import Iterable, Iterator
from xml.etree import ElementTree

from tallywood.errors import Fault, InvalidInput, TooLarge
from tallywood.tables.cells import refusal, unreadable
from tallywood.tables.formats.unpack import DAMAGE, ZIP
from tallywood.tables.messages import quote

_BOOK, _LINKS = "xl/workbook.xml", "xl/_rels/workbook.xml.rels"
_ALWAYS_ALLOWED_CELLS = 10_000_000
_CELLS_PER_BYTE = 4
"""A filled cell takes some 25 bytes of XML, so this admits a sheet with one cell in a hundred filled."""

Uncalculated = dict[int, str]
"""By line, the first cell whose formula was never calculated. Scripts write them, with no result or with a 0."""


def inspect_sheet(data: bytes, sheet: str) -> Uncalculated:
    """Refuse a sheet whose few cells span a vast grid, all of which the reader would allocate; find its formulas."""
    if not data.startswith(ZIP):
        return {}
    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
        members = archive.namelist()
        if _BOOK not in members or _LINKS not in members:
            return {}
        book, links = (ElementTree.fromstring(_read(archive, name)) for name in (_BOOK, _LINKS))
        if (path := _path_of(sheet, book, links)) not in members:
            return {}
        xml = _read(archive, path)
        _check_extent(xml, sheet)
        asks_to_calculate = any(each.get("fullCalcOnLoad") in ("1", "true") for each in book.iterfind("{*}calcPr"))
        return _uncalculated(xml, asks_to_calculate) if b"f>" in xml else {}
    except InvalidInput:
        raise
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


def _filled_cells(xml: bytes) -> Iterator[tuple[str, ElementTree.Element]]:
    """With their addresses, such as B7."""
    for _, element in ElementTree.iterparse(io.BytesIO(xml)):
        if element.tag.endswith("}row"):
            yield from ((address, cell) for cell in element if len(cell) and (address := cell.get("r")))
            element.clear()


def _place(address: str) -> tuple[str, int]:
    letters = address.rstrip(string.digits)
    return letters, int(address[len(letters) :] or 1)


def _column_number(letters: str) -> int:
    return sum((ord(letter) - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters[:4])))


def _check_extent(xml: bytes, sheet: str) -> None:
    allowed = max(_ALWAYS_ALLOWED_CELLS, _CELLS_PER_BYTE * len(xml))
    start: ElementTree.XMLPullParser = ElementTree.XMLPullParser(["start"])
    start.feed(xml[:4096])
    for *_, element in start.read_events():
        if isinstance(element, ElementTree.Element) and element.tag.endswith("}dimension"):
            _, spans, end = element.get("ref", "").partition(":")
            column, row = _place(end)
            if spans and _column_number(column) * row <= allowed:
                return
    # The declared range also counts cells that are only formatted, and those cost nothing.
    columns, last_row = {"A"}, 1
    for address, _ in _filled_cells(xml):
        column, row = _place(address)
        columns.add(column)
        last_row = max(last_row, row)
    last_column = max(columns, key=_column_number)
    if _column_number(last_column) * last_row > allowed:
        raise TooLarge(
            f"The sheet {quote(sheet)} is nearly empty, yet its cells reach column {last_column[:4]} and "
            f"row {last_row:,}. Delete the stray cells outside the table."
        )


def _uncalculated(xml: bytes, asks_to_calculate: bool) -> Uncalculated:
    """A 0 counts only if no formula of the sheet has another result, and the workbook asks to be calculated."""
    empty: Uncalculated = {}
    zeros: Uncalculated = {}
    was_calculated = not asks_to_calculate
    for address, cell in _filled_cells(xml):
        if not cell[0].tag.endswith("}f"):
            continue
        result = "".join(part.text or "" for part in cell if part.tag.endswith("}v")).strip()
        gives_text = cell.get("t", "").lower().endswith("str")  # Such a result may be empty.
        if result == "0" or not (result or gives_text):
            (zeros if result else empty).setdefault(_place(address)[1], address)
        else:
            was_calculated = True
    return empty if was_calculated else zeros | empty


def check_calculated(formulas: Uncalculated, lines: Iterable[int]) -> None:
    """Refuse such a formula on any of these lines."""
    if formulas and (line := min(formulas.keys() & lines, default=None)):
        message = (
            f"the formula in {formulas[line]} was never calculated, so the workbook lacks its value. "
            "Recalculate the workbook in a spreadsheet and save it, or write values in place of formulas."
        )
        raise refusal([Fault(line=int(line), message=message)], "unreadable_file")
