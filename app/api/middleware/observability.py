"""Gives every request an ID, a place in the metrics and, unless it is routine, a line in the log."""

import itertools
import logging
import re
import secrets
from http import HTTPMethod
from time import perf_counter
from typing import Any

from prometheus_client import Histogram
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ...logs import request_id
from .. import API, PREDICT_PATH
from ..bodies import header
from ..routes.system import REQUEST_SECONDS

log = logging.getLogger(__name__)

HARMLESS_ID = re.compile(rb"(?!tw_)[\w.:=+/-]{1,128}")
"""Fit for a header and a log, and not one of our keys sent in the wrong place."""
PREDICTION_ROUTES = {
    f"{API}/models/{{name}}/predict": PREDICT_PATH,
    "/v2/models/{name}/infer": re.compile(r"/v2/models/([^/]+)(?:/versions/[^/]+)?/infer/?"),
}
LOGGED_ID = re.compile(r"(/models/[^/]+/log/)(?!dataset$).+", re.DOTALL)
"""It may be someone's, and could not be erased from the server's own log."""
PROBES = frozenset(["/health", "/v2/health/live", "/v2/health/ready"])
METHODS = frozenset(HTTPMethod)
MOST_MODEL_LABELS = 200
MOST_SHORT_CUTS = 10_000
LONGEST_PATH = 300
CALLER_LEFT = 499


class Observer:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._id_format = secrets.token_hex(8).encode() + b"-%x"
        self._numbers = itertools.count()
        self._models: set[str] = set()
        self._by_path: dict[str, Histogram] = {}
        """A short cut for paths that have answered a prediction before."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, given = perf_counter(), header(scope, b"x-request-id")
        identity = given if given and HARMLESS_ID.fullmatch(given) else self._id_format % next(self._numbers)
        request_id.set(identity)
        response: Message = {"status": CALLER_LEFT, "headers": ()}

        def send_with_id(message: Message) -> Any:
            nonlocal response
            if message["type"] == "http.response.start":
                response = message
                message["headers"] = [*message.get("headers", ()), (b"x-request-id", identity)]
            return send(message)

        try:
            return await self._app(scope, receive, send_with_id)
        finally:
            if response["status"] == 200 and (series := self._by_path.get(scope["path"])):
                series.observe(perf_counter() - started)
            else:
                self._record(scope, response, perf_counter() - started)

    def _record(self, scope: Scope, response: Message, seconds: float) -> None:
        status, method = response["status"], scope["method"]
        route, model = _route(scope)
        # Labels come from fixed sets, or name a model that answered: a caller cannot make up new series.
        label = self._model_label(model) if model and status == 200 else ""
        series = REQUEST_SECONDS.labels(route, method if method in METHODS else "other", status, label)
        series.observe(seconds)
        is_routine = scope["path"] in PROBES or (status == 200 and (model or route == "/metrics"))
        level = logging.DEBUG if is_routine else logging.WARNING if status >= 500 else logging.INFO
        if log.isEnabledFor(level):
            log.log(level, "Request", extra={"fields": _fields(scope, response, seconds)})
        elif label and len(self._by_path) < MOST_SHORT_CUTS:
            self._by_path[scope["path"]] = series

    def _model_label(self, model: str) -> str:
        if len(self._models) < MOST_MODEL_LABELS:
            self._models.add(model)
        return model if model in self._models else "(other)"


def _route(scope: Scope) -> tuple[str, str | None]:
    """The path's template and, for a prediction, the model's name."""
    for template, pattern in PREDICTION_ROUTES.items():
        if match := pattern.fullmatch(scope["path"]):
            return template, match[1]
    return getattr(scope.get("route"), "path", "other"), None


def _fields(scope: Scope, response: Message, seconds: float) -> dict[str, Any]:
    """Never the query, the body or the request's headers, which may hold rows or keys."""
    fields = {
        "method": scope["method"],
        "path": LOGGED_ID.sub(r"\1{id}", scope["path"][:LONGEST_PATH]),
        "status": response["status"],
        "seconds": round(seconds, 4),
        "client": scope["client"] and scope["client"][0],
    }
    if location := header(response, b"location") if response["status"] == 202 else None:
        fields["job"] = location.decode().rpartition("/")[2]
    return fields
