"""The job that trains a version."""

from typing import Any

import msgspec

from app.messages import Outcome
from app.storage import MODEL_FILE, REPORT_FILE
from app.worker.task import Task
from tallywood import training
from tallywood.ensemble.model import Model


def train(task: Task) -> Outcome:
    validation = task.cells("validation") if "validation" in task.inputs else None
    spec = training.TrainingSpec(**task.spec)
    trained = training.train(task.table("dataset"), spec, task.run, task.settings, validation)
    trained.model.save(task.output / MODEL_FILE)
    (task.output / REPORT_FILE).write_bytes(msgspec.json.encode(trained.report))
    return Outcome(
        result={"metrics": trained.metrics},
        warnings=trained.warnings,
        summary={"params": trained.params, "metrics": trained.metrics, "training_seconds": trained.training_seconds},
        details=describe(trained.model),
    )


def describe(model: Model) -> dict[str, Any]:
    return {
        "columns": [column.model_dump(include={"name", "type", "categories"}) for column in model.schema.columns],
        "classes": model.target.classes or None,
        "n_trees": len(model.ensemble.members),
        "voting_rules": model.ensemble.rules(),
    }
