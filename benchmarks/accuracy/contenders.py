"""Fitting each contender with its defaults on one thread, and scoring it on the test rows."""

import os
import subprocess
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import log_loss, root_mean_squared_error

from benchmarks.accuracy.tables import Task
from tallywood.arrays import Floats
from tallywood.limits import Limits
from tallywood.run import Run
from tallywood.tables.read import table_from_frame
from tallywood.training import TrainingSpec, train

TIMED_ROWS = 10_000


class Score(NamedTuple):
    error: float
    """Log loss or RMSE."""
    fit_seconds: float
    predict_seconds: float
    """Of the CPU, as for the fit: for 10,000 rows of a data frame."""


def error(task: Task, predicted: Floats) -> float:
    actual = task.test[:, -1].to_numpy()
    if task.n_classes:
        predicted = predicted.astype(np.float64)
        return log_loss(actual, predicted / predicted.sum(axis=1, keepdims=True), labels=range(task.n_classes))
    return root_mean_squared_error(actual, predicted.ravel())


def constant(task: Task) -> float:
    known = task.train[:, -1].to_numpy()
    answer = np.bincount(known, minlength=task.n_classes) / len(known) if task.n_classes else [known.mean()]
    return error(task, np.tile(answer, (len(task.test), 1)))


def ours(task: Task, algorithm: str, params: dict[str, Any], seed: int) -> Score:
    """From the data frame on, so typing the columns and learning their encodings count too."""
    kind = "classification" if task.n_classes else "regression"
    spec = TrainingSpec.model_validate(
        {"target": task.train.columns[-1], "task": kind, "algorithm": algorithm, "params": params, "seed": seed}
        | {"evaluation": "none", "time_column": ""}
    )
    started = time.process_time()
    model = train(table_from_frame(task.train), spec, Run(threads=1), Limits()).model
    fit_seconds = time.process_time() - started

    def predict(rows: Any) -> Floats:
        return model.ensemble.predict(model.schema.encode_frame(rows).matrix)

    rows, predict_seconds = task.test[np.arange(TIMED_ROWS) % len(task.test)].to_pandas(), np.inf
    for _ in range(3):
        started = time.process_time()
        predict(rows)
        predict_seconds = min(predict_seconds, time.process_time() - started)
    return Score(error(task, predict(task.test)), fit_seconds, predict_seconds)


def peer(task: Task, name: str, python: Path | None) -> Score | None:
    """Peers take minutes, so a result that the folder holds already is used again."""
    kept = task.folder / f"{name}.npz"
    if not kept.exists():
        if python is None:
            return None
        one_thread = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        subprocess.run(
            [python, "-P", Path(__file__).with_name("peers.py"), name, task.folder], env=one_thread, check=True
        )
    with np.load(kept) as result:
        return Score(error(task, result["predicted"]), float(result["fit_seconds"]), float(result["predict_seconds"]))
