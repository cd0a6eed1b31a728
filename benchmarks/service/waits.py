"""What a user of the service waits for."""

import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import msgspec
import polars as pl
from sklearn.datasets import load_iris

from benchmarks import data, measure
from benchmarks.options import Options
from benchmarks.report.markdown import amount
from benchmarks.results import Figure, Score, Unit
from benchmarks.service import servers, wrk
from benchmarks.service.servers import predict_path
from benchmarks.service.workload import MODEL, Workload

UPLOAD_ROWS = [100_000, 1_000_000]
UPLOAD_PATIENCE = 6
LARGE = data.Shape(5_000_000, 30)
LARGE_FITS = {"random_forest": 10, "gradient_boosting": 20}


def wait(work: str, cost: float, floor: tuple[str, float] | None = None, unit: Unit = "seconds") -> Figure:
    others: dict[str, Score | str] = {floor[0]: Score(floor[1])} if floor else {}
    return Figure(work, "", Score(cost), others, True, unit, "The service and its client share every core.")


def iris(options: Options) -> Iterator[Figure]:
    flowers = load_iris()
    rows = pl.DataFrame(flowers.data, schema=flowers.feature_names)
    with servers.tallywood() as service:
        service.client.upload(rows.with_columns(species=flowers.target_names[flowers.target]), "iris")

        def train_and_predict() -> None:
            service.run_job("/models", name="iris", dataset="iris", target="species")
            service.send(predict_path("iris"), msgspec.json.encode({"rows": rows[:1].to_dicts()}))

        worst = max(measure.timed(train_and_predict) for _ in range(3))
    yield wait("iris, from the training request to a prediction; the worst of 3", worst)


def upload(options: Options) -> Iterator[Figure]:
    def send(file: Path) -> float:
        seconds = measure.timed(partial(service.upload, "upload", file))
        service.client.delete_dataset("upload")
        return seconds

    with servers.scratch() as folder, servers.tallywood() as service:
        for rows in dict.fromkeys(map(options.capped, UPLOAD_ROWS)):
            file = data.write_csv(data.generate(data.Shape(rows, 20, categories=12, missing=0.02)), folder / "rows.csv")
            runners = [partial(send, file), partial(measure.timed, partial(pl.read_csv, file))]
            ours, theirs = measure.race(runners, UPLOAD_PATIENCE)
            yield wait(f"upload {rows:,} rows, {amount(file.stat().st_size, 'bytes')}", ours, ("Polars", theirs))


def while_training(options: Options) -> Iterator[Figure]:
    work = Workload.of(options)
    with servers.tallywood() as service:
        work.serve(service)
        load = partial(wrk.load, service.url(predict_path(MODEL)), work.bodies(1), 1)
        load(1)
        idle = load(options.seconds)
        rows, endless = data.generate(data.Shape(100_000, 20)), {"n_estimators": 50_000}
        job = service.client.start_training(
            rows, "target", algorithm="random_forest", params=endless, evaluation="none"
        )
        while service.client.job(job)["state"] == "queued":
            time.sleep(0.05)
        busy = load(options.seconds)
        if service.client.job(job)["state"] != "running":
            raise RuntimeError("The job ended before the load did.")
        service.client.cancel(job)
    yield wait("one row's p99 while a job trains", busy.p99, ("idle", idle.p99))


def large(options: Options) -> Iterator[Figure]:
    shape = LARGE._replace(rows=options.capped(LARGE.rows))
    size = f"{shape.rows:,} rows × {shape.columns} columns"
    with servers.scratch() as folder, servers.tallywood() as service:
        service.client.upload(data.generate(shape._replace(rows=100)), "warm-up")
        file = data.write_csv(data.generate(shape), folder / "rows.csv")
        floor = "Polars", measure.timed(partial(pl.read_csv, file))
        watched = partial(measure.watched, memory=service.memory, every=0.1)
        seconds, peak = watched(partial(service.upload, "large", file))
        yield wait(f"{size}, {amount(file.stat().st_size, 'bytes')}: one upload", seconds, floor)
        yield wait("peak memory of all the service's processes meanwhile", peak, unit="bytes")
        for algorithm, trees in LARGE_FITS.items():
            spec = {"algorithm": algorithm, "params": {"n_estimators": trees}, "evaluation": "none"}
            job = partial(service.run_job, "/models", name=algorithm, dataset="large", target="target", **spec)
            seconds, peak = watched(job)
            fitting = service.client.model(algorithm).describe()["training_seconds"] or 0
            yield wait(f"{size}: a job of `{algorithm}` with {trees} trees", seconds, ("its fit", fitting))
            yield wait(f"peak memory during that job of `{algorithm}`", peak, unit="bytes")
