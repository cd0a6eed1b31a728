"""Small models on a table with a number, a category, a date and missing values."""

from datetime import datetime, timedelta
from functools import cache

import msgspec
import numpy as np
import polars as pl

from tallywood.ensemble.answers import PredictOptions, answer
from tallywood.limits import Limits
from tallywood.run import Run
from tallywood.tables.options import ReadOptions
from tallywood.tables.read import read_cells, table_from_frame
from tallywood.training import TrainingSpec, train

FOUR_ALGORITHMS = ["flt", "random_forest", "adaboost", "gradient_boosting"]
TARGETS = ["sold", "grade", "price"]


@cache
def houses(n_rows=300, seed=0):
    """`sold` is a boolean, `grade` has three classes, and `price` is in the millions."""
    random = np.random.default_rng(seed)
    area, town = random.uniform(40, 200, n_rows).round(1), random.integers(4, size=n_rows)
    price = 20_000 * area + 1e6 * (town % 2) + random.normal(0, 1_000, n_rows) * area
    return pl.DataFrame(
        {
            "area": pl.Series(np.where(random.random(n_rows) < 0.05, np.nan, area), nan_to_null=True),
            "town": np.array(["Bath", "Ely", "Hull", "York"])[town],
            "noise": random.normal(size=n_rows),
            "listed": [datetime(2020, 1, 1) + timedelta(int(day)) for day in random.integers(900, size=n_rows)],
            "sold": price > 3e6,
            "grade": np.array(["low", "middle", "high"])[np.digitize(price, [2.3e6, 3.5e6])],
            "price": price,
        }
    )


def cells_of(frame, folder):
    frame.write_csv(folder / "rows.csv")
    return read_cells(folder / "rows.csv", ReadOptions(), Limits())


def train_on(frame, target, validation=None, limits=None, run=None, **spec):
    spec = TrainingSpec(target=target, **spec)
    return train(table_from_frame(frame), spec, run or Run(threads=1), limits or Limits(), validation)


@cache
def trained(target, algorithm="flt"):
    ignore = [other for other in TARGETS if other != target]
    return train_on(houses(), target, ignore=ignore, algorithm=algorithm, params={"n_estimators": 12})


def new_rows(model, n_rows=20):
    return model.schema.encode_frame(houses(n_rows, seed=1)).matrix


def ask(model, matrix, limits=None, **options):
    """The predictions as a caller reads them from JSON."""
    predictions = answer(model, matrix, PredictOptions(**options), limits or Limits())
    return msgspec.json.decode(msgspec.json.encode(predictions))
