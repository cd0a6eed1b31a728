"""A table that can be drawn again, and two recipes of which one is plainly the better."""

import numpy as np
import polars as pl

GOOD = {"algorithm": "gradient_boosting", "params": {"n_estimators": 25, "learning_rate": 0.2, "max_depth": 3}}
POOR = {"algorithm": "gradient_boosting", "params": {"n_estimators": 3, "learning_rate": 0.3, "max_depth": 1}}


def loans(n_rows=600, seed=0, slope=1.0):
    """`a` and `b` decide `y`, and `c` is noise."""
    random = np.random.default_rng(seed)
    a, b, c, luck = random.normal(size=(4, n_rows)).round(5)
    return pl.DataFrame({"a": a, "b": b, "c": c, "y": np.where(slope * a + b + luck / 3 > 0, "good", "bad")})


def with_shuffled_labels(frame):
    return frame.with_columns(pl.col("y").shuffle(seed=0))
