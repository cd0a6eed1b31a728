"""Accepting a request to predict a whole dataset."""

from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy.orm import Session

from app.models import DatasetRow, VersionRow
from app.services import datasets, jobs, registry
from app.services.backend import Backend
from app.services.jobs import Job, Order
from app.services.shapes import Name

VersionField = Annotated[int | Name | None, Field(description="A number or an alias. Default: the one served.")]


class ScoreRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    dataset: Name
    version: VersionField = None
    keep_columns: list[str] = Field([], description="Columns to carry into the result as written, such as an ID.")
    voting: str | None = Field(None, description="A voting rule in place of the model's own.")
    interval: float | None = Field(None, gt=0, lt=1, description="For regression: adds `low` and `high`.")


def submit(backend: Backend, name: str, request: ScoreRequest, idempotency_key: str | None) -> Job:
    def prepare(session: Session, job_id: str) -> Order:
        version, dataset = registry.find_ready(session, name, request.version), datasets.find(session, request.dataset)
        spec = request.model_dump(include={"keep_columns", "voting", "interval"})
        return order_on_version("score", spec, version, dataset, request.keep_columns)

    return jobs.submit(backend, ["score", name, request.model_dump()], idempotency_key, prepare)


def order_on_version(
    kind: str, spec: dict[str, Any], version: VersionRow, dataset: DatasetRow, other_columns: Sequence[str] = ()
) -> Order:
    """A job in which a version reads a dataset."""
    datasets.require_columns(dataset, [*registry.needed_columns(version), *other_columns])
    inputs = {"model": {"folder": version.folder}, "dataset": datasets.as_input(dataset)}
    return Order(kind, spec, inputs, version.model, version.number)
