"""Routes about the service itself: its health, its algorithms and the metrics that Prometheus reads."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, Histogram, Metric, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector
from pydantic import BaseModel, Field

from tallywood.learners.catalog import ALGORITHMS

from ...jobs import queue
from ...problems import Unavailable
from ...services.backend import Backend, Page
from ...services.monitoring import drift
from ...services.monitoring.recorder import DROPPED, WRITTEN
from ...services.runtime import Runtime
from ..errors import problems
from ..routing import PageWindow, TheRuntime, resource

health_router = APIRouter(tags=["Service"])
algorithms_router = resource("/algorithms", "Models")


class Health(BaseModel):
    status: Literal["ok", "degraded"] = Field(
        description="`degraded` while the database is away: only loaded models answer."
    )


class AlgorithmDescription(BaseModel):
    name: str
    summary: str
    params: dict[str, Any] = Field(description="The JSON Schema of its parameters.")


@health_router.get("/health", responses=problems(Unavailable), openapi_extra={"security": []})
async def health(runtime: TheRuntime) -> Health:
    """200 once predictions will be answered at full speed."""
    runtime.require_warm()
    return Health(status="degraded" if runtime.directory.outage else "ok")


@algorithms_router.get("")
def list_algorithms(window: PageWindow) -> Page[AlgorithmDescription]:
    shown = list(ALGORITHMS.values())[window.offset : window.offset + window.limit]
    items = [
        AlgorithmDescription(name=each.name, summary=each.summary, params=each.params.model_json_schema())
        for each in shown
    ]
    return Page(items=items, total=len(ALGORITHMS))


metrics_router = APIRouter(include_in_schema=False)

MOST_COLUMN_LABELS = 50

REQUEST_SECONDS = Histogram(
    "tallywood_request_seconds",
    "From a request's headers to the end of its response.",
    ["route", "method", "status", "model"],
    buckets=[0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 5, 30],
    registry=None,
)


@metrics_router.get("/metrics")
def metrics(runtime: TheRuntime) -> Response:
    registry = CollectorRegistry()
    is_pooled = "PROMETHEUS_MULTIPROC_DIR" in os.environ
    for collector in [MultiProcessCollector(None)] if is_pooled else [REQUEST_SECONDS, WRITTEN, DROPPED]:
        registry.register(collector)
    registry.register(JobCollector(runtime.backend))
    registry.register(ModelCollector(runtime))
    return Response(generate_latest(registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)


@dataclass(eq=False)
class JobCollector(Collector):
    """Reads the database, so it covers workers on any machine, and those that have died."""

    backend: Backend

    def collect(self) -> Iterator[Metric]:
        try:
            load = queue.workload(self.backend)
        except Unavailable:
            load = None
        yield _gauge("database_up", "Whether the database answers.", [], {(): load is not None})
        if load is None:
            return
        yield _gauge("jobs", "Jobs on record.", ["kind", "state"], load.jobs)
        yield _gauge("queue_wait_seconds", "The age of the oldest queued job.", [], {(): load.oldest_queued_seconds})
        yield _gauge("lost_attempts", "Attempts lost to a death or an outage, over all jobs.", [], {(): load.lost})
        yield _gauge("recent_job_failures", "Failures among the jobs of the last hour.", ["code"], load.failures)
        yield _gauge("recent_job_seconds", "Mean running time of the last hour's successes.", ["kind"], load.seconds)


@dataclass(eq=False)
class ModelCollector(Collector):
    runtime: Runtime

    def collect(self) -> Iterator[Metric]:
        models = self.runtime.directory.snapshot.models.items()
        served = {(name,): number for name, versions in models if (number := versions.served_number)}
        yield _gauge("served_version", "The version that answers when none is named.", ["model"], served)
        try:
            verdicts = {
                (name, str(number)): each for (name, number), each in drift.recent(self.runtime.backend).items()
            }
        except Unavailable:
            return
        version = ["model", "version"]
        rows = {key: each.rows for key, each in verdicts.items()}
        yield _gauge("drift_rows", "The rows of the last days, which drift is measured on.", version, rows)
        drifted = {key: sum(column.drifted for column in each.columns) for key, each in verdicts.items()}
        yield _gauge("drifted_columns", "How many columns have drifted.", version, drifted)
        scores = {
            (*key, column.column): column.score
            for key, each in verdicts.items()
            for column in each.columns[:MOST_COLUMN_LABELS]
        }
        yield _gauge("drift_score", "How far a column is from the training rows.", [*version, "column"], scores)
        predictions = {key: each.prediction.drifted for key, each in verdicts.items() if each.prediction}
        yield _gauge("prediction_drifted", "Whether the predictions have drifted.", version, predictions)
        members = {key: each.disagreement.drifted for key, each in verdicts.items() if each.disagreement}
        yield _gauge("disagreement_drifted", "Whether the trees disagree more than they did.", version, members)


def _gauge(name: str, meaning: str, labels: list[str], values: Mapping[Any, float]) -> Metric:
    gauge = GaugeMetricFamily(f"tallywood_{name}", meaning, labels=labels)
    for label_values, value in values.items():
        gauge.add_metric(label_values, value)
    return gauge
