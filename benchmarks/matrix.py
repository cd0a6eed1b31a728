"""Every feature through every interface that has it, small and large."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, NamedTuple

from benchmarks import measure
from benchmarks.interfaces.local import Estimators, Library
from benchmarks.interfaces.peers import PEERS
from benchmarks.interfaces.remote import CommandLine, Http, OpenInference, PythonClient
from benchmarks.interfaces.sample import Sample, generate
from benchmarks.options import Options
from benchmarks.report.markdown import counted
from benchmarks.results import Figure
from benchmarks.service import servers

COLUMNS = 16
TRAINING_ROWS = 10_000


class Feature(NamedTuple):
    title: str
    """With a place for the rows."""
    sizes: Sequence[int]
    is_floor: bool = False
    """The peer does less: it types no columns, or gives bare arrays in place of named votes and readable rules."""


FEATURES = {
    "predict": Feature("predict {}", [1, 10_000]),
    "votes": Feature("votes for {}", [1, 100], is_floor=True),
    "paths": Feature("paths for {}", [1, 10], is_floor=True),
    "contributions": Feature("contributions for {}", [1, 10]),
    "scoring": Feature("score {} to a CSV", [150, 100_000]),
    "upload": Feature("upload or read {}", [150, 100_000], is_floor=True),
    "training": Feature("train on {}", [150, TRAINING_ROWS]),
    "evaluation": Feature("evaluate {}", [150, 100_000]),
    "comparison": Feature("compare on {}", [150, TRAINING_ROWS]),
    "loading": Feature("load or import a model of {}", [150, TRAINING_ROWS]),
    "start_up": Feature("a new process's first prediction", [TRAINING_ROWS]),
    "nothing": Feature("a call that does nothing", [1]),
}
"""By the name of the interfaces' method."""


class Stage(NamedTuple):
    sample: Callable[[int], Sample]
    local: list[Any]
    remote: list[Any]
    peers: list[Any]
    setting: str


@contextmanager
def staged(options: Options) -> Iterator[Stage]:
    most = max(size for feature in FEATURES.values() for size in feature.sizes)
    frame, trees = generate(options.capped(most) + options.capped(TRAINING_ROWS), COLUMNS), options.trees or 100
    with servers.scratch() as folder, servers.tallywood() as service:

        @cache
        def sample(rows: int) -> Sample:
            made = Sample(f"rows-{rows}", frame.head(options.capped(rows)), trees, folder)
            service.upload(made.name, made.file)
            return made

        served = Sample("served", frame.tail(options.capped(TRAINING_ROWS)), trees, folder)
        service.client.import_model(served.name, served.model_file)
        setting = (
            f"A forest of {trees} trees, trained on {len(served.frame):,} generated rows of {COLUMNS} numbers and 3 "
            "classes. The library and the estimators stand beside the fastest peer. For the other interfaces, the "
            "floor is the library's time plus that of their call that does nothing."
        )
        remote = [kind(served, service) for kind in (Http, OpenInference, PythonClient, CommandLine)]
        yield Stage(sample, [Library(served), Estimators(served)], remote, [peer(served) for peer in PEERS], setting)


def time_feature(method: str, feature: Feature, stage: Stage) -> Iterator[Figure]:
    def scores(interfaces: list[Any], sample: Sample) -> dict[str, Any]:
        calls = {each.name: partial(getattr(each, method), sample) for each in interfaces if hasattr(each, method)}
        return {name: measure.score(call) for name, call in calls.items()}

    for sample in map(stage.sample, feature.sizes):
        work = feature.title.format(counted(len(sample.frame), "row"))
        for interfaces, others in (stage.local, scores(stage.peers, sample)), (stage.remote, {}):
            for name, ours in scores(interfaces, sample).items():
                yield Figure(work, name, ours, others, feature.is_floor, setting=stage.setting)
