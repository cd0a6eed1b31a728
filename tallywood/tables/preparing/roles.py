"""Which column is learnt from which, decided from the column summaries alone."""

from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, Field

from tallywood.errors import Fault, InvalidInput
from tallywood.limits import Limits
from tallywood.metrics import Loss, Metric, MetricName, choose_metric
from tallywood.tables.messages import listed, nearest, quote
from tallywood.tables.table import Column
from tallywood.tables.values.dates import PARTS
from tallywood.tables.values.detect import FEW_VALUES

Task = Literal["classification", "regression"]

MOST_FEATURES = 65_534


class Roles(BaseModel):
    target: str = Field(description="The column to predict.")
    task: Task | None = Field(default=None, description="Default: from the target's values.")
    features: list[str] | None = Field(default=None, description="The columns to learn from. Default: all but IDs.")
    ignore: list[str] | None = Field(default=None, description="Columns to leave out.")
    weight_column: str | None = Field(default=None, description="A column that says how much each row counts.")
    exposure_column: str | None = Field(
        default=None,
        description="For the losses poisson, gamma and tweedie: how long or how much each row was at risk. "
        "The prediction is this times a rate, so requests must send it.",
    )
    group_column: str | None = Field(
        default=None, description="Rows that share a value here stay on one side of every evaluation split."
    )
    time_column: str | None = Field(
        default=None,
        description="A date or a number that orders the evaluation's splits, whether or not it is a feature. "
        'Default: a date that behaves like a time line. With "", there is none.',
    )
    metric: MetricName | None = Field(
        default=None,
        description="What the model is judged by. Default: log_loss for classes, rmse for numbers, and deviance or "
        "pinball under their losses.",
    )

    @property
    def loss(self) -> Loss | None:
        """A request that names an algorithm may have one that settles the task and the metric."""
        return None


@dataclass(frozen=True)
class Plan:
    task: Task
    n_classes: int
    """0 for regression."""
    features: list[str]
    """Column names, in the table's order. The exposure is among them."""
    warnings: list[str]
    metric: Metric


def plan(columns: list[Column], roles: Roles, limits: Limits) -> Plan:
    by_name = {column.name: column for column in columns}
    _check_names(by_name, roles)
    if roles.weight_column is not None:
        _check_weights(by_name[roles.weight_column])
    if roles.time_column:
        _check_times(by_name[roles.time_column])
    target, loss = by_name[roles.target], roles.loss
    if roles.exposure_column is not None:
        check_exposure_column(roles.exposure_column, by_name[roles.exposure_column].type, loss)
    task, warnings = _choose_task(target, roles.task or ("regression" if loss and target.type == "number" else None))
    n_classes = 0
    if task == "classification":
        n_classes = target.distinct or limits.max_classes + 1
        check_classes(target.name, n_classes, limits)
    features, left_out = _choose_features(columns, roles)
    if left_out:
        warnings.append(f"Left out as IDs: {listed(left_out)}. Name them in `features` to use them.")
    return Plan(task, n_classes, features, warnings, choose_metric(roles.metric, n_classes, loss))


def check_classes(name: str, n_classes: int, limits: Limits) -> None:
    if n_classes < 2:
        raise InvalidInput(
            f"The target {quote(name)} has only one class, so there is nothing to tell apart. "
            "Add rows of another class, or choose another `target`.",
            "one_class",
        )
    if n_classes > limits.max_classes:
        raise InvalidInput(
            f"The target {quote(name)} has more than {limits.max_classes:,} classes, which is the limit. "
            "Choose another `target`, set `task` to regression if it is a quantity, or raise `max_classes`.",
            "too_many_classes",
        )


def check_exposure_column(name: str, column_type: str, loss: Loss | None) -> None:
    if not (loss and loss.has_log_link):
        raise InvalidInput(
            '`exposure_column` needs gradient_boosting with the loss "poisson", "gamma" or "tweedie". '
            f"Set `algorithm` and `params.loss`, or leave it out, which makes {quote(name)} a column like any other.",
            "invalid_exposure",
        )
    if column_type != "number":
        raise InvalidInput(
            f"The `exposure_column` {quote(name)} must hold numbers above 0. "
            "Choose another, or make it a number with `types` when uploading.",
            "invalid_exposure",
        )


