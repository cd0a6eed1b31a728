"""The job that trains a version."""

import msgspec

from app.messages import Outcome
from app.services.details import describe
from app.storage import MODEL_FILE, REPORT_FILE
from app.worker.task import Task
from tallywood import training


def train(task: Task) -> Outcome:
    validation = task.cells("validation") if "validation" in task.inputs else None
    spec = training.TrainingSpec(**task.spec)
    return save_version(task, training.train(task.table("dataset"), spec, task.run, task.settings, validation))


def save_version(task: Task, trained: training.Trained) -> Outcome:
    trained.model.save(task.output / MODEL_FILE)
    (task.output / REPORT_FILE).write_bytes(msgspec.json.encode(trained.report))
    frames = {"out_of_sample": trained.out_of_sample, "out_of_bag": trained.out_of_bag}
    predictions = {kind: frame for kind, frame in frames.items() if frame is not None}
    for kind, frame in predictions.items():
        task.save_table(kind, frame.to_dict())
    return Outcome(
        result={"metrics": trained.metrics},
        warnings=trained.warnings,
        summary={"params": trained.params, "metrics": trained.metrics, "training_seconds": trained.training_seconds},
        details=describe(trained.model) | {"predictions": list(predictions)},
    )
