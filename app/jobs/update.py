"""The job that teaches an online forest more rows."""

from dataclasses import replace

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import select
from sqlalchemy.orm import Session

from tallywood import updating
from tallywood.errors import InvalidInput
from tallywood.promotion.fingerprints import remember
from tallywood.updating import cannot_update

from ..models import VersionRow
from ..services import datasets, registry
from ..services.backend import Backend, Name
from ..services.directory import none_promoted
from ..services.promotion import Promote
from . import queue
from .leases import UPDATE, predecessor
from .queue import Job, Order, Outcome
from .task import Task
from .train import save_version


class UpdateRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    dataset: Name = Field(description="The new rows alone, with the model's columns and its target.")
    promote: Promote = None


def submit(backend: Backend, name: str, request: UpdateRequest, idempotency_key: str | None) -> Job:
    def prepare(session: Session, job_id: str) -> Order:
        registry.versions_of(session, name)
        promoted = select(VersionRow).filter_by(model=name, needs_promotion=False)
        if (newest := session.scalar(promoted.order_by(VersionRow.number.desc()).limit(1))) is None:
            raise none_promoted(name)
        if newest.summary["algorithm"] != "online_forest":
            raise cannot_update(newest.summary["algorithm"])
        dataset = datasets.find(session, request.dataset)
        datasets.require_columns(dataset, [*registry.needed_columns(newest), newest.summary["target"]])
        summary = {key: newest.summary.get(key) for key in ("algorithm", "target", "task", "params", "seed", "request")}
        summary.update(dataset=request.dataset, dataset_hash=dataset.sha256, promote=request.promote)
        number = registry.add_version(session, name, summary, job_id).number
        inputs = {"dataset": datasets.as_input(dataset), **predecessor(session, name, number)}
        return Order(UPDATE, {"seed": summary["seed"] or 0}, inputs, name, number)

    return queue.submit(backend, [UPDATE, name, request.model_dump()], idempotency_key, prepare)


def handle(task: Task) -> Outcome:
    if "model" not in task.inputs:
        raise InvalidInput("The version that this update was to build on was never served. Train it again.", "no_base")
    run = replace(task.run, seed=task.spec["seed"])
    model = task.model("model")
    trained = updating.update(model, task.cells("dataset", model), run, task.settings)
    fingerprints = None
    if task.inputs["model"].get("has_fingerprints"):
        fingerprints = remember(trained.learnt, trained.model.target, None, task.fingerprints("model"))
    outcome = save_version(task, trained, fingerprints)
    outcome.summary["updated_from"] = task.inputs["model"]["version"]
    outcome.summary["decision"] = model.decision and model.decision.as_given()
    return outcome