def _check_names(by_name: dict[str, Column], roles: Roles) -> None:
    single = {
        "target": roles.target,
        "weight_column": roles.weight_column,
        "exposure_column": roles.exposure_column,
        "group_column": roles.group_column,
        "time_column": roles.time_column or None,
    }
    named = [(role, name) for role, name in single.items() if name is not None]
    named += [("features", name) for name in roles.features or ()]
    for role, name in named + [("ignore", name) for name in roles.ignore or ()]:
        if name not in by_name:
            hint = nearest(name, by_name) or f" It has {listed(by_name)}."
            message = f"`{role}` names the column {quote(name)}, which the table lacks.{hint}"
            raise InvalidInput(message, "unknown_column", [Fault(column=name, message=message)])
    for role, name in named[1:]:
        if name == roles.target:
            raise InvalidInput(f"The target {quote(name)} cannot also be in `{role}`. Take it out there.")
    if roles.features is not None and roles.ignore:
        raise InvalidInput("Give `features` or `ignore`, not both.")


def _check_weights(column: Column) -> None:
    if column.type != "number" or column.missing or float(column.minimum or 0) < 0 or column.maximum == 0:
        raise bad_weights(column.name)


def _check_times(column: Column) -> None:
    if column.type not in ("datetime", "number") or column.distinct in (0, 1):
        raise InvalidInput(
            f"The `time_column` {quote(column.name)} must hold dates or numbers that differ, to order the rows. "
            "Choose another, or give its type with `types` when uploading.",
            "invalid_time_column",
        )


def bad_weights(name: str) -> InvalidInput:
    return InvalidInput(
        f"The weights in {quote(name)} must be finite numbers of 0 or more in every row, and not all zero. "
        "Mend them, or choose another `weight_column`.",
        "invalid_weights",
    )


def _choose_task(target: Column, asked: Task | None) -> tuple[Task, list[str]]:
    name, distinct = quote(target.name), target.distinct
    if distinct == 0:
        raise InvalidInput(f"The target {name} has no values. Choose another `target`.", "invalid_target")
    if target.type == "datetime":
        raise InvalidInput(
            f"The target {name} holds dates. Predict a number instead, such as days from a start, "
            "or make it a category with `types` when uploading.",
            "invalid_target",
        )
    if target.type != "number":
        if asked == "regression":
            raise InvalidInput(
                f"Regression needs numbers, and the target {name} holds {target.type} values. "
                "Set `task` to classification, or make it a number with `types` when uploading.",
                "invalid_target",
            )
        return "classification", []
    if asked:
        return asked, []
    if distinct is None or distinct > FEW_VALUES or (distinct > 2 and not target.whole):
        return "regression", []
    if distinct <= 2:
        return "classification", []
    return "classification", [
        f"The target {name} has {distinct} whole numbers, which are taken as classes. "
        "If they are quantities, train a model of another name with `task` set to regression."
    ]


def _choose_features(columns: list[Column], roles: Roles) -> tuple[list[str], list[str]]:
    """The columns to learn from, and those left out unasked."""
    if roles.features is not None:
        wanted = set(roles.features) - {roles.exposure_column}
        chosen, left_out = [column for column in columns if column.name in wanted], []
    else:
        taken = {roles.target, roles.weight_column, roles.exposure_column, roles.group_column, *(roles.ignore or ())}
        free = [column for column in columns if column.name not in taken]
        chosen = [column for column in free if not column.identifier]
        left_out = [column.name for column in free if column.identifier]
    if not chosen:
        reason = f" ({listed(left_out)} look like IDs)" if left_out else ""
        raise InvalidInput(f"No column is left to learn from{reason}. Name some in `features`.", "no_features")
    if sum(len(PARTS) if column.type == "datetime" else 1 for column in chosen) > MOST_FEATURES:
        raise InvalidInput(
            f"These columns make more than {MOST_FEATURES:,} features, as each date makes {len(PARTS)}. "
            "Name fewer in `features`.",
            "too_many_columns",
        )
    used = {roles.exposure_column, *(column.name for column in chosen)}
    return [column.name for column in columns if column.name in used], left_out
