"""What each kind of `X` costs an estimator, beside LightGBM's estimator on the nearest kind that it takes."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from benchmarks import data, measure
from benchmarks.options import Options
from benchmarks.report.markdown import counted
from benchmarks.results import Figure, Score
from tallywood import GradientBoostingClassifier

SHAPE = data.Shape(15_000, 16)
TEXT_COLUMNS, TEXTS = 6, 12
CALLS = [("fit", 150), ("fit", SHAPE.rows), ("predict_proba", 1), ("predict_proba", 100), ("predict_proba", SHAPE.rows)]

Form = Callable[[pl.DataFrame], Any]


def as_array(numbers: pl.DataFrame) -> Any:
    return numbers.to_numpy(order="c")


def as_pandas(frame: pl.DataFrame) -> Any:
    return pd.DataFrame({column.name: column.to_numpy() for column in frame})


def with_strings(numbers: pl.DataFrame) -> pl.DataFrame:
    level = (pl.nth(range(TEXT_COLUMNS)) * 3).floor().cast(pl.Int64) % TEXTS
    return numbers.with_columns(("level " + level.cast(pl.String)).name.keep())


def with_pandas_strings(numbers: pl.DataFrame) -> Any:
    return as_pandas(with_strings(numbers))


def with_categories(numbers: pl.DataFrame) -> Any:
    return with_pandas_strings(numbers).astype(dict.fromkeys(numbers.columns[:TEXT_COLUMNS], "category"))


FORMS: dict[str, tuple[Form, Form]] = {
    "array": (as_array, as_array),
    "pandas, numbers": (as_pandas, as_pandas),
    "Polars, numbers": (pl.DataFrame, as_array),
    "pandas, categories": (with_categories, with_categories),
    "pandas, strings": (with_pandas_strings, with_categories),
    "Polars, strings": (with_strings, with_categories),
}
"""Tallywood's and LightGBM's."""


def compare(options: Options) -> Iterator[Figure]:
    frame, rounds = data.generate(SHAPE._replace(rows=options.capped(SHAPE.rows))), options.trees or 100
    numbers, labels = frame.drop("target").cast(pl.Float64), np.array(frame["target"])

    def ours() -> Any:
        return GradientBoostingClassifier(n_estimators=rounds, n_jobs=1)

    def theirs() -> Any:
        from lightgbm import LGBMClassifier

        return LGBMClassifier(n_estimators=rounds, n_jobs=1, verbose=-1)

    @cache
    def fitted(make: Callable[[], Any], form: Form) -> Any:
        return make().fit(form(numbers), labels)

    def call(make: Callable[[], Any], form: Form, method: str, size: int) -> measure.Work:
        rows = form(numbers)[:size]
        return lambda: make().fit(rows, labels[:size]) if method == "fit" else fitted(make, form).predict_proba(rows)

    @cache
    def their_score(*arguments: Any) -> Score | str:
        return measure.score(call(theirs, *arguments))

    setting = (
        f"`GradientBoostingClassifier` with {rounds} rounds on one thread, and its lead over `LGBMClassifier`. Of "
        f"{SHAPE.columns} columns, {TEXT_COLUMNS} are the categories or strings. LightGBM gets strings as categories."
    )
    for name, (our_form, their_form) in FORMS.items():
        for method, size in CALLS:
            work, seconds = (
                f"`{method}`, {counted(options.capped(size), 'row')}",
                measure.least(call(ours, our_form, method, size)),
            )
            yield Figure(
                work, name, Score(seconds), {"LightGBM": their_score(their_form, method, size)}, setting=setting
            )
