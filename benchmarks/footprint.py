"""A forest's file size and the memory that training it takes."""

import pickle
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

import psutil

from benchmarks import data, library, measure
from benchmarks.cases import Case
from benchmarks.contender import Contender
from benchmarks.options import Options
from benchmarks.results import Figure, Score
from tallywood.ensemble import model_file
from tallywood.ensemble.model import Model
from tallywood.tables.preparing.examples import Examples

LEAST_GROWTH = 10**6
"""Less than this can come from pages that the process already has."""


def compare(title: str, case: Case, options: Options) -> Iterator[Figure]:
    for name in data.names(options, case.data):
        prepared, train = data.load(options.folder, name, options.rows), data.split(options, name).train
        with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
            fits = [pool.submit(fit_and_watch, kind, case, train, options) for kind in case.contenders]
            (ensemble, forest), peaks = zip(*(fit.result() for fit in fits), strict=True)
        file = model_file.write(Model(prepared.schema, prepared.target, ensemble, case.algorithm, {}))
        for work, (ours, theirs) in {"file size": (len(file), len(pickle.dumps(forest))), "peak memory": peaks}.items():
            peer: dict[str, Score | str] = {case.peers[0].name: Score(theirs)}
            yield Figure(work, name, Score(ours), peer, unit="bytes", setting=library.describe(case, options))


def fit_and_watch(kind: type[Contender], case: Case, train: Examples, options: Options) -> tuple[Any, int]:
    contender = library.enter(kind, case, train, options)
    if isinstance(contender, str):
        raise RuntimeError(f"{kind.name}: {contender}")
    process = psutil.Process()
    before = process.memory_info().rss
    _, peak = measure.watched(contender.fit, lambda: process.memory_info().rss, every=0.001)
    return contender.model, max(peak - before, LEAST_GROWTH)
