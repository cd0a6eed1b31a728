"""The job that gives training counts to a version that has none."""

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy.orm import Session

from tallywood.analysis.drift import reference_for
from tallywood.drift.verdict import FEWEST_ROWS

from ..problems import Invalid
from ..services import datasets, registry
from ..services.backend import Backend, Name
from ..services.monitoring import drift
from . import queue
from .queue import Job, Order, Outcome
from .score import VersionField, order_on_version
from .task import Task


class ReferenceRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    dataset: Name = Field(description="The rows that the version was trained on, or rows like them.")
    version: VersionField = None


def submit(backend: Backend, name: str, request: ReferenceRequest, idempotency_key: str | None) -> Job:
    def prepare(session: Session, job_id: str) -> Order:
        version, dataset = registry.find_ready(session, name, request.version), datasets.find(session, request.dataset)
        drift.require_no_reference(version)
        if dataset.rows < FEWEST_ROWS:
            raise Invalid(f"Drift cannot be measured against so few rows. Give {FEWEST_ROWS} or more.", "too_few_rows")
        return order_on_version("drift_reference", {}, version, dataset)

    return queue.submit(backend, ["drift_reference", name, request.model_dump()], idempotency_key, prepare)


def handle(task: Task) -> Outcome:
    model = task.model("model")
    matrix, warnings = model.schema.encode_cells(task.cells("dataset", model))
    reference = reference_for(model, matrix).model_dump(mode="json")
    return Outcome({"rows": len(matrix)}, warnings, drift_reference=reference)
