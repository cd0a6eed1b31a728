"""The page that Prometheus reads: this server's requests, and the jobs of every worker."""

import os
from collections.abc import Iterator
from dataclasses import dataclass

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, Histogram, Metric, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from app.api.routing import TheBackend
from app.problems import Unavailable
from app.services import workload
from app.services.backend import Backend

router = APIRouter(include_in_schema=False)

REQUEST_SECONDS = Histogram(
    "tallywood_request_seconds",
    "From a request's headers to the end of its response.",
    ["route", "method", "status", "model"],
    buckets=[0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 5, 30],
    registry=None,
)


@router.get("/metrics")
def metrics(backend: TheBackend) -> Response:
    registry = CollectorRegistry()
    registry.register(MultiProcessCollector(None) if "PROMETHEUS_MULTIPROC_DIR" in os.environ else REQUEST_SECONDS)
    registry.register(JobCollector(backend))
    return Response(generate_latest(registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)


@dataclass(eq=False)
class JobCollector(Collector):
    """Reads the database, so it covers workers on any machine, and those that have died."""

    backend: Backend

    def collect(self) -> Iterator[Metric]:
        try:
            load = workload.measure(self.backend)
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


def _gauge(name: str, meaning: str, labels: list[str], values: workload.Figures) -> Metric:
    gauge = GaugeMetricFamily(f"tallywood_{name}", meaning, labels=labels)
    for label_values, value in values.items():
        gauge.add_metric(label_values, value)
    return gauge
