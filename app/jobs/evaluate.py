"""The job that measures a version on labelled rows."""

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy.orm import Session

from tallywood.analysis import evaluation
from tallywood.analysis.segments import check_segments

from ..services import datasets, registry
from ..services.backend import Backend, Name
from . import queue
from .queue import Job, Order, Outcome
from .score import VersionField, order_on_version
from .task import Task

MOST_ROWS_COMPARED = 200_000
"""An evaluation reads a training dataset up to this size again, to find its rows among those that it is given."""


class EvaluateRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    dataset: Name = Field(description="Rows with the model's columns and its target.")
    version: VersionField = None
    by: str | None = Field(None, description="A column: adds `segments`, with the metrics for each of its values.")


def submit(backend: Backend, name: str, request: EvaluateRequest, idempotency_key: str | None) -> Job:
    def prepare(session: Session, job_id: str) -> Order:
        version, dataset = registry.find_ready(session, name, request.version), datasets.find(session, request.dataset)
        order = order_on_version("evaluate", {"by": request.by}, version, dataset, [version.summary["target"]])
        if request.by is not None:
            datasets.require_columns(dataset, [request.by])
            check_segments(request.by, next(each["distinct"] for each in dataset.columns if each["name"] == request.by))
        if dataset.sha256 == version.summary.get("dataset_hash"):
            order.warnings.append("The model was trained on these rows, so these metrics flatter it. Use other rows.")
        elif (training := datasets.training_rows(session, version)) and training.rows <= MOST_ROWS_COMPARED:
            order.inputs["training"] = datasets.as_input(training)
        return order

    return queue.submit(backend, ["evaluate", name, request.model_dump()], idempotency_key, prepare)


def handle(task: Task) -> Outcome:
    model = task.model("model")
    training = task.cells("training", model) if "training" in task.inputs else None
    result = evaluation.evaluate(model, task.cells("dataset", model), task.run.threads, training, task.spec.get("by"))
    return Outcome(result, warnings=result.pop("warnings"))
