"""The job that trains a version. Whatever can be known without the rows is checked when it is submitted."""

import msgspec
import polars as pl
from pydantic import Field
from sqlalchemy.orm import Session

from tallywood import training
from tallywood.promotion.fingerprints import remember
from tallywood.promotion.trial import try_saved
from tallywood.tables.preparing.roles import plan
from tallywood.tables.table import Column
from tallywood.training import TrainingSpec, check

from ..services import datasets, registry
from ..services.backend import Backend, Name
from ..services.promotion import Promote
from ..services.registry import describe
from ..storage import EVIDENCE_FILE, FINGERPRINTS_FILE, MODEL_FILE, REPORT_FILE
from . import queue
from .queue import Job, Order, Outcome
from .task import Task


class TrainRequest(TrainingSpec):
    name: Name = Field(description="The model's name. The same name again makes its next version.")
    dataset: Name
    validation_dataset: Name | None = Field(
        None, description="Labelled rows to take the metrics from, in place of `evaluation`."
    )
    promote: Promote = None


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
        summary = request.model_dump(
            include={"algorithm", "target", "dataset", "validation_dataset", "seed", "promote"}
        )
        summary.update(task=checked.task, params=checked.params, dataset_hash=dataset.sha256)
        summary["decision"] = request.decision and request.decision.as_given()
        summary["request"] = request.model_dump(mode="json", exclude_unset=True)
        version = registry.add_version(session, request.name, summary, job_id)
        spec = request.model_dump(include=set(TrainingSpec.model_fields))
        return Order("train", spec, inputs, request.name, version.number, checked.warnings)

    return queue.submit(backend, ["train", request.model_dump()], idempotency_key, prepare)


def handle(task: Task) -> Outcome:
    validation = task.cells("validation") if "validation" in task.inputs else None
    spec = training.TrainingSpec(**task.spec)
    trained = training.train(task.table("dataset"), spec, task.run, task.settings, validation)
    held_out = trained.out_of_sample if validation is None else None
    return save_version(task, trained, remember(trained.learnt, trained.model.target, held_out))


def save_version(task: Task, trained: training.Trained, fingerprints: pl.DataFrame | None) -> Outcome:
    trained.model.save(task.output / MODEL_FILE)
    try_saved(trained.model, task.output / MODEL_FILE, trained.learnt.examples.matrix)
    if fingerprints is not None:
        fingerprints.write_parquet(task.output / FINGERPRINTS_FILE)
    if trained.evidence is not None and trained.model.labels:
        trained.evidence.write_parquet(task.output / EVIDENCE_FILE)
    (task.output / REPORT_FILE).write_bytes(msgspec.json.encode(trained.report))
    frames = {"out_of_sample": trained.out_of_sample, "out_of_bag": trained.out_of_bag}
    predictions = {kind: frame for kind, frame in frames.items() if frame is not None}
    for kind, frame in predictions.items():
        task.save_table(kind, frame.to_dict())
    return Outcome(
        result={"metrics": trained.metrics},
        warnings=trained.warnings,
        summary={"params": trained.params, "metrics": trained.metrics, "training_seconds": trained.training_seconds},
        details=describe(trained.model)
        | {"predictions": list(predictions), "has_fingerprints": fingerprints is not None}
        | {"training_warnings": trained.warnings},
    )
