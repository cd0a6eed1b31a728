"""The prediction route. It is plain ASGI and msgspec, as a framework would cost more than the trees do."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import Annotated, Any
from urllib.parse import parse_qsl

import msgspec
import numpy as np
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from tallywood.arrays import Floats
from tallywood.ensemble.answers import PredictOptions, check_limits, predict_and_answer
from tallywood.limits import Limits
from tallywood.tables.cells import absent_columns
from tallywood.tables.encoding.schema import Encoded
from tallywood.tables.encoding.sent import Sent, from_row, sent_in_columns, sent_in_rows
from tallywood.tables.formats.csv import CsvTable
from tallywood.tables.formats.unpack import to_utf8
from tallywood.tables.options import ReadOptions

from ...problems import Invalid, Oversized
from ...services.monitoring.traffic import Answered, Receipt
from ...services.runtime import Runtime
from ...services.serving import Batcher, Served
from .. import PREDICT_PATH
from ..bodies import ANY_JSON, Body, count_bytes, decode_json, header, read_options
from ..middleware.access import is_admin, require_no_rows_shown
from ..receipts import LOG_IS_OFF, Keeper, as_records, assign
from ..workload import ENCODER, QUICK_SECONDS, SMALL_BODY_BYTES, Listing, Workload, send_whole

WHOLE_JSON_BYTES = 2 * 2**20
CONTAINERS_PER_ROW = 16
CSV_TYPES = (b"text/csv", b"text/tab-separated-values")
ID_COLUMN = "id_column"
SPELLING_OPTIONS = {"decimal", "day_first", "missing"}
OPTION_NAMES = frozenset(PredictOptions.__struct_fields__)
OPTIONS_OF = attrgetter(*OPTION_NAMES)
NO_OPTIONS = PredictOptions()
DEFAULTS = OPTIONS_OF(NO_OPTIONS)


class PredictRequest(PredictOptions, frozen=True, kw_only=True, forbid_unknown_fields=True):
    rows: Annotated[list[Any], msgspec.Meta(description="Objects of column names and values.", min_length=1)]
    ids: Annotated[list[str | int] | None, msgspec.Meta(description="For the log: your own id for each row.")] = None


class RawPredictRequest(PredictRequest, frozen=True, kw_only=True):
    rows: Annotated[list[msgspec.Raw], msgspec.Meta(min_length=1)]


REQUEST_DECODER = msgspec.json.Decoder(PredictRequest)
RAW_REQUEST_DECODER = msgspec.json.Decoder(RawPredictRequest)

Query = list[tuple[str, str]]


class Predictions:
    """Answers predictions, and passes every other request on."""

    def __init__(self, app: ASGIApp, runtime: Runtime, workload: Workload) -> None:
        self._app = app
        self._runtime = runtime
        self._workload = workload
        self._settings = runtime.backend.settings
        self._report = runtime.traffic.report
        self._batcher = Batcher(lambda model, matrix: predict_and_answer(model, matrix, NO_OPTIONS, self._settings))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        match = PREDICT_PATH.fullmatch(scope.get("path", ""))
        if match is None or scope["type"] != "http":
            return await self._app(scope, receive, send)
        if scope["method"] != "POST":
            raise HTTPException(405, headers={"Allow": "POST"})
        version, query = _split_query(scope["query_string"]) if scope["query_string"] else (None, [])
        served, keeper = await assign(self._runtime, scope, match[1], version)
        body = Body(scope, receive, self._settings.max_prediction_bytes, "MAX_PREDICTION_BYTES")
        start = await body.read(SMALL_BODY_BYTES + 1)
        if (as_csv := is_csv(scope)) or len(start) > SMALL_BODY_BYTES:
            read = partial(self._read_csv if as_csv else self._read_large_json, served, keeper, is_admin(scope), query)
            return await self._workload.read_and_answer(read, start, body, receive, send)

        request = self._decode(REQUEST_DECODER, start, query)
        encoded = served.model.schema.encode_rows(request.rows)
        receipt = _json_receipt(keeper, request, request.rows, len(start), encoded)
        if OPTIONS_OF(request) != DEFAULTS or len(request.rows) * served.row_seconds > QUICK_SECONDS:
            listing = self._listing(served, is_admin(scope), encoded, request, receipt, sent_in_rows(request.rows))
            return await self._workload.answer(listing, receive, send)
        response = _heading(served, encoded)
        predicted, response["predictions"] = await self._batcher.run(served.model, encoded.matrix)
        if receipt:
            _identify(response["predictions"], receipt.ids)
        self._report(Answered(served, encoded.matrix, predicted, receipt))
        return await send_whole(send, ENCODER.encode(response))

    def _decode(self, decoder: "msgspec.json.Decoder[Any]", body: bytes, query: Query) -> PredictRequest:
        request = decode_json(decoder, body)
        if len(request.rows) > self._settings.max_prediction_rows:
            raise self._too_many_rows()
        if not query:
            return request
        options = _query_options(query)
        return msgspec.structs.replace(request, **{name: getattr(options, name) for name, _ in query})

    def _read_large_json(
        self, served: Served, keeper: Keeper | None, admin: bool, query: Query, body: bytes
    ) -> Listing:
        # Decoded, `{},` or `1,` takes twenty times its size, so millions of them are refused while still bytes.
        most = CONTAINERS_PER_ROW * self._settings.max_prediction_rows
        if len(body) > most and max(count_bytes(body, b"{["), _count_unnamed_values(body)) > most:
            raise self._too_many_rows()
        if len(body) <= WHOLE_JSON_BYTES:
            request = self._decode(REQUEST_DECODER, body, query)
            rows: Any = request.rows
        else:
            request = self._decode(RAW_REQUEST_DECODER, body, query)
            rows = _DecodedRows(request.rows)
        options = msgspec.structs.replace(request, rows=[])
        encoded = served.model.schema.encode_rows(rows)
        receipt = _json_receipt(keeper, request, rows, len(body), encoded)
        return self._listing(served, admin, encoded, options, receipt, sent_in_rows(rows))

    def _read_csv(self, served: Served, keeper: Keeper | None, admin: bool, query: Query, body: bytes) -> Listing:
        id_column = dict(query).get(ID_COLUMN)
        reading = read_options(ReadOptions, [pair for pair in query if pair[0] not in (*OPTION_NAMES, ID_COLUMN)])
        options = _query_options([pair for pair in query if pair[0] in OPTION_NAMES])
        encoded, receipt = served.model.schema.encode_csv(body, reading, self._settings), None
        rows = _CsvRows(served, body, reading, self._settings, id_column)
        if keeper:
            spelling = (
                reading.model_dump_json(include=SPELLING_OPTIONS, exclude_none=True) if reading.respells else None
            )
            receipt = keeper.receipt(rows.ids(), len(encoded.matrix), rows, len(body), spelling)
        elif id_column:
            encoded.warnings.append(LOG_IS_OFF)
        return self._listing(served, admin, encoded, options, receipt, sent_in_columns(rows.columns))

    def _listing(
        self,
        served: Served,
        admin: bool,
        encoded: Encoded,
        options: PredictOptions,
        receipt: Receipt | None,
        sent: Sent,
    ) -> Listing:
        def predictions(rows: slice) -> list[Any]:
            predicted, answers = predict_and_answer(
                served.model,
                matrix[rows],
                options,
                self._settings,
                self._settings.threads,
                not admin,
                from_row(rows.start, sent),
            )
            slices.append(predicted)
            if receipt:
                _identify(answers, receipt.ids[rows])
            return answers

        def report() -> None:
            self._report(Answered(served, matrix, np.concatenate(slices), receipt))

        slices: list[Floats] = []
        if not admin:
            require_no_rows_shown(served.model, options)
        matrix = encoded.matrix
        check_limits(served.model, len(matrix), options, self._settings)
        cost = served.row_cost(options)
        return Listing(_heading(served, encoded), "predictions", len(matrix), cost, predictions, when_whole=report)

    def _too_many_rows(self) -> Oversized:
        return Oversized(
            f"The request has more than {self._settings.max_prediction_rows:,} rows or nested values. "
            "Send fewer at a time, or upload them as a dataset and score that.",
            "too_many_rows",
        )


class _DecodedRows(Sequence[Any]):
    """Decodes each row as it is read. All at once, they would hold the GIL and ten times the body's memory."""

    def __init__(self, rows: list[msgspec.Raw]) -> None:
        self._rows = rows

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return _DecodedRows(self._rows[index])
        return decode_json(ANY_JSON, self._rows[index])


