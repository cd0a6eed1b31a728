"""The job in which a version answers the log's kept rows, to see what it would have changed."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import msgspec
import polars as pl
from pydantic import BaseModel, ConfigDict
from sqlalchemy import select
from sqlalchemy.orm import Session

from tallywood.analysis.measures import defined
from tallywood.ensemble.answers import PredictOptions, answer
from tallywood.ensemble.model import Model
from tallywood.errors import InvalidInput
from tallywood.metrics import SIGNIFICANCE, p_value
from tallywood.tables.cells import Cells
from tallywood.tables.encoding.schema import Encoded, label_key
from tallywood.tables.formats.json import series_of
from tallywood.tables.messages import counted
from tallywood.tables.options import ReadOptions

from ..models import EventRow
from ..problems import Invalid
from ..services import registry
from ..services.backend import Backend
from ..services.monitoring import kept_rows, outcomes
from ..services.monitoring.upkeep import REPLAY
from . import queue
from .log_dataset import MADE
from .queue import Job, Order, Outcome
from .score import VersionField
from .task import Task


class ReplayRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    version: VersionField = None


def submit(backend: Backend, name: str, request: ReplayRequest, idempotency_key: str | None) -> Job:
    def prepare(session: Session, job_id: str) -> Order:
        version = registry.find_ready(session, name, request.version)
        kept_rows.require(session, name)
        order = Order(REPLAY, {}, {"model": {"folder": version.folder}}, name, version.number)
        made = session.scalars(select(EventRow.new).filter_by(model=name, action=MADE))
        if version.summary.get("dataset_hash") in {dataset["sha256"] for dataset in made}:
            order.warnings.append(
                "This version was trained on rows of this log, so its metrics flatter it. Try it as a challenger."
            )
        return order

    return queue.submit(backend, [REPLAY, name, request.model_dump()], idempotency_key, prepare)


def handle(task: Task) -> Outcome:
    model, refusals = task.model("model"), _Refusals()
    rows, changed, labelled = 0, 0, []
    for batch in task.kept_rows():
        for (reading,), entries in batch.group_by("reading"):
            answers = _answers(task, model, outcomes.decoded(entries["row"]), reading, refusals)
            replayed = entries.with_columns(replayed=pl.Series(answers, dtype=pl.String)).drop_nulls("replayed")
            rows += len(replayed)
            changed += sum(map(_differ, outcomes.decoded(replayed["answer"]), outcomes.decoded(replayed["replayed"])))
            labelled.append(
                replayed.drop_nulls("actual").select("id", "time", "answer", "replayed", "exposure", "actual")
            )
    if not rows:
        raise Invalid(f"This version refuses every kept row. {refusals.first}", "rows_refused")
    result = {"rows": rows, "changed": changed, "refused": refusals.count}
    warnings = [f"This version refuses {counted(refusals.count, 'row')}. {refusals.first}"] if refusals.count else []
    return Outcome(result | _compare(model, outcomes.first_of(pl.concat(labelled), "id")), warnings)


class _Refusals:
    count = 0
    first = ""

    def note(self, error: InvalidInput) -> None:
        """Not the cell, since a job's record outlives the log's entries."""
        self.count += 1
        column = next((fault["column"] for fault in error.faults if "column" in fault), None)
        self.first = self.first or f'The first lacks the column "{column}", or has a cell there that it cannot read.'


def _answers(task: Task, model: Model, rows: list[Any], reading: str | None, refusals: _Refusals) -> list[str | None]:
    """As the log would hold them; None for a row that the version refuses."""
    try:
        matrix = _encode(model, rows, reading).matrix
    except InvalidInput as error:
        if len(rows) > 1:
            halves = rows[: len(rows) // 2], rows[len(rows) // 2 :]
            return [each for half in halves for each in _answers(task, model, half, reading, refusals)]
        refusals.note(error)
        return [None]
    predictions = answer(model, matrix, PredictOptions(), task.settings, task.run.threads)
    return [msgspec.json.encode(prediction).decode() for prediction in predictions]


def _encode(model: Model, rows: list[Any], reading: str | None) -> Encoded:
    if reading is None:
        return model.schema.encode_rows(rows)
    names = [name for name in rows[0] if all(name in row for row in rows)]
    columns = {name: series_of([row[name] for row in rows]) for name in names}
    return model.schema.encode_cells(Cells(columns, options=ReadOptions.model_validate_json(reading)))


def _differ(logged: dict[str, Any], replayed: dict[str, Any]) -> bool:
    if "label" in logged:
        return label_key(logged["label"]) != label_key(replayed["label"])
    return not math.isclose(logged["value"], replayed["value"])


def _compare(model: Model, labelled: pl.DataFrame) -> dict[str, Any]:
    """Both sides answer the same rows, so the test is a paired one."""
    result = {"outcomes": len(labelled), "metric": model.metric.name}
    if labelled.is_empty():
        return result | dict.fromkeys(["logged", "replayed", "difference", "p_value", "better"])
    before, after, actuals = (outcomes.decoded(labelled[name]) for name in ("answer", "replayed", "actual"))
    classes, exposure = _all_classes(model, before), outcomes.exposures(labelled)
    logged, replayed = (replace(outcomes.judged(classes, each, actuals), exposure=exposure) for each in (before, after))
    gap, chance = model.metric.score(replayed) - model.metric.score(logged), p_value(model.metric, logged, replayed)
    better = "logged" if model.metric.sign * gap > 0 else "replayed"
    return result | {
        "logged": outcomes.metrics(model, logged),
        "replayed": outcomes.metrics(model, replayed),
        "difference": defined(gap),
        "p_value": chance,
        "better": better if chance < SIGNIFICANCE else None,
    }


def _all_classes(model: Model, answers: Sequence[dict[str, Any]]) -> list[Any]:
    """The model's own, then any that only the logged versions had."""
    logged = {key for each in answers for key in each.get("probabilities", ())}
    return [*model.target.classes, *sorted(logged - set(model.target.keys))]
