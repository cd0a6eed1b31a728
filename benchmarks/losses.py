"""Boosting for counts, amounts and quantiles, beside LightGBM with the same objective and settings.

python -m benchmarks.losses DATA_FOLDER
"""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import lightgbm
import numpy as np
import typer

from benchmarks import measure
from tallywood.arrays import Floats
from tallywood.learners.boosting import gradient_boosting
from tallywood.learners.boosting.params import GradientBoostingParams
from tallywood.limits import Limits
from tallywood.metrics import Loss, Outcomes, choose_metric
from tallywood.run import Run, available_threads
from tallywood.tables.options import ReadOptions
from tallywood.tables.preparing.examples import Examples
from tallywood.tables.preparing.prepare import prepare
from tallywood.tables.read import read_table
from tallywood.tables.table import Table
from tallywood.training import TrainingSpec

ROUNDS = 100
CORES = available_threads()
POISSON, GAMMA, TWEEDIE = {"loss": "poisson"}, {"loss": "gamma"}, {"loss": "tweedie", "tweedie_power": 1.5}
QUANTILE = {"loss": "quantile", "quantile": 0.9}


class Problem(NamedTuple):
    file: str
    params: dict[str, Any]
    roles: dict[str, Any]
    """The target is the last column unless it is named."""
    only_positive: bool = False


CLAIMS = "mixed/motor_claims"
AMOUNT = {"target": "amount", "ignore": ["nclaims"]}
PROBLEMS = [
    Problem(CLAIMS, POISSON, {"ignore": ["amount"], "exposure_column": "expo"}),
    Problem(CLAIMS, TWEEDIE, AMOUNT | {"exposure_column": "expo"}),
    Problem(CLAIMS, GAMMA, AMOUNT, only_positive=True),
    Problem(CLAIMS, QUANTILE, AMOUNT),
    *(
        Problem(f"tables/{name}", params, {})
        for name in ("bike_sharing_hourly", "diamonds", "california_housing")
        for params in (POISSON, TWEEDIE, GAMMA, QUANTILE)
    ),
]


@cache
def table(path: Path) -> Table:
    return read_table(path, ReadOptions(), Limits())


def split(folder: Path, problem: Problem, seed: int) -> tuple[Examples, Examples]:
    source = table(folder / f"{problem.file}.csv.gz")
    roles = {"target": source.columns[-1].name} | problem.roles
    # The gamma loss refuses zeros, so they are dropped after reading under one that takes them.
    spec = TrainingSpec(
        algorithm="gradient_boosting", params=TWEEDIE if problem.only_positive else problem.params, **roles
    )
    examples = replace(prepare(source, spec, Limits()).examples, times=None)
    examples = replace(examples, chosen_metric=choose_metric(None, 0, Loss.of(problem.params)))
    rows = np.random.default_rng(seed).permutation(np.flatnonzero((examples.target > 0) | (not problem.only_positive)))
    return examples.take(rows[len(rows) // 5 :]), examples.take(rows[: len(rows) // 5])


def fit_tallywood(train: Examples, params: dict[str, Any], threads: int) -> Callable[[Floats], Floats]:
    return gradient_boosting.fit(train, GradientBoostingParams(**params), Run(threads=threads)).ensemble.predict


def fit_lightgbm(train: Examples, params: dict[str, Any], threads: int) -> Callable[[Floats], Floats]:
    """Its defaults are Tallywood's for given rounds. An exposure goes in as a starting score, with the best rate."""
    settings = {
        "objective": params["loss"],
        "tweedie_variance_power": TWEEDIE["tweedie_power"],
        "alpha": QUANTILE["quantile"],
        "num_threads": threads,
        "verbose": -1,
    }
    exposure, rate = train.exposure_feature, train.metric.baseline(train.target, train.weights, 0, train.exposure)
    kept = np.arange(train.n_features) != exposure
    data = lightgbm.Dataset(
        train.matrix if exposure is None else train.matrix[:, kept],
        train.target,
        init_score=None if train.exposure is None else np.log(rate * train.exposure),
        categorical_feature=np.flatnonzero(train.categories[kept]).tolist(),
    )
    model = lightgbm.train(settings, data, ROUNDS)

    def predict(matrix: Floats) -> Floats:
        values = np.asarray(model.predict(matrix[:, kept], num_threads=threads))[:, None]
        return values if exposure is None else values * rate * matrix[:, [exposure]]

    return predict


def main(
    folder: Annotated[Path, typer.Argument(help="Holds mixed/motor_claims.csv.gz and tables/*.csv.gz.")],
    threads: int = CORES,
    seed: Annotated[int, typer.Option(help="Draws the fifth of the rows that is held out.")] = 0,
    cpu_time: Annotated[bool, typer.Option(help="One run each by CPU time, for a busy machine.")] = False,
) -> None:
    """Print each one's seconds and held-out loss, then the loss of Tallywood when it sizes itself."""
    print("| table | loss | Tallywood s | LightGBM s | lead | LightGBM's loss | Tallywood's | sizing itself |")
    print("| --- " * 8 + "|")
    clock, models = time.process_time if cpu_time else time.perf_counter, {}

    def seconds(fit: Callable[..., Any], train: Examples, params: dict[str, Any]) -> float:
        started = clock()
        models[fit] = fit(train, params, threads)
        return clock() - started

    for problem in PROBLEMS:
        (train, test), params = split(folder, problem, seed), problem.params | {"n_estimators": ROUNDS}
        fit_tallywood(train, params | {"n_estimators": 1}, threads)
        runners = [partial(seconds, fit, train, params) for fit in (fit_tallywood, fit_lightgbm)]
        ours, theirs = measure.race(runners, 0 if cpu_time else measure.PATIENCE)
        peer, same, sized = (
            train.metric.score(Outcomes(test.target, predict(test.matrix), test.weights))
            for predict in (models[fit_lightgbm], models[fit_tallywood], fit_tallywood(train, problem.params, threads))
        )
        print(
            f"| {Path(problem.file).name} | {params['loss']} | {ours:.3f} | {theirs:.3f} | {theirs / ours:.1f}× "
            f"| {peer:.5g} | {same / peer - 1:+.2%} | {sized / peer - 1:+.2%} |",
            flush=True,
        )


if __name__ == "__main__":
    typer.run(main)
