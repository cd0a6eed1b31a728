"""The http suite: throughput beside MLServer, and what a user waits for."""

import os
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from sklearn.datasets import load_iris

from benchmarks import data, measure, report, servers, wrk
from benchmarks.options import Options
from benchmarks.peers.scikit import Forest
from benchmarks.servers import Server, Service, predict_path
from benchmarks.workload import MODEL, Workload
from tallywood.arrays import Floats


class Traffic(NamedTuple):
    rows: int
    clients: int
    votes: bool = False


TRAFFIC = {
    "1 row, 1 client": Traffic(1, 1),
    "1 row, 32 clients": Traffic(1, 32),
    "1,000 rows, 1 client": Traffic(1_000, 1),
    "1 row with votes, 1 client": Traffic(1, 1, votes=True),
}
UPLOAD_ROWS = [100_000, 1_000_000]


class DenseForest(Forest):
    # JSON has no NaN.
    takes_missing = False


def run(options: Options) -> None:
    chosen = options.chosen([*WAITS, "throughput"])
    if not chosen:
        return
    if not wrk.available() or len(os.sched_getaffinity(0)) < 2:
        report.say("Not measured: this needs two cores, `wrk` and `taskset`.")
        return
    work = Workload.of(options)
    with TemporaryDirectory() as folder:
        with servers.tallywood(Path(folder)) as service:
            service.upload(MODEL, work.train)
            service.finish(work.submit(service))
            if waits := [WAITS[name] for name in chosen if name in WAITS]:
                columns = ["what", "Tallywood", "beside", "its time", "Tallywood ÷ that"]
                report.table("Waiting", "The service and its client share every core.", columns)
            for measure_wait in waits:
                measure_wait(service, work, options)
        if "throughput" in chosen:
            throughput(Path(folder), work, options)


def wait_row(what: str, seconds: float, beside: str = "", theirs: float | None = None) -> None:
    compared = [report.duration(theirs), f"{seconds / theirs:.2f}×"] if theirs else ["", ""]
    report.row(what, report.duration(seconds), beside, *compared)


def start_up(service: Service, work: Workload, options: Options) -> None:
    wait_row("start-up until /health is 200", service.start_seconds)
    first = measure.timed(partial(service.call, "POST", predict_path(MODEL), json=work.bodies(1)[0]))
    wait_row(f"first prediction, which loads {work.trees} trees on {work.name}", first)


def iris(service: Service, work: Workload, options: Options) -> None:
    flowers = load_iris()
    rows = pl.DataFrame(flowers.data, schema=flowers.feature_names)
    service.upload("iris", rows.with_columns(species=flowers.target_names[flowers.target]))

    def train_and_predict() -> None:
        version = service.finish(service.submit("iris", "species"))
        service.call("POST", f"{predict_path('iris')}?version={version}", json={"rows": rows[:1].to_dicts()})

    wait_row("iris, training request to prediction, worst of 3", max(measure.timed(train_and_predict) for _ in "123"))


def upload(service: Service, work: Workload, options: Options) -> None:
    def send(file: Path) -> float:
        seconds = measure.timed(partial(service.upload, "upload", file))
        service.call("DELETE", "/api/v1/datasets/upload")
        return seconds

    for rows in sorted({min(rows, options.rows or rows) for rows in UPLOAD_ROWS}):
        with TemporaryDirectory() as folder:
            file = Path(folder, "upload.csv")
            data.generate(data.Shape(rows, 20, categories=12, missing=0.02)).write_csv(file, float_precision=4)
            ours, theirs = measure.race([partial(send, file), partial(measure.timed, partial(pl.read_csv, file))])
            wait_row(f"upload {rows:,} × 21, {file.stat().st_size / 1e6:.0f} MB", ours, "polars.read_csv", theirs)


