"""Every error leaves as application/problem+json (RFC 9457), but for those of the Open Inference Protocol."""

from collections.abc import Callable, Mapping, Sequence
from http import HTTPStatus
from typing import Any

import msgspec
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tallywood.errors import Fault
from tallywood.names import PATTERNS_IN_WORDS

from ..problems import Invalid, Problem, Unauthorized, Unavailable, as_problem
from . import INFERENCE_PATH

PROBLEM_TYPE = "application/problem+json"
MOST_FAULTS = 20
LONGEST_FIELD = 100
EXTRA_HEADERS = {Unauthorized.status: {"WWW-Authenticate": "Bearer"}, Unavailable.status: {"Retry-After": "1"}}


class FaultDetail(BaseModel):
    part: str | None = Field(None, description="Which file, in a dataset of several.")
    row: int | None = Field(None, description="In JSON, from 0.")
    line: int | None = Field(None, description="In a file, from 1.")
    column: str | None = None
    message: str


class ProblemDetails(BaseModel):
    status: int
    title: str
    detail: str = Field(description="The cause and the remedy.")
    code: str = Field(description="Stable, for programs to tell errors apart.")
    errors: list[FaultDetail] = []


def problems(*kinds: type[Problem]) -> dict[int | str, dict[str, Any]]:
    """These errors, as OpenAPI responses."""
    content = {PROBLEM_TYPE: {"schema": {"$ref": f"#/components/schemas/{ProblemDetails.__name__}"}}}
    return {str(kind.status): {"description": kind.__doc__, "content": content} for kind in kinds}


def problem_response(
    status: int, detail: str, code: str, faults: Sequence[Fault] = (), headers: Mapping[str, str] | None = None
) -> Response:
    body = {"status": status, "title": HTTPStatus(status).phrase, "detail": detail, "code": code}
    content = msgspec.json.encode({**body, "errors": faults} if faults else body)
    return Response(content, status, headers or EXTRA_HEADERS.get(status), PROBLEM_TYPE)


def protocol_response(
    status: int, detail: str, code: str, faults: Sequence[Fault] = (), headers: Mapping[str, str] | None = None
) -> Response:
    """The Open Inference Protocol's error, which is a 400 for any bad request."""
    status = 400 if status == Invalid.status else status
    content = msgspec.json.encode({"error": detail})
    return Response(content, status, headers or EXTRA_HEADERS.get(status), "application/json")


def invalid_fields(errors: Sequence[Mapping[str, Any]]) -> Invalid:
    """Pydantic's errors by field. They never echo the input, which may be huge or not encodable."""
    messages = [f"{_field(error)}: {_reason(error)}." for error in errors[:MOST_FAULTS]]
    detail = f"{' '.join(messages[:3])} /docs describes each field."
    return Invalid(detail, "invalid_request", [Fault(message=message) for message in messages])


def _field(error: Mapping[str, Any]) -> str:
    return ".".join(map(str, error["loc"])).removeprefix("body.")[:LONGEST_FIELD] or "body"


def _reason(error: Mapping[str, Any]) -> str:
    return PATTERNS_IN_WORDS.get(error.get("ctx", {}).get("pattern"), str(error["msg"]))


class AnswerErrors:
    """Turns whatever the wrapped application raises into a response."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = scope["type"] != "http"

        def note_start(message: Message) -> Any:
            nonlocal started
            started = True
            return send(message)

        try:
            await self._app(scope, receive, note_start)
        except ClientDisconnect:
            pass
        except Exception as error:
            if started:
                raise
            respond = protocol_response if INFERENCE_PATH.fullmatch(scope["path"]) else problem_response
            await _respond(error, respond)(scope, receive, send)


def answer_errors(app: FastAPI) -> None:
    """Take over from FastAPI's own handlers, which answer in other forms."""
    app.add_middleware(AnswerErrors)
    for kind in (HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _handle)


async def _handle(request: Request, error: Exception) -> Response:
    return _respond(error)


def _respond(error: Exception, respond: Callable[..., Response] = problem_response) -> Response:
    if isinstance(error, HTTPException):
        status = HTTPStatus(error.status_code)
        detail = f"{status.description}. /docs lists the calls."
        return respond(status.value, detail, status.name.lower(), headers=error.headers)
    problem = invalid_fields(error.errors()) if isinstance(error, RequestValidationError) else as_problem(error)
    return respond(problem.status, problem.detail, problem.code, problem.faults)
