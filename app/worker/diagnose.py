"""The jobs that answer a question about models and make no version."""

from dataclasses import replace

from app.messages import Outcome
from app.worker.task import Task
from tallywood.analysis import comparison, evaluation
from tallywood.analysis.candidates import Candidate
from tallywood.analysis.dependence import partial_dependence
from tallywood.tables.roles import Roles


def evaluate(task: Task) -> Outcome:
    training = task.cells("training") if "training" in task.inputs else None
    result = evaluation.evaluate(task.model("model"), task.cells("dataset"), task.run.threads, training)
    return Outcome(result, warnings=result.pop("warnings"))


def trace_dependence(task: Task) -> Outcome:
    model = task.model("model")
    matrix, warnings = model.schema.encode_cells(task.cells("dataset"))
    return Outcome(partial_dependence(model, matrix, threads=task.run.threads, **task.spec), warnings)


def compare(task: Task) -> Outcome:
    spec, run = task.spec, replace(task.run, seed=task.spec["seed"])
    candidates = [Candidate(**candidate) for candidate in spec["candidates"]]
    result = comparison.compare(
        task.table("dataset"), Roles(**spec), candidates, spec["folds"], spec["repeats"], run, task.settings
    )
    return Outcome(result, warnings=result.pop("warnings"))
