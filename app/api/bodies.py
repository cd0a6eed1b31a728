"""Reading request bodies within limits, however they are framed."""

import math
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

import msgspec
from fastapi import Request, Response
from fastapi.routing import APIRoute
from pydantic import ValidationError
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive, Scope

from app.api.errors import invalid_fields
from app.problems import Invalid, Oversized
from tallywood.errors import Fault
from tallywood.tables.messages import quote
from tallywood.tables.options import ReadOptions

Decoded = TypeVar("Decoded")
Options = TypeVar("Options", bound=ReadOptions)

MAX_DEPTH = 32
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


class Body:
    """A body as it arrives. A declared length past the limit is refused unread."""

    def __init__(self, scope: Scope, receive: Receive, limit: int, setting: str, allowance: int = 0) -> None:
        """`allowance` is for what frames the limited content, such as a form's other fields."""
        self._receive = receive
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


def decode_json(decoder: "msgspec.json.Decoder[Decoded]", body: bytes) -> Decoded:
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
    """Reading options from a form or a query. `missing` may be repeated; of any other, the last counts."""
    if unknown := next((name for name, _ in pairs if name not in kind.model_fields), None):
        message = f"There is no option {quote(unknown)}. Those for reading are {', '.join(ReadOptions.model_fields)}."
        raise Invalid(message, "invalid_request", [Fault(message=message)])
    markers = [value for name, value in pairs if name == "missing"]
    try:
        return kind.model_validate({**dict(pairs), "missing": markers} if len(markers) > 1 else dict(pairs))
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
