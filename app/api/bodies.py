"""Reading request bodies within limits, however they are framed."""

from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any, TypeVar

import msgspec
from fastapi import Request, Response
from fastapi.routing import APIRoute
from pydantic import ValidationError
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive, Scope

from app.api.errors import invalid_fields
from app.problems import Invalid, Oversized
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


async def chunks(scope: Scope, receive: Receive, limit: int, refusal: Callable[[], Oversized]) -> AsyncIterator[bytes]:
    """The body as it arrives. A declared length past the limit is refused unread."""
    if int(header(scope, b"content-length") or 0) > limit:
        raise refusal()
    size, more = 0, True
    while more:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        chunk, more = message.get("body", b""), message.get("more_body", False)
        size += len(chunk)
        if size > limit:
            raise refusal()
        yield chunk


async def read_body(scope: Scope, receive: Receive, limit: int, setting: str) -> bytes:
    return b"".join([chunk async for chunk in chunks(scope, receive, limit, lambda: too_large(limit, setting))])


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
            body = await read_body(request.scope, request.receive, limit, "MAX_REQUEST_BYTES")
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
