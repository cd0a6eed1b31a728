"""The prediction route. It is plain ASGI and msgspec, as a framework would cost more than the trees do."""

from operator import attrgetter
from typing import Annotated, Any
from urllib.parse import parse_qsl

import msgspec
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from tallywood.ensemble.answers import PredictOptions, answer
from tallywood.tables.options import ReadOptions
from tallywood.tables.schema import Encoded

from ..problems import Invalid, Oversized
from ..services.runtime import Runtime
from ..services.serving import SMALL_BODY_BYTES, Batcher, Served
from . import PREDICT_PATH
from .bodies import Body, decode_json, header, read_options

WALKS_PER_VOTE = 20
CONTAINERS_PER_ROW = 16
CSV_TYPES = (b"text/csv", b"text/tab-separated-values")
OPTION_NAMES = frozenset(PredictOptions.__struct_fields__)
OPTIONS_OF = attrgetter(*OPTION_NAMES)
NO_OPTIONS = PredictOptions()
DEFAULTS = OPTIONS_OF(NO_OPTIONS)


class PredictRequest(PredictOptions, frozen=True, kw_only=True, forbid_unknown_fields=True):
    rows: Annotated[list[Any], msgspec.Meta(description="Objects of column names and values.", min_length=1)]


REQUEST_DECODER = msgspec.json.Decoder(PredictRequest)
ENCODER = msgspec.json.Encoder()


class Predictions:
    """Answers predictions, and passes every other request on."""

    def __init__(self, app: ASGIApp, runtime: Runtime) -> None:
        self._app = app
        self._runtime = runtime
        self._settings = runtime.backend.settings
        self._batcher = Batcher(lambda model, matrix: answer(model, matrix, NO_OPTIONS, self._settings))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        match = PREDICT_PATH.fullmatch(scope.get("path", ""))
        if match is None or scope["type"] != "http":
            return await self._app(scope, receive, send)
        if scope["method"] != "POST":
            raise HTTPException(405, headers={"Allow": "POST"})
        version, query = _split_query(scope["query_string"]) if scope["query_string"] else (None, [])
        served = await self._runtime.served(match[1], version)
        body = await Body(scope, receive, self._settings.max_prediction_bytes, "MAX_PREDICTION_BYTES").read()

        if header(scope, b"content-type").lower().startswith(CSV_TYPES):
            content = await self._runtime.in_thread(self._answer_csv, served, body, query)
        elif len(body) > SMALL_BODY_BYTES:
            content = await self._runtime.in_thread(self._answer_large_json, served, body, query)
        elif not _is_quick(served, request := self._decode(body, query)):
            content = await self._runtime.in_thread(self._answer_rows, served, request)
        elif OPTIONS_OF(request) != DEFAULTS:
            content = self._answer_rows(served, request)
        else:
            matrix, warnings = served.model.schema.encode_rows(request.rows)
            content = _response(served, warnings, await self._batcher.run(served.model, matrix))

        headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(content))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        return await send({"type": "http.response.body", "body": content})

    def _decode(self, body: bytes, query: list[tuple[str, str]]) -> PredictRequest:
        request = decode_json(REQUEST_DECODER, body)
        if len(request.rows) > self._settings.max_prediction_rows:
            raise self._too_many_rows()
        if not query:
            return request
        options = _query_options(query)
        return msgspec.structs.replace(request, **{name: getattr(options, name) for name, _ in query})

    def _answer_large_json(self, served: Served, body: bytes, query: list[tuple[str, str]]) -> bytes:
        # Decoded, `{},` takes twenty times its size, so millions of them are refused while still bytes.
        most = CONTAINERS_PER_ROW * self._settings.max_prediction_rows
        if len(body) > most and body.count(b"{") + body.count(b"[") > most:
            raise self._too_many_rows()
        return self._answer_rows(served, self._decode(body, query))

    def _answer_csv(self, served: Served, body: bytes, query: list[tuple[str, str]]) -> bytes:
        reading = read_options(ReadOptions, [pair for pair in query if pair[0] not in OPTION_NAMES])
        options = _query_options([pair for pair in query if pair[0] in OPTION_NAMES])
        return self._answer(served, served.model.schema.encode_csv(body, reading, self._settings), options)

    def _answer_rows(self, served: Served, request: PredictRequest) -> bytes:
        return self._answer(served, served.model.schema.encode_rows(request.rows), request)

    def _answer(self, served: Served, encoded: Encoded, options: PredictOptions) -> bytes:
        predictions = answer(served.model, encoded.matrix, options, self._settings, self._settings.threads)
        return _response(served, encoded.warnings, predictions)

    def _too_many_rows(self) -> Oversized:
        return Oversized(
            f"The request has more than {self._settings.max_prediction_rows:,} rows or nested values. "
            "Send fewer at a time, or upload them as a dataset and score that.",
            "too_many_rows",
        )


def _response(served: Served, warnings: list[str], predictions: list[Any]) -> bytes:
    return ENCODER.encode(
        {"model": served.name, "version": served.version, "warnings": warnings, "predictions": predictions}
    )


def _is_quick(served: Served, request: PredictRequest) -> bool:
    walks_per_tree = len(request.rows) * (WALKS_PER_VOTE if request.votes else 1)
    return served.is_quick(walks_per_tree) and not (request.paths or request.explain)


def _split_query(text: bytes) -> tuple[str | None, list[tuple[str, str]]]:
    """The version asked for, and the other options."""
    pairs = parse_qsl(text.decode(errors="replace"))
    return dict(pairs).get("version"), [pair for pair in pairs if pair[0] != "version"]


def _query_options(query: list[tuple[str, str]]) -> PredictOptions:
    if not OPTION_NAMES.issuperset(dict(query)):
        known = ", ".join(["version", *PredictOptions.__struct_fields__])
        raise Invalid(f"The query has an unknown option. With a JSON body it takes: {known}.", "invalid_request")
    try:
        return msgspec.convert(dict(query), PredictOptions, strict=False)
    except msgspec.ValidationError as error:
        raise Invalid(f"In the query: {error}. /docs describes each option.", "invalid_request") from None
