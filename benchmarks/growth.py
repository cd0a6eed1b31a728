"""How time grows with ten times as much of one thing."""

from collections.abc import Callable, Iterator
from functools import partial

from benchmarks import measure
from benchmarks.interfaces.local import Library
from benchmarks.interfaces.remote import Http
from benchmarks.interfaces.sample import Sample, generate
from benchmarks.options import Options
from benchmarks.results import Figure, Score
from benchmarks.service import servers
from benchmarks.service.servers import API

FACTOR = 10
STORED = 30
CALLS: dict[str, Callable[[Library, Sample], object]] = {
    "read the CSV": Library.upload,
    "train a forest": Library.training,
    "train FLT": partial(Library.training, algorithm="flt"),
    "train gradient boosting": partial(Library.training, algorithm="gradient_boosting"),
    "predict the rows": Library.predict,
    "evaluate them": Library.evaluation,
    "load the forest": Library.loading,
}


def grown(before: dict[str, float], after: dict[str, float], what: str, setting: str) -> Iterator[Figure]:
    for work, seconds in after.items():
        yield Figure(
            work, f"{FACTOR}× the {what}", Score(seconds), {"before": Score(before[work])}, True, setting=setting
        )


def tables(options: Options) -> Iterator[Figure]:
    def timings(rows: int, columns: int, trees: int) -> dict[str, float]:
        with servers.scratch() as folder:
            sample = Sample("rows", generate(rows, columns), trees, folder)
            # Grown on more rows, the forest that predicts would be larger too.
            library = Library(Sample("served", sample.frame.head(base["rows"]), trees, folder))
            return {work: measure.least(partial(call, library, sample)) for work, call in CALLS.items()}

    base = {"rows": options.capped(20_000), "columns": 10, "trees": options.trees or 20}
    setting = "How many times as long the library takes, from {rows:,} rows, {columns} columns and {trees} trees."
    before = timings(**base)
    for what, size in base.items():
        yield from grown(before, timings(**base | {what: FACTOR * size}), what, setting.format(**base))


def records(options: Options) -> Iterator[Figure]:
    with servers.scratch() as folder, servers.tallywood() as service:
        sample = Sample("rows", generate(100, 4), 2, folder)
        service.upload(sample.name, sample.file)
        service.client.import_model(sample.name, sample.model_file)
        http = Http(sample, service)
        calls: dict[str, measure.Work] = {
            "list 20 models": partial(service.send, f"{API}/models?limit=20"),
            "list 20 jobs": partial(service.send, f"{API}/jobs?limit=20"),
            "`/metrics`": partial(service.send, "/metrics"),
            "predict": partial(http.predict, sample),
        }

        def timings(more: int) -> dict[str, float]:
            """Each job leaves a model. The last few are timed."""
            jobs = [measure.timed(partial(http.training, sample)) for _ in range(more)]
            return {"a small training job": min(jobs[-10:])} | {
                work: measure.least(call) for work, call in calls.items()
            }

        setting = f"How many times as long the service takes, from {STORED} stored models and {STORED} finished jobs."
        yield from grown(timings(STORED), timings(STORED * (FACTOR - 1)), "models and jobs", setting)
