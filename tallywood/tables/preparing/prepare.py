"""From a typed table and its roles to the numbers that a learner takes."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from tallywood.arrays import Floats, Integers
from tallywood.errors import InvalidInput
from tallywood.limits import Limits
from tallywood.tables.cells import Cells
from tallywood.tables.encoding.encoder import Read
from tallywood.tables.encoding.readers import ModelColumn
from tallywood.tables.encoding.schema import Schema, Target
from tallywood.tables.messages import counted, listed, quote
from tallywood.tables.preparing.domains import check_exposure, check_target
from tallywood.tables.preparing.examples import Examples
from tallywood.tables.preparing.roles import Roles, Task, bad_weights, check_classes, plan
from tallywood.tables.preparing.time_line import find_time_line
from tallywood.tables.table import Column, Table, is_id_name, names_rows
from tallywood.tables.values.categories import Category, Coded, by_frequency
from tallywood.tables.values.dates import MICROSECONDS, read_date

_SAMPLE = 1000
# With fewer changes than this expected by chance, seeing none proves little.
_ENOUGH_CHANGES = 15
_LEAK = 0.015


def leaking_features(examples: Examples) -> list[int]:
    """Features in whose order the target hardly changes between neighbours, against a random order."""
    rows = _sample(examples)
    target = examples.target[rows]
    values, codes, counts = np.unique(target, return_inverse=True, return_counts=True)
    if examples.n_classes:
        by_chance, unavoidable = len(rows) * (1 - ((counts / len(rows)) ** 2).sum()), len(values) - 1.0
    else:
        target = (counts.cumsum() - counts / 2)[codes] / len(rows)
        by_chance, unavoidable = np.abs(np.diff(target)).sum(), float(np.ptp(target))
    if by_chance - unavoidable < _ENOUGH_CHANGES:
        return []

    leaking = []
    for feature, column in enumerate(examples.matrix[rows].T):
        steps = np.abs(np.diff(target[np.argsort(column, kind="stable")]))
        changes = np.count_nonzero(steps) if examples.n_classes else steps.sum()
        if changes - unavoidable <= _LEAK * (by_chance - unavoidable):
            leaking.append(feature)
    return leaking


def _sample(examples: Examples) -> Integers:
    """Rows in random order, with the classes as even as they can be so that a rare one counts."""
    random = np.random.default_rng(0)
    rows = random.choice(len(examples), min(len(examples), 20 * _SAMPLE), replace=False)
    if not examples.n_classes or len(rows) <= _SAMPLE:
        return rows[:_SAMPLE]
    classes = examples.target[rows].astype(np.intp)
    share = _SAMPLE / examples.n_classes / np.bincount(classes)[classes]
    return rows[random.random(len(rows)) < share]


# Past this, squared errors overflow.
_LARGEST_TARGET = 1e150
_CODE_NAME = re.compile(r"(?i)(code|zip|category|class|type|label|sku)$")


@dataclass(frozen=True, eq=False)
class Prepared:
    schema: Schema
    target: Target
    examples: Examples
    rows: Integers
    """The table's row number of each example."""
    warnings: list[str]
    """The plan's, then those that only the rows can show."""
    time_column: str | None
    read: Read

    def as_served(self) -> Examples:
        """The examples as a prediction reads them, where training changed some features."""
        return replace(self.examples, matrix=self.schema.expand(self.read).matrix, encoded=None)


