"""The job that predicts every row of a dataset."""

from collections.abc import Sequence
from typing import Annotated, Any

import polars as pl
from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy.orm import Session

from tallywood.drift.reference import Fences
from tallywood.ensemble.answers import PredictOptions, explained_class, predictions_frame
from tallywood.ensemble.model import Labels
from tallywood.prediction import Label
from tallywood.tables.encoding.sent import from_row, sent_in_columns
from tallywood.tables.formats.csv_writer import side_by_side

from ..models import DatasetRow, VersionRow
from ..services import datasets, registry
from ..services.backend import Backend, Name
from ..storage import RESULT
from . import queue
from .queue import Job, Order, Outcome
from .task import Task

VersionField = Annotated[int | Name | None, Field(description="A number or an alias. Default: the one served.")]


class ScoreRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    dataset: Name
    version: VersionField = None
    keep_columns: list[str] = Field([], description="Columns to carry into the result as written, such as an ID.")
    voting: str | None = Field(None, description="A voting rule in place of the model's own.")
    interval: float | None = Field(None, gt=0, lt=1, description="For regression: adds `low` and `high`.")
    explain: bool = Field(False, description="Adds `baseline`, and `contribution_…` for each column.")
    explain_class: Label | None = Field(None, description="The class that contributions and reasons are about.")
    reasons: int | None = Field(
        None, ge=1, description="Adds `reason_1`, `reason_1_value`, `reason_1_contribution` and so on, up to this many."
    )


def submit(backend: Backend, name: str, request: ScoreRequest, idempotency_key: str | None) -> Job:
    def prepare(session: Session, job_id: str) -> Order:
        version, dataset = registry.find_ready(session, name, request.version), datasets.find(session, request.dataset)
        classes = version.details["classes"]
        explained_class(Labels.of(classes) if classes else None, request.explain_class)
        spec = request.model_dump(exclude={"dataset", "version"})
        return order_on_version("score", spec, version, dataset, request.keep_columns)

    return queue.submit(backend, ["score", name, request.model_dump()], idempotency_key, prepare)


def order_on_version(
    kind: str, spec: dict[str, Any], version: VersionRow, dataset: DatasetRow, other_columns: Sequence[str] = ()
) -> Order:
    """A job in which a version reads a dataset."""
    datasets.require_columns(dataset, [*registry.needed_columns(version), *other_columns])
    inputs = {"model": {"folder": version.folder}, "dataset": datasets.as_input(dataset)}
    return Order(kind, spec, inputs, version.model, version.number)


BLOCK_ROWS = 50_000


def handle(task: Task) -> Outcome:
    model = task.model("model")
    cells = task.cells("dataset", model)
    matrix, warnings = model.schema.encode_cells(cells)
    warnings += Fences(model.schema, model.reference).warnings(matrix)
    options = PredictOptions(**{name: value for name, value in task.spec.items() if name != "keep_columns"})
    blocks = []
    for start in range(0, len(matrix), BLOCK_ROWS):
        task.run.progress(start / len(matrix))
        block, sent = matrix[start : start + BLOCK_ROWS], from_row(start, sent_in_columns(lambda: cells.columns))
        blocks.append(predictions_frame(model, block, options, task.run.threads, sent))
    predictions = pl.concat(blocks).to_dict()

    result = side_by_side({name: cells.column(name) for name in task.spec["keep_columns"]}, predictions)
    task.save_table(RESULT, result)
    return Outcome(result={"rows": len(matrix), "columns": list(result)}, warnings=cells.warnings + warnings)
