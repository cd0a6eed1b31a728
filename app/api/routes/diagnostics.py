"""Routes that tell which model to use and how far to trust it."""

from typing import Annotated

from fastapi import Body, Response
from fastapi.responses import StreamingResponse

from ...jobs import compare, dependence, evaluate
from ...jobs.compare import ComparisonRequest
from ...jobs.dependence import DependenceRequest
from ...jobs.evaluate import EvaluateRequest
from ...jobs.queue import Job
from ...problems import Conflict, Oversized
from ...services import registry
from ...storage import PredictionKind, TableFormat
from ..errors import problems
from ..routing import (
    TABLE_RESPONSES,
    IdempotencyKey,
    NameInPath,
    TheBackend,
    VersionInPath,
    accepted,
    download_table,
    resource,
)

router = resource("", "Diagnostics")

COMPARISON_EXAMPLE = {
    "dataset": "iris",
    "target": "species",
    "candidates": [{"algorithm": "flt"}, {"algorithm": "random_forest", "params": {"max_depth": 1}}],
}


@router.post("/models/{name}/evaluate", status_code=202, responses=problems(Conflict, Oversized))
def evaluate_model(
    name: NameInPath,
    request: Annotated[EvaluateRequest, Body(examples=[{"dataset": "iris"}, {"dataset": "iris", "by": "species"}])],
    response: Response,
    backend: TheBackend,
    idempotency_key: IdempotencyKey = None,
) -> Job:
    """Start scoring a version on other labelled rows. The metrics are then in the job's `result`."""
    return accepted(evaluate.submit(backend, name, request, idempotency_key), response)


@router.post("/models/{name}/dependence", status_code=202, responses=problems(Conflict, Oversized))
def trace_dependence(
    name: NameInPath,
    request: Annotated[DependenceRequest, Body(examples=[{"column": "petal_length"}])],
    response: Response,
    backend: TheBackend,
    idempotency_key: IdempotencyKey = None,
) -> Job:
    """Start tracing the mean prediction as one column varies. The curve is then in the job's `result`."""
    return accepted(dependence.submit(backend, name, request, idempotency_key), response)


@router.post("/comparisons", status_code=202, responses=problems(Conflict, Oversized))
def compare_candidates(
    request: Annotated[ComparisonRequest, Body(examples=[COMPARISON_EXAMPLE])],
    response: Response,
    backend: TheBackend,
    idempotency_key: IdempotencyKey = None,
) -> Job:
    """Start cross-validating candidates on the same folds. Scores and a verdict are then in the job's `result`."""
    return accepted(compare.submit(backend, request, idempotency_key), response)


@router.get(
    "/models/{name}/versions/{version}/predictions", response_class=StreamingResponse, responses=TABLE_RESPONSES
)
def download_predictions(
    name: NameInPath,
    version: VersionInPath,
    backend: TheBackend,
    kind: PredictionKind = "out_of_sample",
    format: TableFormat = "csv",
) -> StreamingResponse:
    """Labelled rows, each predicted by a model or by members that had not trained on it."""
    return download_table(registry.open_predictions(backend, name, version, kind, format), kind, format)
