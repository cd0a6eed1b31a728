"""Reading request bodies within limits, however they are framed. A form's file is streamed to disk."""

import asyncio
import math
import zlib
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import msgspec
import numpy as np
from anyio import to_thread
from fastapi import Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel, ValidationError
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive, Scope

from tallywood.errors import Fault
from tallywood.tables.messages import quote

from ..config import Settings
from ..problems import Invalid, Oversized
from .errors import invalid_fields

Decoded = TypeVar("Decoded")
Options = TypeVar("Options", bound=BaseModel)

MAX_DEPTH = 32
INFLATED_PIECE_BYTES = 2**18
ANY_JSON = msgspec.json.Decoder()


def too_large(limit: int, setting: str) -> Oversized:
    return Oversized(
        f"The request is past the limit of {limit:,} bytes. Send less at a time, or raise TALLYWOOD_{setting}.",
        "too_large",
    )


def header(scope: Scope, wanted: bytes) -> bytes:
    for name, value in scope["headers"]:
        if name == wanted:
            return value
    return b""


class _Inflater:
    """Expands a compressed body a piece at a time, so that its reader's limit stops it before it fills the memory."""

    def __init__(self, receive: Receive, encoding: bytes) -> None:
        if encoding not in (b"gzip", b"deflate"):
            raise _undecodable(f"The Content-Encoding {quote(encoding.decode('latin-1'))} is not supported.")
        self._receive = receive
        self._stream = zlib.decompressobj(zlib.MAX_WBITS | 32)  # Takes the header of either.
        self._has_more = True

    async def receive(self) -> Message:
        await asyncio.sleep(0)  # One message can expand a thousand times, and other requests must not wait for that.
        compressed = self._stream.unconsumed_tail
        if not compressed and self._has_more:
            if (message := await self._receive())["type"] != "http.request":
                return message
            compressed, self._has_more = message.get("body", b""), message.get("more_body", False)
        try:
            piece = self._stream.decompress(compressed, INFLATED_PIECE_BYTES)
        except zlib.error:
            raise _undecodable("The body is not compressed as its Content-Encoding says.") from None
        is_cut_short = not (piece or self._has_more or self._stream.eof)
        if is_cut_short or self._stream.unused_data:
            raise _undecodable("The body is not one whole compressed stream.")
        return {"type": "http.request", "body": piece, "more_body": self._has_more or not self._stream.eof}


def _undecodable(cause: str) -> Invalid:
    return Invalid(f"{cause} Send it as gzip or deflate, or uncompressed without that header.", "invalid_encoding")


class Body:
    """A body as it arrives, decompressed. A declared length past the limit is refused unread."""

    def __init__(self, scope: Scope, receive: Receive, limit: int, setting: str, allowance: int = 0) -> None:
        """`allowance` is for what frames the limited content, such as a form's other fields."""
        encoding = header(scope, b"content-encoding").lower()
        self._receive = receive if encoding in (b"", b"identity") else _Inflater(receive, encoding).receive
        self._limit, self._setting = limit, setting
        self._room = limit + allowance
        self.has_more = True
        if int(header(scope, b"content-length") or 0) > self._room:
            raise too_large(limit, setting)

    async def read(self, at_least: float = math.inf) -> bytes:
        """That many bytes or more, or all that remain."""
        chunks, size = [], 0
        while self.has_more and size < at_least:
            message = await self._receive()
            if message["type"] == "http.disconnect":
                raise ClientDisconnect
            chunks.append(message.get("body", b""))
            self.has_more = message.get("more_body", False)
            size += len(chunks[-1])
            if size > self._room:
                raise too_large(self._limit, self._setting)
        self._room -= size
        return b"".join(chunks)


def count_bytes(body: bytes, wanted: bytes) -> int:
    """How often any of these bytes occurs. Unlike `bytes.count`, NumPy releases the GIL."""
    return sum(int(np.count_nonzero(np.frombuffer(body, np.uint8) == byte)) for byte in wanted)


def decode_json(decoder: "msgspec.json.Decoder[Decoded]", body: bytes | msgspec.Raw) -> Decoded:
    try:
        return decoder.decode(body)
    except msgspec.ValidationError as error:
        raise Invalid(f"{str(error)[:300]}. /docs describes each field.", "invalid_request") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Invalid(
            f"The body is not valid JSON: {error}. Send UTF-8 JSON, with null in place of NaN.", "invalid_json"
        ) from None
    except RecursionError:
        raise _too_deep() from None


def read_options(kind: type[Options], pairs: list[tuple[str, str]]) -> Options:
    """Options from a form or a query. `missing` may be repeated; of any other, the last counts."""
    if unknown := next((name for name, _ in pairs if name not in kind.model_fields), None):
        message = f"There is no option {quote(unknown)}. The options are {', '.join(kind.model_fields)}."
        raise Invalid(message, "invalid_request", [Fault(message=message)])
    markers = [value for name, value in pairs if name == "missing"]
    try:
        return kind.model_validate({**dict(pairs), "missing": markers} if len(markers) > 1 else dict(pairs))
    except ValidationError as error:
        raise invalid_fields(error.errors()) from None


async def receive_json(request: Request, kind: type[Options], settings: Settings) -> Options:
    """For a route that takes other bodies too, and so cannot leave this to FastAPI."""
    body = await Body(request.scope, request.receive, settings.max_request_bytes, "MAX_REQUEST_BYTES").read()
    _check_depth(document := decode_json(ANY_JSON, body))
    try:
        return kind.model_validate(document)
    except ValidationError as error:
        raise invalid_fields(error.errors()) from None


class JsonRoute(APIRoute):
    """Gives FastAPI only bodies that are strict JSON of bounded size and depth, whatever their stated type."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_checked(request: Request) -> Response:
            limit = request.app.state.runtime.backend.settings.max_request_bytes
            body = await Body(request.scope, request.receive, limit, "MAX_REQUEST_BYTES").read()
            _check_depth(decode_json(ANY_JSON, body))

            async def replay() -> Message:
                return {"type": "http.request", "body": body}

            request.scope["headers"] = [(b"content-type", b"application/json"), *request.scope["headers"]]
            return await handle(Request(request.scope, replay))

        return handle_checked if self.body_field else handle


def _check_depth(document: Any) -> None:
    level = [document]
    for _ in range(MAX_DEPTH):
        containers = (value for value in level if isinstance(value, dict | list))
        level = [item for value in containers for item in (value.values() if isinstance(value, dict) else value)]
    if level:
        raise _too_deep()


def _too_deep() -> Invalid:
    return Invalid("The JSON is nested too deeply. Send it in the shape that /docs shows.", "invalid_json")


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
