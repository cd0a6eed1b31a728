"""Routes for a live model: its prediction log, outcomes, performance and replays."""

from datetime import date
from typing import Annotated, Any

import msgspec
import polars as pl
from anyio import from_thread, to_thread
from fastapi import Body, Path, Query, Request, Response

from tallywood.ensemble.model import Model
from tallywood.tables.cells import Cells
from tallywood.tables.encoding.schema import Label, Target
from tallywood.tables.formats.csv import CsvTable
from tallywood.tables.formats.json import series_of
from tallywood.tables.formats.unpack import to_utf8
from tallywood.tables.options import ReadOptions

from ...config import Settings
from ...jobs import log_dataset, replay
from ...jobs.log_dataset import LogDatasetRequest
from ...jobs.queue import Job
from ...jobs.replay import ReplayRequest
from ...problems import Conflict, Invalid, Oversized
from ...services.monitoring import outcomes, performance, prediction_log
from ...services.monitoring.outcomes import OutcomesReceived
from ...services.monitoring.performance import Performance
from ...services.monitoring.prediction_log import Logged, Logging, LoggingChange
from .. import bodies
from ..errors import problems
from ..receipts import checked_ids
from ..routing import IdempotencyKey, NameInPath, TheBackend, TheRuntime, accepted, resource
from .predict import is_csv

router = resource("/models", "Monitoring")

IdInPath = Annotated[str, Path(description="As the prediction gave it.", examples=["order-17"])]


@router.get("/{name}/logging")
def get_logging(name: NameInPath, backend: TheBackend) -> Logging:
    return prediction_log.settings(backend, name)


@router.put("/{name}/logging", responses=problems(Oversized))
def set_logging(
    name: NameInPath,
    change: Annotated[LoggingChange, Body(examples=[{"keep": "rows", "days": 30}])],
    backend: TheBackend,
) -> Logging:
    """Turn the prediction log on or off. While it is on, each prediction has an `id`."""
    return prediction_log.configure(backend, name, change)


@router.post("/{name}/log/dataset", status_code=202, responses=problems(Conflict, Oversized))
def make_log_dataset(
    name: NameInPath,
    request: Annotated[LogDatasetRequest, Body(examples=[{"name": "june"}])],
    response: Response,
    runtime: TheRuntime,
    idempotency_key: IdempotencyKey = None,
) -> Job:
    """Start making a dataset of the kept rows that have outcomes, to train the next version on."""
    runtime.recorder.flush()
    return accepted(log_dataset.submit(runtime.backend, name, request, idempotency_key), response)


@router.get("/{name}/log/{id:path}")
def get_logged(name: NameInPath, id: IdInPath, runtime: TheRuntime) -> Logged:
    """When a prediction was made, by which version, for which key, its answer, and its row if that was kept."""
    runtime.recorder.flush()
    return prediction_log.look_up(runtime.backend, name, id)


@router.delete("/{name}/log/{id:path}", status_code=204)
def erase_logged(name: NameInPath, id: IdInPath, runtime: TheRuntime) -> None:
    """Remove every prediction and outcome with this id from the storage."""
    runtime.recorder.flush()
    prediction_log.erase(runtime.backend, name, id)


class Outcome(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    id: str | int
    actual: Annotated[Label | None, msgspec.Meta(description="Null withdraws an earlier outcome.")]


class OutcomesRequest(msgspec.Struct, forbid_unknown_fields=True):
    outcomes: Annotated[list[Outcome], msgspec.Meta(min_length=1)]


OUTCOMES_DECODER = msgspec.json.Decoder(OutcomesRequest)
OUTCOMES_BODY: dict[str, Any] = {
    "application/json": {
        "schema": {"$ref": "#/components/schemas/OutcomesRequest"},
        "example": {"outcomes": [{"id": "order-17", "actual": "setosa"}]},
    },
    "text/csv": {"schema": {"type": "string"}, "example": "id,actual\norder-17,setosa\n"},
}


@router.post(
    "/{name}/outcomes",
    responses=problems(Conflict, Oversized),
    openapi_extra={"requestBody": {"required": True, "content": OUTCOMES_BODY}},
)
async def add_outcomes(name: NameInPath, request: Request, runtime: TheRuntime) -> OutcomesReceived:
    """Tell what really happened. The last outcome for an id stands. For CSV, the query takes reading options."""
    settings, model = runtime.backend.settings, (await runtime.served(name, None)).model
    body = await bodies.Body(request.scope, request.receive, settings.max_request_bytes, "MAX_REQUEST_BYTES").read()

    def add() -> OutcomesReceived:
        ids, actuals = _read_outcomes(request, body, model.target, settings)
        runtime.recorder.flush()
        return outcomes.add(runtime.backend, name, model, pl.Series(checked_ids(ids), dtype=pl.String), actuals)

    return await to_thread.run_sync(add, limiter=runtime.log_threads)


def _read_outcomes(request: Request, body: bytes, target: Target, settings: Settings) -> tuple[list[Any], Cells]:
    if not is_csv(request.scope):
        sent = bodies.decode_json(OUTCOMES_DECODER, body).outcomes
        return [each.id for each in sent], Cells({target.name: series_of([each.actual for each in sent])})
    options = bodies.read_options(ReadOptions, [("header", "true"), *request.query_params.multi_items()])
    cells = CsvTable(to_utf8(body, options.known_encoding)[0], options, settings).cells_to_answer()
    if not len(cells):
        raise Invalid("There are no outcomes. Send a line with `id` and `actual` for each.", "no_rows")
    ids = [each and each.strip() for each in cells.column("id")]
    cells.columns = {target.name: cells.column("actual")}
    return ids, cells


@router.get("/{name}/performance")
async def get_performance(
    name: NameInPath,
    runtime: TheRuntime,
    since: Annotated[date | None, Query(description="The first day, in UTC. Default: all that the log has.")] = None,
) -> Performance:
    """Traffic and metrics on the outcomes, for each version and day, and each challenger beside its champion."""

    def model_of(number: int) -> Model:
        return from_thread.run(runtime.served, name, str(number)).model

    def report() -> Performance:
        runtime.recorder.flush()
        return performance.report(runtime.backend, name, since, model_of)

    return await to_thread.run_sync(report, limiter=runtime.log_threads)


@router.post("/{name}/replay", status_code=202, responses=problems(Conflict, Oversized))
def replay_log(
    name: NameInPath,
    request: Annotated[ReplayRequest, Body(examples=[{"version": 1}])],
    response: Response,
    runtime: TheRuntime,
    idempotency_key: IdempotencyKey = None,
) -> Job:
    """Start having a version answer the kept rows. The result tells what would change, and whether for the better."""
    runtime.recorder.flush()
    return accepted(replay.submit(runtime.backend, name, request, idempotency_key), response)
