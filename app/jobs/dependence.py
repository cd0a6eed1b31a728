"""The job that traces how a version's answers depend on one column."""

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy.orm import Session

from tallywood.analysis.dependence import MOST_POINTS, check_column, partial_dependence

from ..problems import Invalid
from ..services import datasets, registry
from ..services.backend import Backend, Name
from . import queue
from .queue import Job, Order, Outcome
from .score import VersionField, order_on_version
from .task import Task


class DependenceRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    column: str = Field(description="The column to vary.")
    points: int = Field(20, ge=2, le=MOST_POINTS, description="How many of its values to try at most.")
    dataset: Name | None = Field(None, description="The rows to average over. Default: those that it was trained on.")
    version: VersionField = None


def submit(backend: Backend, name: str, request: DependenceRequest, idempotency_key: str | None) -> Job:
    def prepare(session: Session, job_id: str) -> Order:
        version = registry.find_ready(session, name, request.version)
        check_column(request.column, [column["name"] for column in version.details["columns"]])
        dataset = (
            datasets.find(session, request.dataset) if request.dataset else datasets.training_rows(session, version)
        )
        if dataset is None:
            raise Invalid("The rows that this version was trained on are not here. Name a `dataset`.", "dataset_needed")
        return order_on_version("dependence", request.model_dump(include={"column", "points"}), version, dataset)

    return queue.submit(backend, ["dependence", name, request.model_dump()], idempotency_key, prepare)


def handle(task: Task) -> Outcome:
    model = task.model("model")
    matrix, warnings = model.schema.encode_cells(task.cells("dataset", model))
    return Outcome(partial_dependence(model, matrix, threads=task.run.threads, **task.spec), warnings)
