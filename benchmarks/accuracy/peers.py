"""Fits a peer with its defaults. A script of its own, because AutoGluon needs an environment without Tallywood.

Usage: peers.py PEER FOLDER. The folder holds train.parquet, test.parquet and task.json; PEER.npz is added to it.
"""

import json
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

Predict = Callable[[pd.DataFrame], Any]

CATBOOST_TEXT_ROUNDS = 200
"""With text, its usual 1,000 rounds take minutes."""
AUTOGLUON_SECONDS = 60


def catboost(train: pd.DataFrame, task: dict[str, Any]) -> Predict:
    from catboost import CatBoostClassifier, CatBoostRegressor

    def prepared(rows: pd.DataFrame) -> pd.DataFrame:
        return _dates_as_numbers(rows).fillna(dict.fromkeys(task["categories"] + task["texts"], ""))

    model = (CatBoostClassifier if task["n_classes"] else CatBoostRegressor)(
        cat_features=task["categories"],
        text_features=task["texts"] or None,
        iterations=CATBOOST_TEXT_ROUNDS if task["texts"] else None,
        thread_count=1,
        verbose=False,
        allow_writing_files=False,
    )
    model.fit(prepared(train.iloc[:, :-1]), train.iloc[:, -1])
    predict = model.predict_proba if task["n_classes"] else model.predict
    return lambda rows: predict(prepared(rows), thread_count=1)


def lightgbm(train: pd.DataFrame, task: dict[str, Any]) -> Predict:
    from lightgbm import LGBMClassifier, LGBMRegressor

    def prepared(rows: pd.DataFrame) -> pd.DataFrame:
        rows = _dates_as_numbers(rows).astype(dict.fromkeys(task["categories"] + task["texts"], "category"))
        return rows.set_axis(range(rows.shape[1]), axis=1)

    model = (LGBMClassifier if task["n_classes"] else LGBMRegressor)(n_jobs=1, verbose=-1)
    model.fit(prepared(train.iloc[:, :-1]), train.iloc[:, -1])
    predict = model.predict_proba if task["n_classes"] else model.predict
    return lambda rows: predict(prepared(rows))


def autogluon(train: pd.DataFrame, task: dict[str, Any]) -> Predict:
    from autogluon.tabular import TabularPredictor

    kind = {0: "regression", 2: "binary"}.get(task["n_classes"], "multiclass")
    model = TabularPredictor(
        train.columns[-1], problem_type=kind, eval_metric="log_loss" if task["n_classes"] else "rmse", verbosity=0
    )
    model.fit(train, time_limit=AUTOGLUON_SECONDS, num_cpus=1, excluded_model_types=["NN_TORCH", "FASTAI"])
    return model.predict_proba if task["n_classes"] else model.predict


def _dates_as_numbers(rows: pd.DataFrame) -> pd.DataFrame:
    dates = rows.select_dtypes("datetime").columns
    return rows.assign(**{name: (rows[name] - pd.Timestamp(0)).dt.total_seconds() for name in dates})


PEERS = {
    "catboost": (catboost, "catboost"),
    "lightgbm": (lightgbm, "lightgbm"),
    "autogluon": (autogluon, "autogluon.tabular"),
}
"""How each is fitted, and the module to load before the clock starts."""


def main(peer: str, folder: Path) -> None:
    fit, module = PEERS[peer]
    __import__(module)
    train, test = (pd.read_parquet(folder / f"{part}.parquet") for part in ("train", "test"))
    started = time.process_time()
    predict = fit(train, json.loads((folder / "task.json").read_text()))
    fit_seconds = time.process_time() - started
    predicted = np.asarray(predict(test.iloc[:, :-1]))

    rows, predict_seconds = test.iloc[np.arange(10_000) % len(test), :-1], np.inf
    for _ in range(0 if peer == "autogluon" else 3):
        started = time.process_time()
        predict(rows)
        predict_seconds = min(predict_seconds, time.process_time() - started)
    np.savez(folder / peer, predicted=predicted, fit_seconds=fit_seconds, predict_seconds=predict_seconds)


if __name__ == "__main__":
    from contextlib import chdir

    results = Path(sys.argv[2]).absolute()
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):  # AutoGluon saves its models where it runs.
        main(sys.argv[1], results)