def prepare(table: Table, roles: Roles, limits: Limits) -> Prepared:
    summaries = _with_text_ids(table)
    planned = plan(summaries, roles, limits)
    rows, weights, row_warnings = _usable_rows(table, roles)
    used = [*planned.features, roles.target, *([roles.group_column] if roles.group_column else [])]
    cells = Cells({name: table.values(name) for name in used})
    if len(rows) < len(table):
        cells = cells.take(rows)

    by_name = {column.name: column for column in summaries}
    columns = [model_column(by_name[name], cells.columns[name]) for name in planned.features]
    if roles.features is None:
        columns = _with_texts_optional(columns)
    schema = Schema(columns=with_exposure(_with_constants_optional(columns, by_name), roles.exposure_column))
    read = schema.read_cells(cells)
    if roles.exposure_column:
        check_exposure(roles.exposure_column, read.values[:, planned.features.index(roles.exposure_column)], rows)
    target = _target(by_name[roles.target], cells.columns[roles.target], planned.task, limits)
    examples = examples_of(schema, target, schema.expand(read).matrix, target.encode_cells(cells), weights)
    check_target(roles.loss, target.name, examples.target, rows)
    if roles.group_column:
        examples = replace(examples, groups=group_numbers(cells.columns[roles.group_column]))
    time_column, times = _time_line(table, rows, roles.time_column, planned.features)
    examples = replace(examples, times=times, chosen_metric=planned.metric)
    warnings = planned.warnings + row_warnings
    if roles.task is None and planned.task == "regression" and not roles.loss:
        warnings += _code_warnings(by_name[roles.target], examples.target, limits)
    return Prepared(schema, target, examples, rows, warnings, time_column, read)


def examples_of(schema: Schema, target: Target, matrix: Floats, values: Floats, weights: Floats) -> Examples:
    instants = [(index, each.column) for index, each in enumerate(schema.features) if each.part == "instant"]
    dates = {schema.columns[column].name: matrix[:, index] for index, column in instants}
    time_line = find_time_line(dates, dates)
    return Examples(
        matrix=matrix,
        categories=schema.categories,
        target=values,
        n_classes=len(target.classes),
        weights=weights,
        classes=tuple(target.classes),
        number_columns=schema.number_columns,
        exposure_feature=schema.exposure_feature,
        times=dates[time_line].copy() if time_line else None,
    )


def _time_line(
    table: Table, rows: Integers, asked: str | None, features: list[str]
) -> tuple[str | None, Floats | None]:
    def times(name: str) -> Floats:
        series = table.values(name).gather(rows)
        return series.to_physical().cast(pl.Float64).to_numpy() / (MICROSECONDS if series.dtype.is_temporal() else 1)

    if asked is None:
        dates = {column.name: times(column.name) for column in table.columns if column.type == "datetime"}
        asked = find_time_line(dates, features)
    return (asked, times(asked)) if asked else (None, None)


def _usable_rows(table: Table, roles: Roles) -> tuple[Integers, Floats, list[str]]:
    """The rows that have a target and some weight, with their weights."""
    labelled = table.values(roles.target).is_not_null().to_numpy()
    weights = np.ones(len(table))
    if roles.weight_column:
        weights = table.values(roles.weight_column).cast(pl.Float64).to_numpy()
        if not (weights.min() >= 0 and 0 < weights[labelled].sum() < np.inf):
            raise bad_weights(roles.weight_column)
    rows = np.flatnonzero(labelled & (weights > 0))
    reasons = {
        f"no value for {quote(roles.target)}": (~labelled).sum(),
        "a weight of 0": labelled.sum() - len(rows),
    }
    warnings = [f"Left out {counted(int(count), 'row')} with {reason}." for reason, count in reasons.items() if count]
    return rows, weights[rows], warnings


def model_column(column: Column, series: pl.Series) -> ModelColumn:
    if column.type in ("number", "datetime"):
        origin = 0
        if series.dtype == pl.Int64 and max(abs(int(end or 0)) for end in (column.minimum, column.maximum)) > 2**53:
            # From the median, so that an outlier does not cost the other values their last digits.
            origin = int(series.cast(pl.Float64).quantile(0.5) or 0)
        return ModelColumn(name=column.name, type=column.type, spelling=column.spelling, origin=origin)
    if column.type == "text" and not column.identifier:
        return ModelColumn(name=column.name, type="text", spelling=column.spelling)
    ranked = by_frequency(Coded.of(series).counts())
    categories: list[Category] = [text == "true" for text in ranked] if series.dtype == pl.Boolean else [*ranked]
    return ModelColumn(name=column.name, type="category", categories=categories, spelling=column.spelling)


def with_exposure(columns: list[ModelColumn], name: str | None) -> list[ModelColumn]:
    as_exposure = {"is_exposure": True, "optional": False, "default": None, "origin": 0}
    return [each.model_copy(update=as_exposure) if each.name == name else each for each in columns]


