"""Reason codes: the columns that push a row hardest toward a class, each with the cell that its caller sent."""

from collections.abc import Sequence

import numpy as np

from tallywood.arrays import Floats
from tallywood.errors import InvalidInput
from tallywood.prediction import Reason
from tallywood.tables.encoding.sent import Sent

ROUNDING = 1e-12
"""A contribution below this share of a row's largest term is what is left of sums that cancel."""


def list_reasons(
    names: Sequence[str], baselines: Floats, contributions: Floats, count: int, sent: Sent
) -> list[list[Reason]]:
    """At most `count` for each row, the strongest first. A column that pushes away from the class is no reason."""
    if count < 1:
        raise InvalidInput(f"reasons is how many to give, such as 3, and cannot be {count}.")
    strongest = np.argsort(-contributions, axis=1, kind="stable")[:, : min(count, len(names))]
    pushes = np.take_along_axis(contributions, strongest, axis=1)
    floors = ROUNDING * np.maximum(np.abs(contributions).max(axis=1), np.abs(baselines))
    return [
        [
            Reason(column=names[column], value=sent(row, names[column]), contribution=push)
            for column, push in zip(columns, row_pushes, strict=True)
            if push > floor
        ]
        for row, (columns, row_pushes, floor) in enumerate(
            zip(strongest.tolist(), pushes.tolist(), floors.tolist(), strict=True)
        )
    ]
