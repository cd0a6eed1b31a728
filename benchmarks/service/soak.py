"""Predictions on end, while the model is retrained, its alias moves and old versions are deleted."""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from threading import Event

from benchmarks.options import Options
from benchmarks.results import Figure, Score, Unit
from benchmarks.service import servers, wrk
from benchmarks.service.workload import MODEL, Workload

CLIENTS = 8
WINDOWS = 10
KEPT_VERSIONS = 2


def soak(options: Options) -> Iterator[Figure]:
    work, stop = Workload.of(options), Event()
    bodies = work.bodies(1) + work.bodies(1, votes=True)[:50] + work.bodies(100)
    seconds = max(math.ceil(options.minutes * 60 / WINDOWS), 1)

    def keep_publishing() -> int:
        version = 1
        while not stop.wait(1):
            work.serve(service, seed=version).promote()
            if (version := version + 1) > KEPT_VERSIONS:
                service.client.delete_version(MODEL, version - KEPT_VERSIONS)
        return version

    with servers.tallywood() as service, ThreadPoolExecutor(1) as pool:
        work.serve(service).promote()
        publishing, loads, memory, files = pool.submit(keep_publishing), [], [], []
        try:
            for _ in range(WINDOWS):
                loads.append(wrk.load(service.url(servers.predict_path(MODEL)), bodies, CLIENTS, seconds))
                memory.append(service.process.memory_info().rss)
                files.append(service.process.num_fds())
        finally:
            stop.set()
    measured: dict[str, tuple[float, Unit]] = {
        "requests, all of them answered": (sum(load.requests for load in loads), "count"),
        "versions trained and promoted": (publishing.result(), "count"),
        "p99 in the worst tenth of the time": (max(load.p99 for load in loads), "seconds"),
        "the server's memory after a fifth of the time": (memory[1], "bytes"),
        "its memory at the end": (memory[-1], "bytes"),
        "its open files after a fifth of the time": (files[1], "count"),
        "its open files at the end": (files[-1], "count"),
    }
    setting = (
        f"{work}. For {seconds * WINDOWS:,} seconds, {CLIENTS} clients send single rows, rows with votes and batches "
        "of 100, while versions are trained, promoted and deleted."
    )
    yield from (Figure(what, "", Score(cost), unit=unit, setting=setting) for what, (cost, unit) in measured.items())
