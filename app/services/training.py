"""Accepting a request to train: whatever can be known without the rows is checked here."""

from pydantic import Field
from sqlalchemy.orm import Session

from app.services import datasets, jobs, registry
from app.services.backend import Backend
from app.services.jobs import Job, Order
from app.services.shapes import Name
from tallywood.tables.roles import plan
from tallywood.tables.table import Column
from tallywood.training import TrainingSpec, check


class TrainRequest(TrainingSpec):
    name: Name = Field(description="The model's name. The same name again makes its next version.")
    dataset: Name
    validation_dataset: Name | None = Field(
        None, description="Labelled rows to take the metrics from, in place of `evaluation`."
    )


def submit(backend: Backend, request: TrainRequest, idempotency_key: str | None) -> Job:
    def prepare(session: Session, job_id: str) -> Order:
        dataset = datasets.find(session, request.dataset)
        columns = [Column(**column) for column in dataset.columns]
        checked = check(request, columns, backend.settings)
        inputs = {"dataset": datasets.as_input(dataset)}
        if request.validation_dataset:
            validation = datasets.find(session, request.validation_dataset)
            if (validation.sha256, validation.options.get("sheet")) == (dataset.sha256, dataset.options.get("sheet")):
                checked.warnings.append(
                    "`validation_dataset` holds the training rows, so the metrics flatter the model. "
                    "Give other rows, or leave it out to have some held out."
                )
            features = plan(columns, request, backend.settings).features
            datasets.require_columns(validation, [*features, request.target])
            inputs["validation"] = datasets.as_input(validation)
        summary = request.model_dump(include={"algorithm", "target", "dataset", "validation_dataset", "seed"})
        summary.update(task=checked.task, params=checked.params, dataset_hash=dataset.sha256)
        version = registry.add_version(session, request.name, summary, job_id)
        spec = request.model_dump(include=set(TrainingSpec.model_fields))
        return Order("train", spec, inputs, request.name, version.number, checked.warnings)

    return jobs.submit(backend, ["train", request.model_dump()], idempotency_key, prepare)
