"""Predictions for minutes on end, while the model is retrained, its alias moves and old versions are deleted."""

import math
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event

import psutil

from benchmarks import report, servers, wrk
from benchmarks.options import Options
from benchmarks.workload import MODEL, Workload

CLIENTS = 8
WINDOWS = 10
KEPT_VERSIONS = 2


def run(options: Options) -> None:
    if not wrk.available():
        report.say("Not measured: this needs `wrk` and `taskset`.")
        return
    work, versions, stop = Workload.of(options), list[int](), Event()
    bodies = work.bodies(1) + work.bodies(1, votes=True)[:50] + work.bodies(100)
    seconds = max(math.ceil(options.minutes * 60 / WINDOWS), 1)

    def publish() -> None:
        versions.append(service.finish(work.submit(service, seed=len(versions))))
        service.call("PUT", f"/api/v1/models/{MODEL}/aliases/default", json={"version": versions[-1]})
        if len(versions) > KEPT_VERSIONS:
            service.call("DELETE", f"/api/v1/models/{MODEL}/versions/{versions[-1 - KEPT_VERSIONS]}")

    def keep_publishing() -> None:
        while not stop.wait(1):
            publish()

    with TemporaryDirectory() as folder, servers.tallywood(Path(folder)) as service, ThreadPoolExecutor(1) as pool:
        service.upload(MODEL, work.train)
        publish()
        note = f"{CLIENTS} clients; single rows, rows with votes and batches of 100; {work.trees} trees on {work.name}."
        columns = ["seconds", "requests", "errors", "p99", "versions", "server MB", "children MB", "open files"]
        report.table("Soak", note, columns)
        publishing, loads = pool.submit(keep_publishing), []
        try:
            for window in range(1, WINDOWS + 1):
                loads.append(load := wrk.load(service.url(servers.predict_path(MODEL)), bodies, CLIENTS, seconds))
                counts = [window * seconds, f"{load.requests:,.0f}", f"{load.errors:,.0f}"]
                memory = megabytes([service.process]), megabytes(service.process.children(recursive=True))
                report.row(*counts, report.duration(load.p99), len(versions), *memory, service.process.num_fds())
        finally:
            stop.set()
        publishing.result()
    errors = sum(load.errors for load in loads)
    report.say(f"{errors:,.0f} errors in {sum(load.requests for load in loads):,.0f} requests.")
    if errors:
        raise SystemExit(1)


def megabytes(processes: list[psutil.Process]) -> int:
    total = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            total += process.memory_info().rss
    return total // 10**6
