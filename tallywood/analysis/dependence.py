"""Partial dependence: the mean prediction as one column is swept over its values."""

from typing import Any

import numpy as np

from tallywood.arrays import Floats
from tallywood.ensemble.model import Model
from tallywood.errors import InvalidInput
from tallywood.tables.messages import listed, nearest, quote

MOST_ROWS = 500
MOST_POINTS = 100


def check_column(column: str, names: list[str]) -> None:
    if column not in names:
        hint = nearest(column, names) or f" It uses {listed(names)}."
        raise InvalidInput(f"The model does not use a column {quote(column)}.{hint}", "unknown_column")


def partial_dependence(model: Model, matrix: Floats, column: str, points: int = 20, threads: int = 1) -> dict[str, Any]:
    """Over encoded rows: at a number's or a date's quantiles, or at the commonest categories."""
    names = [each.name for each in model.schema.columns]
    check_column(column, names)
    if not 2 <= points <= MOST_POINTS:
        raise InvalidInput(f"points must be from 2 to {MOST_POINTS}, not {points}.")
    features = np.flatnonzero(model.schema.feature_columns == names.index(column))
    first = model.schema.features[features[0]]
    known = matrix[:, features][np.isfinite(matrix[:, features[0]])]
    if not len(known):
        raise InvalidInput(f"Column {quote(column)} has no value in these rows. Use other rows.", "empty_column")

    values: list[Any]
    if first.part == "length":
        raise InvalidInput(
            f"Column {quote(column)} is text, which has no values to sweep. Choose another.", "text_column"
        )
    if first.categories:
        values = first.categories[:points]
        blank = model.schema.blank_row()
        settings = model.schema.encode_rows([blank | {column: value} for value in values]).matrix[:, features]
    else:
        # Settings are taken from real rows, so that a date's calendar parts move with it.
        ordered = known[known[:, 0].argsort()]
        settings = np.unique(ordered[((np.arange(points) + 0.5) / points * len(ordered)).astype(int)], axis=0)
        values = [first.threshold(value) for value in settings[:, 0].tolist()]

    sample = matrix[np.random.default_rng(0).permutation(len(matrix))[:MOST_ROWS]]
    curve = []
    for value, setting in zip(values, settings, strict=True):
        sample[:, features] = setting
        mean = model.ensemble.predict(sample, threads=threads).mean(axis=0).tolist()
        answer = (
            {"probabilities": dict(zip(model.labels.keys, mean, strict=True))} if model.labels else {"value": mean[0]}
        )
        curve.append({"at": value} | answer)
    return {"column": column, "rows": len(sample), "points": curve}
