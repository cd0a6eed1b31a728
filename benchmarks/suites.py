"""Every case of every suite, and running them."""

import sys
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache, partial
from typing import Any, NamedTuple

from benchmarks import (
    cases,
    footprint,
    frames,
    growth,
    imported,
    library,
    matrix,
    results,
)
from benchmarks.options import Options
from benchmarks.report.markdown import others, ours
from benchmarks.results import Figure, Result
from benchmarks.service import crowding, prediction_log, soak, throughput, waits
from tallywood.training import warm_up

Measurement = Callable[[Any], Iterable[Figure]]


@contextmanager
def warm(options: Options) -> Iterator[Options]:
    warm_up()
    yield options


class Suite(NamedTuple):
    cases: Mapping[str, Measurement]
    stage: Callable[[Options], AbstractContextManager[Any]] = warm
    """Sets up what its cases are given."""


def each(measure: Callable[..., Iterable[Figure]], table: Mapping[str, Any]) -> dict[str, Measurement]:
    return {name: partial(measure, name, case) for name, case in table.items()}


SUITES = {
    "training": Suite(each(library.training, cases.TRAINING) | each(footprint.compare, cases.FOOTPRINT)),
    "prediction": Suite(each(library.prediction, cases.PREDICTION) | {"imported": imported.prediction}),
    "http": Suite(
        {
            "throughput": throughput.compare,
            "drift": throughput.with_drift_counts,
            "imported": imported.serving,
            "import": imported.importing,
            "log-throughput": prediction_log.throughput,
            "log-lookup": prediction_log.lookup,
            "iris": waits.iris,
            "while-training": waits.while_training,
            "crowded": crowding.crowded,
            "upload": waits.upload,
            "large": waits.large,
        }
    ),
    "shapes": Suite(each(library.training, cases.SHAPES)),
    "interfaces": Suite(each(matrix.time_feature, matrix.FEATURES), matrix.staged),
    "estimators": Suite({"frames": frames.compare}),
    "growth": Suite({"tables": growth.tables, "records": growth.records}),
    "soak": Suite({"soak": soak.soak}),
}
CASES = [(name, case) for name, suite in SUITES.items() for case in suite.cases]


def run(name: str, options: Options) -> Iterator[Result]:
    """A case that fails says so in its result, and the next one still runs."""
    with ExitStack() as stack:
        stage = cache(lambda: stack.enter_context(SUITES[name].stage(options)))
        for case in options.chosen(SUITES[name].cases):
            result, start = (
                Result(name, case, results.machine(), results.versions(options.environments)),
                time.monotonic(),
            )
            try:
                for figure in SUITES[name].cases[case](stage()):
                    print(f"{figure.work}, {figure.variant}: {ours(figure)}. {others(figure)}", file=sys.stderr)
                    result.figures.append(figure)
            except Exception as error:
                traceback.print_exc()
                result.figures, result.failure = [], f"{error!r:.200}"
            print(f"== {name} {case} took {time.monotonic() - start:.0f} s", file=sys.stderr)
            yield result
