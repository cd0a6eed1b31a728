"""The cases that call the libraries directly: training, prediction and shapes."""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import data, measure
from benchmarks.cases import Case
from benchmarks.contender import Contender, Tallywood
from benchmarks.options import Options
from benchmarks.report.markdown import counted
from benchmarks.results import Figure, Score
from tallywood.tables.preparing.examples import Examples

Entries = dict[str, Contender | str]
"""By name, Tallywood first: a contender, or why it does not take part."""


def training(title: str, case: Case, options: Options) -> Iterator[Figure]:
    for name in data.names(options, case.data):
        train, test = data.split(options, name, case.rows)
        scores = race(entries(case, train, options), test, lambda contender: measure.timed(contender.fit))
        yield Figure(title, name, *scores, setting=describe(case, options))


def prediction(title: str, case: Case, options: Options) -> Iterator[Figure]:
    for name in data.names(options, case.data):
        train, test = data.split(options, name, case.rows)
        entered = entries(case, train, options)
        for contender in present(entered):
            contender.fit()
        for size in case.batches:
            scores = race(entered, test, partial(seconds_per_call, test, size, case.explain))
            yield Figure(f"{title}, {counted(size, 'row')}", name, *scores, setting=describe(case, options))


def batches_of(size: int, n_rows: int) -> np.ndarray:
    """Calls × rows. Small batches differ from call to call, or the processor would learn their paths by heart."""
    return np.arange(size * min(max(2_000 // size, 1), 50)).reshape(-1, size) % n_rows


def seconds_per_call(test: Examples, size: int, explain: bool, contender: Contender) -> float:
    batches = batches_of(size, len(test))[: 1 if explain else None]
    inputs = [contender.encode(test.matrix[rows]) for rows in batches]
    call: Callable[[Any], object] = contender.explain if explain else contender.predict
    call(contender.encode(test.matrix[-1:]))
    return measure.timed(lambda: [call(rows) for rows in inputs]) / len(inputs)


def race(entered: Entries, test: Examples, time: Callable[[Contender], float]) -> tuple[Score, dict[str, Score | str]]:
    """Tallywood's score, and the peers'."""
    contenders = present(entered)
    with threadpool_limits(contenders[0].threads):
        seconds = measure.race([partial(time, contender) for contender in contenders])
    scores = {
        each.name: Score(best, measure.quality(each, test)) for each, best in zip(contenders, seconds, strict=True)
    }
    ours = scores.pop(Tallywood.name)
    return ours, scores | {name: why for name, why in entered.items() if isinstance(why, str)}


def entries(case: Case, train: Examples, options: Options) -> Entries:
    return {kind.name: enter(kind, case, train, options) for kind in case.contenders}


def enter(kind: type[Contender], case: Case, train: Examples, options: Options) -> Contender | str:
    """A contender that has warmed up on a few rows and is ready to fit."""
    if train.matrix.size > kind.most_cells and not options.full:
        return "too slow"
    threads = case.threads or options.threads
    brief = {"n_estimators": 2, "time_budget": 0.1}
    try:
        kind(train.take(np.arange(min(len(train), 300))), case.algorithm, brief, threads).fit()
    except ModuleNotFoundError:
        return "not installed"
    except Exception as error:
        if kind is Tallywood:
            raise
        print(f"{kind.name}: {error!r:.500}", file=sys.stderr)
        return f"failed with {type(error).__name__}"
    constraints = {"monotonic_cst": trends(train)} if case.monotonic else {}
    return kind(train, case.algorithm, {"n_estimators": trees(case, options)} | constraints, threads)


def trends(train: Examples) -> dict[str, int]:
    """The direction of each column of numbers whose rank correlation with the target is beyond ±0.1."""
    from scipy.stats import spearmanr

    correlations = {
        name: spearmanr(column, train.target, nan_policy="omit").statistic
        for name, column in zip(train.number_names(), train.matrix.T, strict=True)
        if name is not None and train.n_classes <= 2
    }
    return {name: int(np.sign(correlation)) for name, correlation in correlations.items() if abs(correlation) > 0.1}


def present(entered: Entries) -> list[Contender]:
    return [entry for entry in entered.values() if isinstance(entry, Contender)]


def trees(case: Case, options: Options) -> int:
    return options.trees or (100 if options.full else case.trees)


def row_cap(case: Case, options: Options) -> str:
    return f"up to {case.rows:,} rows" if case.rows and not options.full else ""


def describe(case: Case, options: Options) -> str:
    size = counted(trees(case, options), "round" if case.algorithm == "gradient_boosting" else "tree")
    threads = counted(case.threads, "thread") if case.threads else ""
    return ", ".join(filter(None, [row_cap(case, options), size, threads]))
