"""Refusing the numbers that a loss or an exposure cannot take, with their rows."""

import numpy as np

from tallywood.arrays import Flags, Floats, Integers
from tallywood.errors import Fault, InvalidInput
from tallywood.metrics import Loss
from tallywood.tables.cells import MOST_FAULTS, place
from tallywood.tables.messages import counted, quote

ROWS_NAMED = 5


def check_target(loss: Loss | None, name: str, values: Floats, rows: Integers | None = None) -> None:
    """`rows` are the values' row numbers, if those are not their places."""
    if loss is None or not loss.has_log_link:
        return
    if loss.name == "gamma":
        unfit, need, other = values <= 0, "above 0", '"tweedie" takes 0, and "squared_error" any number'
    else:
        unfit, need, other = values < 0, "of 0 or more", '"squared_error" takes any number'
    if unfit.any():
        faults = _faults(name, values, unfit, "row", rows)
        raise InvalidInput(
            f'The loss "{loss.name}" needs a target {need}, which {quote(name)} is not in {_places(unfit, faults)}. '
            f"Mend or drop them, or choose another loss: {other}.",
            "invalid_target",
            faults,
        )


def check_exposure(name: str, values: Floats, rows: Integers | None = None, lines: Integers | None = None) -> None:
    """Faults name `lines` if there are any, and else `rows` or the values' places."""
    if (unfit := ~((values > 0) & (values < np.inf))).any():
        faults = _faults(name, values, unfit, *(("row", rows) if lines is None else ("line", lines)))
        raise InvalidInput(
            f"The exposure {quote(name)} must be a number above 0, and is not in {_places(unfit, faults)}. "
            "The prediction is the exposure times a rate, so give every row one: 1 gives the rate itself.",
            "invalid_exposure",
            faults,
        )


def _faults(name: str, values: Floats, unfit: Flags, kind: str, numbers: Integers | None) -> list[Fault]:
    faults = []
    for at in np.flatnonzero(unfit)[:MOST_FAULTS].tolist():
        fault = Fault(column=name, message="has no value" if np.isnan(values[at]) else f"has {values[at]:g}")
        fault["line" if kind == "line" else "row"] = at if numbers is None else int(numbers[at])
        faults.append(fault)
    return faults


def _places(unfit: Flags, faults: list[Fault]) -> str:
    count, named = int(unfit.sum()), ", ".join(f"{place(fault)} {fault['message']}" for fault in faults[:ROWS_NAMED])
    return f"{counted(count, 'row')}: {named}{', and so on' if count > ROWS_NAMED else ''}"
