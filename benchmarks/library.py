"""The suites that call the libraries directly: accuracy, training, prediction and shapes."""

import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import data, measure, report
from benchmarks.cases import Case
from benchmarks.contender import Contender, Tallywood
from benchmarks.measure import Quality, Result
from benchmarks.options import Options
from benchmarks.report import Lap
from tallywood.learners.warm_up import warm_up
from tallywood.tables.examples import Examples

Entry = Contender | str
"""A contender, or why it does not take part."""

_default_scores: dict[tuple[type[Contender], str, int], Quality | str] = {}
"""Several cases share a peer, which is fitted once."""


def run(cases: dict[str, Case], compare: Callable[[str, Case, Options], None], options: Options) -> None:
    if chosen := options.chosen(cases):
        warm_up()
    for name in chosen:
        case = cases[name]
        trees = options.trees or (100 if options.full else case.trees)
        compare(name, case._replace(trees=trees, threads=case.threads or options.threads), options)


def accuracy(title: str, case: Case, options: Options) -> None:
    def score(kind: type[Contender], split: data.Split) -> Quality | str:
        entry = enter(kind, case, split.train, options)
        if isinstance(entry, str):
            return entry
        entry.fit()
        return measure.quality(entry, split.test)

    def cell(score: Quality | str) -> str:
        if isinstance(score, str):
            return score
        return report.quality(score) + (f", log loss {score.log_loss:.3f}" if score.rmse is None else "")

    report.table(f"Accuracy: {title}", describe(case, options), ["data", *names(case)])
    pairs: dict[str, dict[str, tuple[Quality, Quality]]] = {peer.name: {} for peer in case.peers}
    for name in data.names(options, case.data):
        split = data.split(options, name, case.rows)
        scores = [ours := score(Tallywood, split)]
        for peer in case.peers:
            key = peer, name, len(split.train)
            scores.append(theirs := _default_scores.get(key) or _default_scores.setdefault(key, score(peer, split)))
            if isinstance(ours, Quality) and isinstance(theirs, Quality):
                pairs[peer.name][name] = ours, theirs
        report.row(name, *map(cell, scores))
    for peer_name in filter(pairs.get, pairs):
        report.say(f"Accuracy: {title}, against {peer_name}: {report.gaps(pairs[peer_name])}.")


def training(title: str, case: Case, options: Options) -> None:
    def laps() -> Iterator[Lap]:
        for name in data.names(options, case.data):
            train, test = data.split(options, name, case.rows)
            entries = [enter(kind, case, train, options) for kind in case.contenders]
            yield lap(name, case, entries, test, lambda contender: measure.timed(contender.fit))

    report.speeds(f"Training: {title}", describe(case, options), names(case), laps())


def prediction(title: str, case: Case, options: Options) -> None:
    fitted = {}
    for name in data.names(options, case.data):
        train, test = data.split(options, name, case.rows)
        entries = [enter(kind, case, train, options) for kind in case.contenders]
        for contender in present(entries):
            contender.fit()
        fitted[name] = entries, test
    for size in case.batches:
        laps = (
            lap(name, case, entries, test, partial(seconds_per_call, test, size, case.explain))
            for name, (entries, test) in fitted.items()
        )
        note = f"{describe(case, options)} Each library has its own model. Time per call, on held-out rows."
        report.speeds(f"Prediction: {title}, batches of {size:,}", note, names(case), laps)


def seconds_per_call(test: Examples, size: int, explain: bool, contender: Contender) -> float:
    """Small batches differ from call to call, or the processor would learn their paths by heart."""
    batches = np.arange(size * (1 if explain else min(max(2_000 // size, 1), 50))).reshape(-1, size) % len(test)
    inputs = [contender.encode(test.matrix[rows]) for rows in batches]
    call: Callable[[Any], object] = contender.explain if explain else contender.predict
    call(contender.encode(test.matrix[-1:]))
    return measure.timed(lambda: [call(rows) for rows in inputs]) / len(inputs)


def lap(name: str, case: Case, entries: Sequence[Entry], test: Examples, time: Callable[[Contender], float]) -> Lap:
    contenders = present(entries)
    with threadpool_limits(case.threads):
        seconds = measure.race([partial(time, contender) for contender in contenders])
    results = {each: Result(best, measure.quality(each, test)) for each, best in zip(contenders, seconds, strict=True)}
    return Lap(name, results[contenders[0]], [each if isinstance(each, str) else results[each] for each in entries[1:]])


def enter(kind: type[Contender], case: Case, train: Examples, options: Options) -> Entry:
    """A contender that has warmed up on a few rows and is ready to fit."""
    if train.matrix.size > kind.most_cells and not options.full:
        return "skipped (slow)"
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
        return f"failed ({type(error).__name__})"
    return kind(train, case.algorithm, {"n_estimators": case.trees}, threads)


def present(entries: Sequence[Entry]) -> list[Contender]:
    return [entry for entry in entries if isinstance(entry, Contender)]


def names(case: Case) -> list[str]:
    return [kind.name for kind in case.contenders]


def describe(case: Case, options: Options) -> str:
    caps = [cap for cap in (None if options.full else case.rows, options.rows) if cap]
    rows = f", at most {min(caps):,} training rows" if caps else ""
    return f"`{case.algorithm}`, n_estimators {case.trees}, threads {case.threads}{rows}; a fifth of the rows held out."
