"""A table with a rare class, for the tests of decisions, class weights, reasons and segments."""

from functools import cache

import numpy as np
import polars as pl

COSTS = {"costs": {"bad": {"good": 10}}}
FEATURES = ["income", "debt", "channel"]
BOOSTING = {"algorithm": "gradient_boosting", "params": {"n_estimators": 30, "max_depth": 2}}


@cache
def loans(n_rows=800, seed=0):
    """About one in seven is `bad`: more with debt, and fewer with income."""
    random = np.random.default_rng(seed)
    income, debt = random.lognormal(10.7, 0.4, n_rows).round(), random.beta(2, 5, n_rows).round(3)
    odds = np.exp(-4 - 2 * np.log(income / 45_000) + 6 * debt)
    return pl.DataFrame(
        {
            "income": income.astype(int),
            "debt": debt,
            "channel": random.choice(["branch", "web", None], n_rows, p=[0.5, 0.4, 0.1]).tolist(),
            "amount": random.integers(1, 9, n_rows),
            "outcome": np.where(random.random(n_rows) < odds / (1 + odds), "bad", "good"),
        }
    )
