"""A model's columns and classes, with what later rows add to them."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from tallywood.errors import InvalidInput
from tallywood.limits import Limits
from tallywood.tables.cells import Cells
from tallywood.tables.encoding.encoder import Encoder
from tallywood.tables.encoding.readers import UNSEEN, CategoryReader, ModelColumn
from tallywood.tables.encoding.schema import Label, Schema, Target
from tallywood.tables.messages import listed, quote
from tallywood.tables.preparing.roles import check_classes
from tallywood.tables.values.categories import Coded, by_frequency, loose_key
from tallywood.tables.values.convert import parse_numbers
from tallywood.tables.values.spelling import Spelling, tidy


def extend_schema(schema: Schema, cells: Cells) -> Schema:
    """New categories come after the known ones, which keep their codes. A column that now varies is needed."""

    def extended(column: ModelColumn) -> ModelColumn:
        if column.optional and column.type != "text" and _varies(column, cells):
            column = column.model_copy(update={"optional": False, "default": None})
        if column.type != "category" or column.optional:
            return column
        new = _new_texts(column.categories, column.spelling, cells.column(column.name))
        return column.model_copy(update={"categories": [*column.categories, *new]})

    return replace(schema, columns=list(map(extended, schema.columns)))


def _varies(column: ModelColumn, cells: Cells) -> bool:
    if column.name not in cells.columns:
        return False
    alone = Encoder([column])
    values, unseen, _ = alone.cells(cells)
    usual = np.full_like(values, alone.readers[0].value(column.default))
    return bool(unseen) or not np.array_equal(values, usual, equal_nan=True)


def extend_target(target: Target, cells: Cells, limits: Limits) -> Target:
    """The classes stay sorted and of one type, so a known one may get another number."""
    if not target.classes:
        return target
    strangers = cells.column(target.name).filter(target.encode_cells(cells) == UNSEEN)
    if not len(strangers):
        return target
    kind: Any = type(target.classes[0])
    new: list = (
        _new_texts(target.classes, target.spelling, strangers)
        if kind in (str, bool)
        else parse_numbers(strangers, target.spelling).unique().to_list()
    )
    if unfit := [label for label in new if not _is_of_kind(label, kind)]:
        raise InvalidInput(
            f"The classes of {quote(target.name)} are like {listed(target.classes[:2])}, so {listed(unfit)} "
            "cannot join them. Mend those rows, or train a new model.",
            "invalid_target",
        )
    classes = sorted(set(target.classes).union(map(kind, new)))
    check_classes(target.name, len(classes), limits)
    return Target(name=target.name, task=target.task, classes=classes, spelling=target.spelling)


def _is_of_kind(label: Label, kind: type) -> bool:
    if isinstance(label, str):
        return kind is str
    return math.isfinite(label) and (kind is float or label == int(label))


def _new_texts(known: Sequence[Label], spelling: Spelling, series: pl.Series) -> list[str]:
    """From the commonest down, and one spelling of each."""
    reader = CategoryReader(known, spelling)
    spellings: dict[object, str] = {}
    for text in by_frequency(Coded.of(series).counts()):
        if reader.value(text) == UNSEEN:
            spellings.setdefault(loose_key(tidy(text)), tidy(text))
    return list(spellings.values())
