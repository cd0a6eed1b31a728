"""Accepting a request to predict a whole dataset."""

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy.orm import Session

from app.models import VersionRow
from app.services import datasets, jobs, registry
from app.services.backend import Backend
from app.services.directory import ready_folder
from app.services.jobs import Job, Order
from app.services.shapes import Name


class ScoreRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    dataset: Name
    version: int | Name | None = Field(None, description="A number or an alias. Default: the one served.")
    keep_columns: list[str] = Field([], description="Columns to carry into the result as written, such as an ID.")
    voting: str | None = Field(None, description="A voting rule in place of the model's own.")
    interval: float | None = Field(None, gt=0, lt=1, description="For regression: adds `low` and `high`.")


def submit(backend: Backend, name: str, request: ScoreRequest, idempotency_key: str | None) -> Job:
    def prepare(session: Session, job_id: str) -> Order:
        version = registry.find(session, name, None if request.version is None else str(request.version))
        model = {"folder": ready_folder(version)}
        needed = session.get_one(VersionRow, (name, version.number)).details["columns"]
        dataset = datasets.find(session, request.dataset)
        datasets.require_columns(dataset, [*(column["name"] for column in needed), *request.keep_columns])
        spec = request.model_dump(include={"keep_columns", "voting", "interval"})
        return Order("score", spec, {"model": model, "dataset": datasets.as_input(dataset)}, name, version.number)

    return jobs.submit(backend, ["score", name, request.model_dump()], idempotency_key, prepare)