def while_training(service: Service, work: Workload, options: Options) -> None:
    load = partial(wrk.load, service.url(predict_path(MODEL)), work.bodies(1), 1)
    service.upload("busy", data.generate(data.Shape(options.rows or 100_000, 20)))
    load(1)
    idle = load(options.seconds)
    endless = {"algorithm": "random_forest", "params": {"n_estimators": 50_000}, "evaluation": "none"}
    job = service.submit("busy", "target", **endless)
    path = f"/api/v1/jobs/{job['id']}"
    while job["state"] == "queued":
        time.sleep(0.05)
        job = service.call("GET", path)
    busy = load(options.seconds)
    if service.call("GET", path)["state"] != "running" or idle.errors or busy.errors:
        report.row("one row's p99 while a job trains", "void: the job ended early, or requests failed", "", "", "")
        return
    service.call("POST", f"{path}/cancel")
    wait_row("one row's p99 while a job trains", busy.p99, "idle", idle.p99)


WAITS = {"start-up": start_up, "iris": iris, "upload": upload, "while-training": while_training}


def throughput(folder: Path, work: Workload, options: Options) -> None:
    server_core, client_core, *_ = sorted(os.sched_getaffinity(0))

    def load(server: Server, path: str, bodies: list[Any], clients: int) -> wrk.Load:
        for body in bodies[:20]:
            server.call("POST", path, json=body)
        return wrk.load(server.url(path), bodies, clients, options.seconds, client_core)

    def cell(load: wrk.Load) -> str:
        errors = f", **{load.errors:,.0f} errors**" if load.errors else ""
        return f"{report.figure(load.rate)} (p99 {report.duration(load.p99)}{errors})"

    with ExitStack() as stack:
        service = stack.enter_context(servers.tallywood(folder, server_core))
        note = f"Requests a second. {work.trees} trees on {work.name}; the server on one core and wrk on another."
        note += f" Tallywood: accuracy {our_accuracy(service, work):.2%}, start-up {service.start_seconds:.1f} s."
        forest = DenseForest(work.split.train, "random_forest", {"n_estimators": work.trees}, options.threads)
        matrix, peer = forest.encode(work.split.test.matrix), None
        if options.mlserver:
            forest.fit()
            model = forest.model.set_params(n_jobs=1)
            peer = stack.enter_context(servers.mlserver(options.mlserver, model, folder / "mlserver", server_core))
            accuracy = measure.quality(forest, work.split.test).accuracy
            note += (
                f" MLServer, batching for 32 clients: accuracy {accuracy:.2f}%, start-up {peer.start_seconds:.1f} s."
            )
        report.table("Throughput", note, ["load", "Tallywood", "MLServer", "Tallywood ÷ MLServer"])
        rates = {}
        for name, traffic in TRAFFIC.items():
            ours = load(service, predict_path(MODEL), work.bodies(traffic.rows, votes=traffic.votes), traffic.clients)
            rates[traffic] = ours.rate
            if peer is None or traffic.votes:
                report.row(name, cell(ours), "has no votes" if peer else "missing: give --mlserver", "")
                continue
            path = f"/v2/models/{'batched' if traffic.clients > 1 else 'plain'}/infer"
            theirs = load(peer, path, [tensor(matrix[rows]) for rows in work.batches(traffic.rows)], traffic.clients)
            report.row(name, cell(ours), cell(theirs), f"{ours.rate / theirs.rate:.2f}×")
        report.say(f"Votes make a request {rates[Traffic(1, 1)] / rates[Traffic(1, 1, votes=True)]:.2f}× as long.")


def our_accuracy(service: Service, work: Workload) -> float:
    answer = service.call("POST", predict_path(MODEL), json={"rows": work.test.drop(work.target).to_dicts()})
    pairs = zip(answer["predictions"], work.test[work.target], strict=True)
    return float(np.mean([prediction["label"] == label for prediction, label in pairs]))


def tensor(rows: Floats) -> dict[str, Any]:
    matrix = {"name": "rows", "datatype": "FP32", "shape": rows.shape, "data": rows.ravel().tolist()}
    return {"inputs": [matrix], "outputs": [{"name": "predict_proba"}]}
