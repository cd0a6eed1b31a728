"""A forest's file size and the memory that training it takes."""

import pickle
import threading
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

import psutil

from benchmarks import data, library, report
from benchmarks.cases import Case
from benchmarks.contender import Contender
from benchmarks.options import Options
from tallywood.ensemble import model_file
from tallywood.ensemble.model import Model
from tallywood.tables.examples import Examples

LEAST_GROWTH = 10**6
"""Less than this can come from pages that the process already has."""


def compare(title: str, case: Case, options: Options) -> None:
    note = f"{library.describe(case, options)} MB. Memory is the peak growth of a fresh process while it fits."
    columns = [f"{what}, {who}" for what in ("file", "memory") for who in [*library.names(case), "ratio"]]
    report.table(f"Training: {title}", note, ["data", *columns])
    leads: dict[str, dict[str, float]] = {"File size": {}, "Peak memory": {}}
    for name in data.names(options, case.data):
        prepared, train = data.load(options.folder, name, options.rows), data.split(options, name).train
        with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
            fits = [pool.submit(fit_and_watch, kind, case, train, options) for kind in case.contenders]
            (ensemble, forest), peaks = zip(*(fit.result() for fit in fits), strict=True)
        file = model_file.write(Model(prepared.schema, prepared.target, ensemble, case.algorithm, {}))
        cells = []
        for by_data, (ours, theirs) in zip(
            leads.values(), [(len(file), len(pickle.dumps(forest))), peaks], strict=True
        ):
            by_data[name] = theirs / ours
            cells += [report.figure(ours / 1e6), report.figure(theirs / 1e6), f"{theirs / ours:.2f}×"]
        report.row(name, *cells)
    for what, by_data in leads.items():
        report.say(f"{what}, scikit-learn ÷ Tallywood: {report.ratios(by_data)}.")


def fit_and_watch(kind: type[Contender], case: Case, train: Examples, options: Options) -> tuple[Any, int]:
    contender = library.enter(kind, case, train, options)
    if isinstance(contender, str):
        raise RuntimeError(f"{kind.name}: {contender}")
    process = psutil.Process()
    before = peak = process.memory_info().rss
    fitting = threading.Thread(target=contender.fit)
    fitting.start()
    while fitting.is_alive():
        fitting.join(0.001)
        peak = max(peak, process.memory_info().rss)
    return contender.model, max(peak - before, LEAST_GROWTH)
