"""What callers of one model would notice if another answered in its place."""

import json

from tallywood.ensemble.model import Model
from tallywood.errors import InvalidInput
from tallywood.tables.encoding.readers import ModelColumn
from tallywood.tables.encoding.schema import Label, Schema
from tallywood.tables.messages import listed, quote


def breaking_changes(new: Model, served: Model) -> list[str]:
    """The ways in which `new` refuses rows that `served` answers, or answers in other words."""
    before = {column.name: column for column in served.schema.columns}
    sent = {column.name for column in served.schema.columns if not column.optional}
    reasons = []
    if added := [column.name for column in new.schema.columns if not column.optional and column.name not in sent]:
        reasons.append(f"It would refuse requests that leave out {listed(added)}, which the served version answers.")
    refused = {
        column.name: values
        for column in new.schema.columns
        if column.name in before and (values := _newly_refused(column, before[column.name]))
    }
    if refused:
        name, values = next(iter(refused.items()))
        reasons.append(
            f"It reads {listed(refused)} differently, and would refuse values that the served version takes, "
            f"such as {quote(values[0])} for {quote(name)}."
        )
    return reasons + _respelt_labels(new.target.classes, served.target.classes)


def lost_options(new: Model, served: Model) -> list[str]:
    """Warnings only: these follow from the algorithm and the evaluation, which were chosen on purpose."""
    lost = ["`interval`"] if served.intervals and not new.intervals else []
    if rules := [rule for rule in served.ensemble.rules() if rule not in new.ensemble.rules()]:
        lost.append(f"`voting` set to {listed(rules)}")
    warnings = [f"Unlike the version that was served, this one does not take {' or '.join(lost)}."] if lost else []
    if served.decision and not new.decision:
        warnings.append(
            "The version that was served has a `decision`, and this one answers with the likeliest class. "
            f"To keep it, set the decision {json.dumps(served.decision.as_given())} on this one."
        )
    return warnings


def _newly_refused(new: ModelColumn, old: ModelColumn) -> list[object]:
    if new.type == "category" or (new.type, new.spelling, new.is_exposure) == (old.type, old.spelling, old.is_exposure):
        return []
    after, before = Schema(columns=[new]), Schema(columns=[old])
    refused = (value for value in _usual_values(old) if not _takes(after, value) and _takes(before, value))
    return next(([value] for value in refused), [])


def _usual_values(column: ModelColumn) -> list[object]:
    """One of each form that the column's training file had, and so that its callers may send."""
    spelling = column.spelling
    if column.type == "number":
        forms = [1, 0, f"1{spelling.unit}", f"{spelling.currency}1", "1K", "1:30:00"]
        forms.append("1,234" if spelling.decimal == "," else 1.5)
    elif column.type == "datetime":
        local = {True: ["31/01/2024", "01/02/2024"], False: ["01/31/2024", "01/02/2024"], None: []}[spelling.day_first]
        forms = ["2024-01-31", *local, *([45_000] if spelling.serial_dates else [])]
    else:
        forms = list(column.categories) or ["some words"]
    return [*forms, *spelling.missing]


def _takes(schema: Schema, value: object) -> bool:
    try:
        schema.encode_rows([{schema.columns[0].name: value}])
    except InvalidInput:
        return False
    return True


def _respelt_labels(new: list[Label], old: list[Label]) -> list[str]:
    """A class may be added, or dropped. If one comes as another goes, it has been renamed."""
    gone, come = _absent(old, new), _absent(new, old)
    if not (gone and come):
        return []
    return [f"It spells the labels differently: {listed(come)}, where the served version answers {listed(gone)}."]


def _absent(labels: list[Label], others: list[Label]) -> list[Label]:
    # By how they are written, since 1, 1.0 and True are equal in Python and not in a caller's code.
    known = set(map(repr, others))
    return [label for label in labels if repr(label) not in known]
