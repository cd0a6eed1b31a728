"""Questions about how good models are. Those that take work are accepted as jobs."""

from typing import BinaryIO

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy.orm import Session

from app.models import DatasetRow, VersionRow
from app.problems import Invalid, NotFound
from app.services import datasets, jobs, registry
from app.services.backend import Backend
from app.services.jobs import Job, Order
from app.services.scoring import VersionField, order_on_version
from app.services.shapes import Name
from app.storage import PredictionKind, TableFormat
from tallywood.analysis.candidates import Candidate
from tallywood.analysis.comparison import check_comparison
from tallywood.analysis.dependence import MOST_POINTS, check_column
from tallywood.tables.roles import Roles
from tallywood.tables.table import Column

MOST_ROWS_COMPARED = 200_000
"""An evaluation reads a training dataset up to this size again, to find its rows among those that it is given."""

WHO_HAS_PREDICTIONS = {
    "out_of_sample": "They come with the metrics of a version that was trained here.",
    "out_of_bag": "They need members that train on samples of the rows, as in random_forest, "
    'an evaluation other than "none", and a table of modest size. Ask for kind=out_of_sample.',
}


class EvaluateRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    dataset: Name = Field(description="Rows with the model's columns and its target.")
    version: VersionField = None


class DependenceRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    column: str = Field(description="The column to vary.")
    points: int = Field(20, ge=2, le=MOST_POINTS, description="How many of its values to try at most.")
    dataset: Name | None = Field(None, description="The rows to average over. Default: those that it was trained on.")
    version: VersionField = None


class ComparisonRequest(Roles):
    model_config = ConfigDict(extra="forbid")

    dataset: Name
    candidates: list[Candidate]
    folds: int = 5
    repeats: int = Field(2, description="How many times to draw the folds.")
    seed: int = Field(0, ge=0, lt=2**63, description="Draws the folds.")


def evaluate(backend: Backend, name: str, request: EvaluateRequest, idempotency_key: str | None) -> Job:
    def prepare(session: Session, job_id: str) -> Order:
        version, dataset = registry.find_ready(session, name, request.version), datasets.find(session, request.dataset)
        order = order_on_version("evaluate", {}, version, dataset, [version.summary["target"]])
        if dataset.sha256 == version.summary.get("dataset_hash"):
            order.warnings.append("The model was trained on these rows, so these metrics flatter it. Use other rows.")
        elif (training := _training_rows(session, version)) and training.rows <= MOST_ROWS_COMPARED:
            order.inputs["training"] = datasets.as_input(training)
        return order

    return jobs.submit(backend, ["evaluate", name, request.model_dump()], idempotency_key, prepare)


def trace_dependence(backend: Backend, name: str, request: DependenceRequest, idempotency_key: str | None) -> Job:
    def prepare(session: Session, job_id: str) -> Order:
        version = registry.find_ready(session, name, request.version)
        check_column(request.column, [column["name"] for column in version.details["columns"]])
        dataset = datasets.find(session, request.dataset) if request.dataset else _training_rows(session, version)
        if dataset is None:
            raise Invalid("The rows that this version was trained on are not here. Name a `dataset`.", "dataset_needed")
        return order_on_version("dependence", request.model_dump(include={"column", "points"}), version, dataset)

    return jobs.submit(backend, ["dependence", name, request.model_dump()], idempotency_key, prepare)


def compare(backend: Backend, request: ComparisonRequest, idempotency_key: str | None) -> Job:
    def prepare(session: Session, job_id: str) -> Order:
        dataset = datasets.find(session, request.dataset)
        columns = [Column(**column) for column in dataset.columns]
        check_comparison(columns, request, request.candidates, request.folds, request.repeats, backend.settings)
        return Order("compare", request.model_dump(), {"dataset": datasets.as_input(dataset)})

    return jobs.submit(backend, ["compare", request.model_dump()], idempotency_key, prepare)


def open_predictions(
    backend: Backend, name: str, reference: str, kind: PredictionKind, file_format: TableFormat
) -> BinaryIO:
    with backend.database.read() as session:
        version = registry.find_ready(session, name, reference)
        if kind not in version.details.get("predictions", []):
            raise NotFound(f"This version has no {kind} predictions. {WHO_HAS_PREDICTIONS[kind]}", "no_predictions")
    return backend.artifacts.open(str(version.folder), f"{kind}.{file_format}")


def _training_rows(session: Session, version: VersionRow) -> DatasetRow | None:
    """None if the dataset is gone, even if another now has its name."""
    dataset = session.get(DatasetRow, version.summary.get("dataset") or "")
    return dataset if dataset and dataset.sha256 == version.summary["dataset_hash"] else None
