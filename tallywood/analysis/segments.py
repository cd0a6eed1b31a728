"""A model's metrics for each value of a column: one that is good on the whole may be poor for some."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from tallywood.analysis.measures import summarize
from tallywood.arrays import Integers
from tallywood.ensemble.model import Model
from tallywood.errors import InvalidInput
from tallywood.metrics import Outcomes
from tallywood.tables.cells import Cells
from tallywood.tables.infer import type_cells
from tallywood.tables.messages import quote
from tallywood.tables.table import json_values

MOST_SEGMENTS = 200


def check_segments(column: str, count: int) -> None:
    if count > MOST_SEGMENTS:
        raise InvalidInput(
            f"The column {quote(column)} has {count:,} values, and the limit is {MOST_SEGMENTS} segments. "
            "Add a column that puts them in bands, and give that as `by`.",
            "too_many_segments",
        )


def segments(model: Model, outcomes: Outcomes, values: pl.Series) -> list[dict[str, Any]]:
    """The largest first. Each one's baseline is its own best constant, and all are about the same class."""
    if outcomes.n_classes == 2:
        outcomes = replace(outcomes, positive=outcomes.rarer_class)
    groups = pl.DataFrame({"value": values}).with_row_index().group_by("value", maintain_order=True).agg("index")
    found = []
    for value, rows in zip(json_values(groups["value"]), groups["index"], strict=True):
        part = outcomes.take(rows.to_numpy().astype(np.int64))
        found.append({"value": value} | summarize(model, part, part.target, part.weights, part.exposure))
    return sorted(found, key=lambda segment: -segment["rows"])


def segment_values(cells: Cells, column: str, rows: Integers) -> pl.Series:
    """Typed as at an upload, so that 36 and 36.0 are one segment, and every way to write no value is another."""
    types = {name: kind for name, kind in cells.options.types.items() if name == column}
    alone = replace(cells, columns={column: cells.column(column)})
    values = type_cells(alone, cells.options.model_copy(update={"types": types})).values(column).gather(rows)
    check_segments(column, values.drop_nulls().n_unique())
    return values
