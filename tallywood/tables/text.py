"""Bytes into text."""

import codecs
import io

import chardet

from tallywood.errors import InvalidInput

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
