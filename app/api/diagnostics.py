"""Routes that tell which model to use and how far to trust it."""

from typing import Annotated

from fastapi import Body, Response
from fastapi.responses import StreamingResponse

from app.api.downloads import TABLE_RESPONSES, download_table
from app.api.errors import problems
from app.api.routing import IdempotencyKey, NameInPath, TheBackend, VersionInPath, accepted, resource
from app.problems import Conflict, Oversized
from app.services import diagnostics
from app.services.diagnostics import ComparisonRequest, DependenceRequest, EvaluateRequest
from app.services.jobs import Job
from app.storage import PredictionKind, TableFormat

router = resource("", "Diagnostics")

COMPARISON_EXAMPLE = {
    "dataset": "iris",
    "target": "species",
    "candidates": [{"algorithm": "flt"}, {"algorithm": "random_forest", "params": {"max_depth": 1}}],
}


@router.post("/models/{name}/evaluate", status_code=202, responses=problems(Conflict, Oversized))
def evaluate_model(
    name: NameInPath,
    request: Annotated[EvaluateRequest, Body(examples=[{"dataset": "iris"}])],
    response: Response,
    backend: TheBackend,
    idempotency_key: IdempotencyKey = None,
) -> Job:
    """Start scoring a version on other labelled rows. The metrics are then in the job's `result`."""
    return accepted(diagnostics.evaluate(backend, name, request, idempotency_key), response)


@router.post("/models/{name}/dependence", status_code=202, responses=problems(Conflict, Oversized))
def trace_dependence(
    name: NameInPath,
    request: Annotated[DependenceRequest, Body(examples=[{"column": "petal_length"}])],
    response: Response,
    backend: TheBackend,
    idempotency_key: IdempotencyKey = None,
) -> Job:
    """Start tracing the mean prediction as one column varies. The curve is then in the job's `result`."""
    return accepted(diagnostics.trace_dependence(backend, name, request, idempotency_key), response)


@router.post("/comparisons", status_code=202, responses=problems(Conflict, Oversized))
def compare_candidates(
    request: Annotated[ComparisonRequest, Body(examples=[COMPARISON_EXAMPLE])],
    response: Response,
    backend: TheBackend,
    idempotency_key: IdempotencyKey = None,
) -> Job:
    """Start cross-validating candidates on the same folds. Scores and a verdict are then in the job's `result`."""
    return accepted(diagnostics.compare(backend, request, idempotency_key), response)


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
    return download_table(diagnostics.open_predictions(backend, name, version, kind, format), kind, format)
