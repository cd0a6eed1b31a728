"""What the prediction log costs a prediction, and what a large one costs a lookup."""

import os
import secrets
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from tallywood_server.config import Settings
from tallywood_server.services.backend import Backend
from tallywood_server.services.monitoring import kept_rows, prediction_log, segments

from benchmarks import measure
from benchmarks.options import Options
from benchmarks.results import Figure, Score
from benchmarks.service import servers, wrk
from benchmarks.service.servers import API, Service, predict_path
from benchmarks.service.throughput import TRAFFIC
from benchmarks.service.workload import MODEL, Workload

ROUNDS = 2
LOGGED_ROWS = 10_000_000
SENT_ROWS = 20_000
LOOKUPS = 20


def throughput(options: Options) -> Iterator[Figure]:
    server_core, client_core, *_ = sorted(os.sched_getaffinity(0))
    work = Workload.of(options)
    setting = f"{work}, with the log on; the server on one core and wrk on another."
    with servers.tallywood(server_core) as service:
        model, url, bodies = work.serve(service), service.url(predict_path(MODEL)), work.bodies(1)
        model.predict(bodies[0]["rows"])
        for traffic in TRAFFIC[:2]:
            costs: dict[str, list[float]] = {"nothing": [], "rows": []}
            for keep in ("nothing", "rows") * ROUNDS:
                model.set_logging(keep)
                done = wrk.load(url, bodies, traffic.clients, options.seconds, client_core)
                # The last flush belongs to the cost. This call makes it.
                costs[keep].append((done.seconds + measure.timed(model.performance)) / done.requests)
            on = Score(min(costs["rows"]))
            off: dict[str, Score | str] = {"without": Score(min(costs["nothing"]))}
            yield Figure(f"/predict, keeping rows, {traffic}", work.name, on, off, True, "seconds a request", setting)
        if b'reason="overflow"} 0.0' not in (page := service.send("/metrics")) or b'_failed"} 0.0' not in page:
            raise RuntimeError("The log dropped predictions.")


def lookup(options: Options) -> Iterator[Figure]:
    work, total = Workload.of(options), options.capped(LOGGED_ROWS)
    setting = f"A log of {total:,} rows of {work.name}: the slowest of {LOOKUPS} ids."
    with servers.tallywood() as service:
        model = work.serve(service)
        model.set_logging("rows")
        model.predict(work.test.drop(work.target).sample(min(SENT_ROWS, total), with_replacement=True, seed=0))
        model.performance()
        fill = partial(_fill, Path(service.process.cwd(), "tallywood-data"))
        _slowest(service, fill(total // 10)["the service's id"])
        small = service.memory()
        for kind, ids in fill(total - total // 10).items():
            yield Figure(f"look up {kind}", work.name, Score(_slowest(service, ids)), setting=setting)
        tenth: dict[str, Score | str] = {"with a tenth": Score(small)}
        yield Figure("memory afterwards", work.name, Score(service.memory()), tenth, True, "bytes", setting)
        yield Figure("erase an id", work.name, Score(measure.timed(partial(model.erase, ids[0]))), setting=setting)


def _slowest(service: Service, ids: list[str]) -> float:
    return max(measure.timed(partial(service.send, f"{API}/models/{MODEL}/log/{each}")) for each in ids)


def _fill(data_dir: Path, count: int) -> dict[str, list[str]]:
    """Store copies of the logged rows, half under each kind of id. Sending them all would take minutes."""
    backend, rng = (
        Backend.connect(Settings(data_dir=data_dir, database_url=None, storage_url=None)),
        np.random.default_rng(),
    )
    with backend.database.read() as session:
        log, folder = prediction_log.require(session, MODEL), kept_rows.require(session, MODEL).predictions[-1]
    sent = segments.read_with_rows(backend.artifacts, folder)
    made, own = [], []
    for start in range(0, count, segments.FULL_ENTRIES):
        size = min(segments.FULL_ENTRIES, count - start)
        ids = [secrets.token_hex(16) for _ in range(size // 2)]
        ids += [f"order-{number}" for number in rng.integers(10**12, size=size - len(ids)).tolist()]
        entries = sent.sample(size, with_replacement=True).with_columns(id=pl.Series(ids))
        segments.store(backend, log.id, "predictions", entries, lambda _: None)
        made.append(ids[0])
        own.append(ids[-1])
    return {"the service's id": rng.choice(made, LOOKUPS).tolist(), "a caller's id": rng.choice(own, LOOKUPS).tolist()}
