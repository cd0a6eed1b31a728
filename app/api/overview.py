"""Routes about the service itself: its health and its algorithms."""

from typing import Any, Literal

from fastapi import APIRouter
from pydantic import BaseModel, Field

from app.api.errors import problems
from app.api.routing import PageWindow, TheRuntime, resource
from app.problems import Unavailable
from app.services.shapes import Page
from tallywood.learners.catalog import ALGORITHMS

health_router = APIRouter(tags=["Service"])
algorithms_router = resource("/algorithms", "Models")


class Health(BaseModel):
    status: Literal["ok", "degraded"] = Field(
        description="`degraded` while the database is away: only loaded models answer."
    )


class AlgorithmDescription(BaseModel):
    name: str
    summary: str
    params: dict[str, Any] = Field(description="The JSON Schema of its parameters.")


@health_router.get("/health", responses=problems(Unavailable), openapi_extra={"security": []})
async def health(runtime: TheRuntime) -> Health:
    """200 once predictions will be answered at full speed."""
    runtime.require_warm()
    return Health(status="degraded" if runtime.directory.outage else "ok")


@algorithms_router.get("")
def list_algorithms(window: PageWindow) -> Page[AlgorithmDescription]:
    shown = list(ALGORITHMS.values())[window.offset : window.offset + window.limit]
    items = [
        AlgorithmDescription(name=each.name, summary=each.summary, params=each.params.model_json_schema())
        for each in shown
    ]
    return Page(items=items, total=len(ALGORITHMS))
