"""A forest's file size and the memory that training it takes."""

import pickle
import threading
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import psutil

from benchmarks import data, library, report
from benchmarks.cases import Case
from benchmarks.contender import Contender, Tallywood
from benchmarks.options import Options
from tallywood.ensemble import model_file
from tallywood.ensemble.model import Model


def compare(title: str, case: Case, options: Options) -> None:
    note = f"{library.describe(case, options)} MB. Memory is the peak growth of a fresh process while it fits."
    columns = [f"{what}, {who}" for what in ("file", "memory") for who in [*library.names(case), "ratio"]]
    report.table(f"Training: {title}", note, ["data", *columns])
    leads: dict[str, dict[str, float]] = {"File size": {}, "Peak memory": {}}
    for name in data.names(options, case.data):
        with ProcessPoolExecutor(2, get_context("spawn"), max_tasks_per_child=1) as pool:
            sizes = [pool.submit(weigh, kind, case, name, options) for kind in case.contenders]
        cells = []
        for by_data, ours, theirs in zip(leads.values(), *(each.result() for each in sizes), strict=True):
            by_data[name] = theirs / ours
            cells += [report.figure(ours / 1e6), report.figure(theirs / 1e6), f"{theirs / ours:.2f}×"]
        report.row(name, *cells)
    for what, by_data in leads.items():
        report.say(f"{what}, scikit-learn ÷ Tallywood: {report.ratios(by_data)}.")


def weigh(kind: type[Contender], case: Case, name: str, options: Options) -> tuple[int, int]:
    contender = library.enter(kind, case, data.split(options, name).train, options)
    if isinstance(contender, str):
        raise SystemExit(f"{kind.name} on {name}: {contender}. Add --full.")
    process = psutil.Process()
    before = peak = process.memory_info().rss
    fitting = threading.Thread(target=contender.fit)
    fitting.start()
    while fitting.is_alive():
        fitting.join(0.001)
        peak = max(peak, process.memory_info().rss)
    if kind is Tallywood:
        prepared = data.load(options.folder, name, options.rows)
        file = model_file.write(Model(prepared.schema, prepared.target, contender.model, case.algorithm, {}))
    else:
        file = pickle.dumps(contender.model)
    return len(file), max(peak - before, 1)
