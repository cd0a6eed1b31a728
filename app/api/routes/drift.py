"""Routes for drift."""

from contextlib import suppress
from datetime import date
from typing import Annotated

from fastapi import Body, Query, Response

from ...jobs import drift_reference
from ...jobs.drift_reference import ReferenceRequest
from ...jobs.queue import Job
from ...problems import Conflict, Oversized, StorageFull
from ...services.monitoring import drift
from ...services.monitoring.drift import RECENT_DAYS, Drift
from ..errors import problems
from ..routing import IdempotencyKey, NameInPath, TheBackend, TheRuntime, accepted, resource

router = resource("/models", "Monitoring")


@router.get("/{name}/drift", responses=problems(Conflict))
def get_drift(
    name: NameInPath,
    runtime: TheRuntime,
    version: Annotated[str | None, Query(description="A number or an alias. Default: the one served.")] = None,
    since: Annotated[
        date | None, Query(description=f"The first day, in UTC. Default: the last {RECENT_DAYS} days.")
    ] = None,
) -> Drift:
    """What a version was sent lately against what it learnt, the worst column first."""
    with suppress(StorageFull):
        runtime.drift_counter.flush()
    return drift.report(runtime.backend, name, version, since)


@router.post("/{name}/drift/reference", status_code=202, responses=problems(Conflict, Oversized))
def add_drift_reference(
    name: NameInPath,
    request: Annotated[ReferenceRequest, Body(examples=[{"dataset": "iris"}])],
    response: Response,
    backend: TheBackend,
    idempotency_key: IdempotencyKey = None,
) -> Job:
    """Start giving training counts to a version that has none, such as one imported from another library."""
    return accepted(drift_reference.submit(backend, name, request, idempotency_key), response)