@dataclass(frozen=True)
class _CsvRows:
    """Parsed again when the log is flushed or a reason needs a cell, and not for every caller."""

    served: Served
    body: bytes
    reading: ReadOptions
    limits: Limits
    id_column: str | None

    def ids(self) -> list[str] | None:
        if self.id_column is None:
            return None
        if self.id_column not in (columns := self.columns()):
            raise absent_columns([self.id_column], list(columns))
        return [cell and cell.strip() for cell in columns[self.id_column]]

    def __iter__(self) -> Iterator[dict[str, Any]]:
        is_only_an_id = self.id_column not in self.served.model.schema.encoder.names
        left_out = self.id_column if is_only_an_id else None
        return as_records({name: cells for name, cells in self.columns().items() if name != left_out})

    def columns(self) -> Mapping[str, Iterable[str]]:
        data = to_utf8(self.body, self.reading.known_encoding)[0]
        table = CsvTable(data, self.reading, self.limits, self.served.model.schema.encoder)
        return table.few_texts() or table.cells_to_answer().columns


def is_csv(scope: Scope) -> bool:
    return header(scope, b"content-type").lower().startswith(CSV_TYPES)


def _json_receipt(
    keeper: Keeper | None, request: PredictRequest, rows: Sequence[Any], body_bytes: int, encoded: Encoded
) -> Receipt | None:
    if keeper:
        return keeper.receipt(request.ids, len(rows), rows, body_bytes)
    if request.ids is not None:
        encoded.warnings.append(LOG_IS_OFF)
    return None


def _identify(predictions: list[Any], ids: list[str]) -> None:
    for prediction, its_id in zip(predictions, ids, strict=True):
        prediction.id = its_id


def _count_unnamed_values(body: bytes) -> int:
    """Roughly, and never many for rows whose texts hold a comma or two."""
    return count_bytes(body, b",") - 4 * count_bytes(body, b":")


def _heading(served: Served, encoded: Encoded) -> dict[str, Any]:
    warnings = encoded.warnings + served.fences.warnings(encoded.matrix)
    return {"model": served.name, "version": served.version, "warnings": warnings}


def _split_query(text: bytes) -> tuple[str | None, Query]:
    """The version asked for, and the other options."""
    pairs = parse_qsl(text.decode(errors="replace"))
    return dict(pairs).get("version"), [pair for pair in pairs if pair[0] != "version"]


def _query_options(query: Query) -> PredictOptions:
    if not OPTION_NAMES.issuperset(dict(query)):
        known = ", ".join(["version", *PredictOptions.__struct_fields__])
        raise Invalid(f"The query has an unknown option. With a JSON body it takes: {known}.", "invalid_request")
    try:
        return msgspec.convert(dict(query), PredictOptions, strict=False)
    except msgspec.ValidationError as error:
        raise Invalid(f"In the query: {error}. /docs describes each option.", "invalid_request") from None
