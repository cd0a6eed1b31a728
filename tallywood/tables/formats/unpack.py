"""Taking a table out of gzip or zip, within the size limit, and its text out of any encoding."""

import codecs
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import IO

import chardet

from tallywood.errors import InvalidInput
from tallywood.limits import Limits
from tallywood.tables.cells import check_size, unreadable
from tallywood.tables.messages import listed

GZIP = b"\x1f\x8b"
ZIP = b"PK\x03\x04"
_TABLE_SUFFIXES = {".csv", ".tsv", ".data", ".xlsx", ".xls", ".parquet", ".json", ".jsonl", ".arff", ".gz"}
_DOCUMENT_PARTS = {"word/document.xml": "a Word document", "ppt/presentation.xml": "a presentation"}
_MOST_LAYERS = 3
DAMAGE = (OSError, EOFError, RuntimeError, ValueError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)


def unpack(data: bytes, limits: Limits) -> bytes:
    """The bytes inside any packing. A workbook is a zip too, and comes back as it is."""
    try:
        for _ in range(_MOST_LAYERS):
            inner = _unpack_once(data, limits)
            if inner is None:
                return data
            data = inner
    except InvalidInput:
        raise
    except DAMAGE as error:
        raise unreadable("an archive", error) from None
    raise InvalidInput("The file is archives within archives. Send the table itself.", "unreadable_file")


def _unpack_once(data: bytes, limits: Limits) -> bytes | None:
    if data.startswith(b"%PDF-"):
        raise _document("a PDF")
    if data.startswith(GZIP):
        return _inflate(lambda: gzip.GzipFile(fileobj=io.BytesIO(data)), limits)
    if not data.startswith(ZIP):
        return None
    archive = zipfile.ZipFile(io.BytesIO(data))
    for part, kind in _DOCUMENT_PARTS.items():
        if part in archive.namelist():
            raise _document(kind)
    if {"[Content_Types].xml", "mimetype"}.intersection(archive.namelist()):
        check_size(sum(member.file_size for member in archive.infolist()), limits)
        return None
    member = _only_table(archive.namelist())
    check_size(archive.getinfo(member).file_size, limits)
    return _inflate(lambda: archive.open(member), limits)


def _document(kind: str) -> InvalidInput:
    return InvalidInput(
        f"The file is {kind}, not a table. Copy its table into a spreadsheet, and save that as CSV or .xlsx.",
        "unreadable_file",
    )


def _inflate(open_stream: Callable[[], IO[bytes] | gzip.GzipFile], limits: Limits) -> bytes:
    """A large stream is measured before any more of it is kept, so that a refusal takes little memory."""
    with open_stream() as stream:
        start = stream.read(min(2**26, limits.max_upload_bytes + 1))
        size = len(start)
        check_size(size, limits)
        while block := stream.read(2**20):
            size += len(block)
            check_size(size, limits)
    if size == len(start):
        return start
    with open_stream() as stream:
        return stream.read(size)


def _only_table(names: list[str]) -> str:
    files = [
        name
        for name in names
        if not name.endswith("/") and not PurePosixPath(name).name.startswith(".") and "__MACOSX" not in name
    ]
    tables = [name for name in files if PurePosixPath(name).suffix.lower() in _TABLE_SUFFIXES] or files
    if len(tables) != 1:
        raise InvalidInput(f"The zip holds {listed(tables) or 'no files'}. Send one table.", "unreadable_file")
    return tables[0]


_DETECTED = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_BLOCK = 2**15


def to_utf8(data: bytes, encoding: str | None) -> tuple[bytes, list[str]]:
    """The same text in UTF-8 without a byte order mark, and a warning if its encoding was assumed."""
    found = encoding or chardet.detect(data, include_encodings=_DETECTED, max_bytes=len(data) + 1)["encoding"]
    if found is None:
        raise InvalidInput(
            "The file holds binary data, not a table. Send CSV, Excel, Parquet, JSON or ARFF, or set `encoding`.",
            "unreadable_file",
        )
    if found == "ascii" and not encoding:
        return data, []
    text, converted = io.TextIOWrapper(io.BytesIO(data), found, newline=""), io.BytesIO()
    try:
        # In pieces: as one string, a file with a single emoji would take four times its size.
        while piece := text.read(_BLOCK):
            converted.write(piece.encode())
    except UnicodeError:
        raise InvalidInput(
            f"The file is not {found} text. Set `encoding`, or save the file as UTF-8.", "unreadable_file"
        ) from None
    assumed = encoding is None and not found.lower().startswith("utf")
    warnings = [f"The text was read as {found}. Set `encoding` if letters look wrong."] if assumed else []
    return converted.getvalue().removeprefix(codecs.BOM_UTF8), warnings
