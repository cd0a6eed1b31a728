"""Bytes into text."""

import codecs

import chardet

from tallywood.errors import InvalidInput

_DETECTED = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")


def to_utf8(data: bytes, encoding: str | None) -> tuple[bytes, list[str]]:
    """The same text in UTF-8 without a byte order mark, and a warning if its encoding was assumed."""
    if encoding is None and data.isascii() and b"\0" not in data:
        return data, []
    found = encoding or chardet.detect(data, include_encodings=_DETECTED, max_bytes=len(data))["encoding"]
    if found is None:
        raise InvalidInput(
            "The file holds binary data, not a table. Send CSV, Excel, Parquet, JSON or ARFF, or set `encoding`.",
            "unreadable_file",
        )
    try:
        data = data.decode(found).encode().removeprefix(codecs.BOM_UTF8)
    except UnicodeError:
        raise InvalidInput(
            f"The file is not {found} text. Set `encoding`, or save the file as UTF-8.", "unreadable_file"
        ) from None
    assumed = encoding is None and not found.lower().startswith("utf")
    return data, [f"The text was read as {found}. Set `encoding` if letters look wrong."] if assumed else []
