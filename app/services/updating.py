"""Accepting a request to teach an online forest more rows."""

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import select
from sqlalchemy.orm import Session

from app.models import VersionRow
from app.services import datasets, jobs, registry
from app.services.backend import Backend
from app.services.jobs import Job, Order
from app.services.shapes import Name
from app.services.succession import UPDATE, predecessor
from tallywood.updating import cannot_update


class UpdateRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    dataset: Name = Field(description="The new rows alone, with the model's columns and its target.")


def submit(backend: Backend, name: str, request: UpdateRequest, idempotency_key: str | None) -> Job:
    def prepare(session: Session, job_id: str) -> Order:
        registry.find(session, name, None)
        newest = session.scalars(
            select(VersionRow).filter_by(model=name).order_by(VersionRow.number.desc()).limit(1)
        ).one()
        if newest.summary["algorithm"] != "online_forest":
            raise cannot_update(newest.summary["algorithm"])
        dataset = datasets.find(session, request.dataset)
        datasets.require_columns(dataset, [*registry.needed_columns(newest), newest.summary["target"]])
        summary = {key: newest.summary.get(key) for key in ("algorithm", "target", "task", "params", "seed")}
        summary.update(dataset=request.dataset, dataset_hash=dataset.sha256)
        number = registry.add_version(session, name, summary, job_id).number
        inputs = {"dataset": datasets.as_input(dataset), **predecessor(session, name, number)}
        return Order(UPDATE, {"seed": summary["seed"] or 0}, inputs, name, number)

    return jobs.submit(backend, [UPDATE, name, request.model_dump()], idempotency_key, prepare)
