"""The job that teaches an online forest more rows."""

from dataclasses import replace

from app.messages import Outcome
from app.worker.task import Task
from app.worker.train import save_version
from tallywood import updating
from tallywood.errors import InvalidInput


def update(task: Task) -> Outcome:
    if "model" not in task.inputs:
        raise InvalidInput("The version that this update was to build on was never made. Train it again.", "no_base")
    run = replace(task.run, seed=task.spec["seed"])
    outcome = save_version(task, updating.update(task.model("model"), task.cells("dataset"), run, task.settings))
    outcome.summary["updated_from"] = task.inputs["model"]["version"]
    return outcome