def _with_text_ids(table: Table) -> list[Column]:
    """Datasets that 0.1.0 stored do not say which of their texts are IDs."""
    return [
        each.model_copy(update={"identifier": names_rows(each.name, table.values(each.name))})
        if each.type == "text" and not each.identifier
        else each
        for each in table.columns
    ]


def _with_texts_optional(columns: list[ModelColumn]) -> list[ModelColumn]:
    """Callers may not have a text that training took up unasked. One that is all there is must be sent."""
    if all(each.type == "text" for each in columns):
        return columns
    return [each.model_copy(update={"optional": True}) if each.type == "text" else each for each in columns]


def _with_constants_optional(columns: list[ModelColumn], summaries: dict[str, Column]) -> list[ModelColumn]:
    """A column that never varied taught the model nothing, so callers need not send it."""
    constants: dict[str, Any] = {}
    for summary in (summaries[column.name] for column in columns):
        only = summary.commonest[0].value if summary.commonest else summary.minimum
        can_be_sent = read_date(str(only)) is not None if summary.type == "datetime" else only is not None
        if summary.distinct == 0 or (summary.distinct == 1 and not summary.missing and can_be_sent):
            constants[summary.name] = only
    if all(
        each.optional or each.name in constants for each in columns
    ):  # Rows with no column at all could not be counted.
        return columns
    return [
        each.model_copy(update={"optional": True, "default": constants[each.name]}) if each.name in constants else each
        for each in columns
    ]


def check_magnitude(name: str, series: pl.Series) -> None:
    if series.dtype.is_float() and (extreme := series.abs() > _LARGEST_TARGET).any():
        raise InvalidInput(
            f"The target {quote(name)} holds {series.filter(extreme)[0]}, which is too large to learn. "
            f"Give numbers within ±{_LARGEST_TARGET}, or no value.",
            "invalid_target",
        )


def _target(column: Column, series: pl.Series, task: Task, limits: Limits) -> Target:
    check_magnitude(column.name, series)
    classes = []
    if task == "classification":
        classes = sorted(series.unique().to_list())
        check_classes(column.name, len(classes), limits)
    return Target(name=column.name, task=task, classes=classes, spelling=column.spelling)


def group_numbers(series: pl.Series) -> Integers:
    """Group numbers from 0. A row without a value is a group of its own."""
    groups = series.rank("dense").cast(pl.Int64).fill_null(0).to_numpy() - 1
    alone = np.flatnonzero(groups < 0)
    groups[alone] = groups.max() + 1 + np.arange(len(alone))
    return groups


def _code_warnings(column: Column, values: Floats, limits: Limits) -> list[str]:
    """Codes recur, and are named as codes or lie scattered with gaps between them, where a quantity fills its range."""
    if not column.whole or (column.distinct or np.inf) > min(limits.max_classes, len(values) / 3):
        return []
    middle = np.unique(np.clip(values, *np.quantile(values, [0.1, 0.9], method="nearest")))
    gaps = np.diff(middle).clip(max=2**53).astype(np.int64)
    is_scattered = len(gaps) > 2 and gaps.sum() > 4 * len(gaps) * np.gcd.reduce(gaps)
    has_few_strays = np.count_nonzero(np.unique(values, return_counts=True)[1] == 1) <= len(values) / 20
    if not (is_id_name(column.name) or _CODE_NAME.search(column.name) or (is_scattered and has_few_strays)):
        return []
    return [
        f"The target {quote(column.name)} is taken as a quantity, but its {column.distinct} values look like codes. "
        "If they are, train a model of another name with `task` set to classification."
    ]


def leak_warnings(schema: Schema, examples: Examples) -> list[str]:
    leaking = [index for index in leaking_features(examples) if index != examples.exposure_feature]
    names = {schema.columns[schema.features[index].column].name: None for index in leaking}
    if not names:
        return []
    return [
        f"The target is all but given away by {listed(names)}. "
        "If that will not be known when you predict, name it in `ignore`."
    ]
