"""The XML of an .xlsx sheet, for what the reader does not tell: how far its cells reach, and which are formulas."""

import io
import zipfile
from dataclasses import dataclass
from xml.etree import ElementTree

from tallywood.tables.archives import DAMAGE, ZIP
from tallywood.tables.cells import unreadable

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
