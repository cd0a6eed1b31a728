"""The job that compares algorithms on one dataset by cross-validation."""

from dataclasses import replace

from pydantic import ConfigDict, Field
from sqlalchemy.orm import Session

from tallywood.analysis import comparison
from tallywood.analysis.candidates import Candidate
from tallywood.analysis.comparison import check_comparison
from tallywood.tables.preparing.roles import Roles
from tallywood.tables.table import Column

from ..services import datasets
from ..services.backend import Backend, Name
from . import queue
from .queue import Job, Order, Outcome
from .task import Task


class ComparisonRequest(Roles):
    model_config = ConfigDict(extra="forbid")

    dataset: Name
    candidates: list[Candidate]
    folds: int = 5
    repeats: int = Field(2, description="How many times to draw the folds.")
    seed: int = Field(0, ge=0, lt=2**63, description="Draws the folds.")


def submit(backend: Backend, request: ComparisonRequest, idempotency_key: str | None) -> Job:
    def prepare(session: Session, job_id: str) -> Order:
        dataset = datasets.find(session, request.dataset)
        columns = [Column(**column) for column in dataset.columns]
        check_comparison(columns, request, request.candidates, request.folds, request.repeats, backend.settings)
        return Order("compare", request.model_dump(), {"dataset": datasets.as_input(dataset)})

    return queue.submit(backend, ["compare", request.model_dump()], idempotency_key, prepare)


def handle(task: Task) -> Outcome:
    spec, run = task.spec, replace(task.run, seed=task.spec["seed"])
    candidates = [Candidate(**candidate) for candidate in spec["candidates"]]
    result = comparison.compare(
        task.table("dataset"), Roles(**spec), candidates, spec["folds"], spec["repeats"], run, task.settings
    )
    return Outcome(result, warnings=result.pop("warnings"))
