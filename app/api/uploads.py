"""Streaming a multipart form's file to disk."""

import asyncio
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from anyio import to_thread
from fastapi import Request
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from app.api.bodies import Body, too_large
from app.config import Settings
from app.problems import Invalid

FILE_FIELD = "file"
MOST_PARTS = 100
BATCH_BYTES = 2**20
"""One batch is written while the next arrives. Smaller ones spend more on waking the thread than on writing."""


@dataclass
class Form:
    fields: list[tuple[str, str]] = field(default_factory=list)
    filename: str = ""


async def receive_form(request: Request, destination: Path, settings: Settings) -> Form:
    """Write the part named `file` to `destination`, and return the rest."""
    _, parameters = parse_options_header(request.headers.get("content-type"))
    if not parameters.get(b"boundary"):
        raise _malformed("The request is not a multipart form.")
    limit, allowance = settings.max_upload_bytes, settings.max_request_bytes
    body = Body(request.scope, request.receive, limit, "MAX_UPLOAD_BYTES", allowance)
    try:
        with destination.open("wb") as file:
            reader = _FormReader(parameters[b"boundary"], file, settings)
            batch = await body.read(BATCH_BYTES)
            while batch:
                writing = asyncio.create_task(to_thread.run_sync(reader.parser.write, batch))
                try:
                    batch = await body.read(BATCH_BYTES)
                finally:
                    await writing
            return reader.finish()
    except FormParserError:
        raise _malformed("The multipart form is malformed.") from None


class _FormReader:
    def __init__(self, boundary: bytes, file: BinaryIO, settings: Settings) -> None:
        self._file = file
        self._settings = settings
        self._form = Form()
        self._header, self._value = bytearray(), bytearray()
        self._name = ""
        self._parts = self._files = self._text_bytes = 0
        self._is_complete = False
        self.parser = MultipartParser(
            boundary,
            {
                "on_header_field": lambda data, start, end: self._keep(self._header, data[start:end]),
                "on_header_value": lambda data, start, end: self._keep(self._value, data[start:end]),
                "on_header_end": self._end_header,
                "on_part_data": self._take_data,
                "on_part_end": self._end_part,
                "on_end": self._end,
            },
        )

    def finish(self) -> Form:
        if not self._is_complete:
            raise _malformed("The form was cut short.")
        if self._files != 1:
            raise _malformed(f"The form has {self._files} parts named `{FILE_FIELD}`.")
        return self._form

    def _keep(self, buffer: bytearray, data: bytes) -> None:
        self._text_bytes += len(data)
        if self._text_bytes > self._settings.max_request_bytes:
            raise too_large(self._settings.max_request_bytes, "MAX_REQUEST_BYTES")
        buffer += data

    def _end_header(self) -> None:
        if self._header.lower() == b"content-disposition":
            _, options = parse_options_header(bytes(self._value))
            self._name = options.get(b"name", b"").decode(errors="replace")
            if self._name == FILE_FIELD:
                self._form.filename = options.get(b"filename", b"").decode(errors="replace")
        self._header.clear()
        self._value.clear()

    def _take_data(self, data: bytes, start: int, end: int) -> None:
        if self._name != FILE_FIELD:
            self._keep(self._value, data[start:end])
            return
        if self._file.tell() + end - start > self._settings.max_upload_bytes:
            raise too_large(self._settings.max_upload_bytes, "MAX_UPLOAD_BYTES")
        self._file.write(memoryview(data)[start:end])

    def _end_part(self) -> None:
        self._parts += 1
        if self._parts > MOST_PARTS:
            raise _malformed(f"The form has over {MOST_PARTS} parts.")
        if self._name == FILE_FIELD:
            self._files += 1
        elif self._value:  # Browsers send the fields that were left blank.
            self._form.fields.append((self._name, self._value.decode(errors="replace")))
        self._name = ""
        self._value.clear()

    def _end(self) -> None:
        self._is_complete = True


def _malformed(cause: str) -> Invalid:
    return Invalid(f"{cause} Send one file as the part `file`, as `curl -F file=@table.csv` does.", "invalid_form")
