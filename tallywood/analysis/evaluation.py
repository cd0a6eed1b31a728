"""Scoring a model on labelled rows that it has never seen."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from tallywood.analysis.measures import cautions, class_tables, summarize
from tallywood.analysis.segments import segment_values, segments
from tallywood.arrays import Floats, Integers
from tallywood.ensemble.model import Model
from tallywood.errors import InvalidInput
from tallywood.learners.base.tree import unit_weights
from tallywood.splits.copies import count_shared
from tallywood.splits.splitter import outcomes_of
from tallywood.tables.cells import Cells
from tallywood.tables.encoding.readers import ModelColumn
from tallywood.tables.encoding.schema import Schema, Target
from tallywood.tables.messages import counted, quote
from tallywood.tables.preparing.domains import check_target
from tallywood.tables.preparing.examples import Examples
from tallywood.tables.preparing.prepare import group_numbers
from tallywood.tables.preparing.roles import bad_weights


@dataclass(frozen=True, eq=False)
class Labelled:
    examples: Examples
    """A class that training never saw is −1."""
    rows: Integers
    warnings: list[str]


def read_labelled(
    schema: Schema, target: Target, weight_column: ModelColumn | None, cells: Cells, group_column: str | None = None
) -> Labelled:
    """The rows that have a target and some weight, read with a model's own columns."""
    encoded, truth = schema.encode_cells(cells), target.encode_cells(cells)
    warnings = list(encoded.warnings)
    if weight_column and weight_column.name not in cells.columns:
        warnings.append(f"These rows have no column {quote(weight_column.name)} of weights, so they count equally.")
        weight_column = None
    weights = read_weights(weight_column, cells)
    rows = np.flatnonzero(np.isfinite(truth) & (weights > 0))
    lack = f"no {'weight or no ' if weight_column else ''}value for {quote(target.name)}"
    if not len(rows):
        raise InvalidInput(f"Every row has {lack}. Evaluate on labelled rows.", "no_labelled_rows")
    if unscored := len(truth) - len(rows):
        warnings.append(f"Did not score {counted(unscored, 'row')} with {lack}.")
    n_classes = len(target.classes)
    if n_classes and (strangers := int((truth[rows] < 0).sum())):
        warnings.append(f"Counted as wrong: {counted(strangers, 'row')} of a class that training never saw.")
    categories = schema.categories
    examples = Examples(encoded.matrix[rows], categories, truth[rows], n_classes, unit_weights(weights[rows]))
    examples = replace(examples, exposure_feature=schema.exposure_feature)
    if group_column in cells.columns:
        examples = replace(examples, groups=group_numbers(cells.columns[group_column].gather(rows)))
    return Labelled(examples, rows, warnings)


def read_weights(column: ModelColumn | None, cells: Cells) -> Floats:
    if column is None:
        return np.ones(len(cells))
    weights = Schema(columns=[column]).encode_cells(cells).matrix[:, 0]
    if not np.all((weights >= 0) & (weights < np.inf)):
        raise bad_weights(column.name)
    return weights


def flattery(learnt: Examples, scored: Examples) -> list[str]:
    """A warning if the model was trained on some of the rows that score it."""
    if not (shared := count_shared(learnt, scored)):
        return []
    return [
        f"The model was trained on {shared:,} of the {len(scored):,} rows that score it, so the metrics flatter it."
    ]


def evaluate(
    model: Model, cells: Cells, threads: int = 1, training: Cells | None = None, by: str | None = None
) -> dict[str, Any]:
    """Metrics on other rows. The baseline is the best constant answer for those rows.

    Given the rows of its `training`, it warns of those that come up again. `by` names a column to give `segments` for.
    """
    read = partial(read_labelled, model.schema, model.target, model.weight_column)
    labelled = read(cells)
    unseen = labelled.examples
    check_target(model.loss, model.target.name, unseen.target, labelled.rows)
    outcomes = outcomes_of(unseen, model.ensemble.predict(unseen.matrix, threads=threads))
    metrics = summarize(model, outcomes, unseen.target, unseen.weights, unseen.exposure)
    warnings = labelled.warnings + cautions(model, outcomes, metrics)
    warnings += flattery(read(training).examples, unseen) if training else []
    if by is not None:
        metrics["segments"] = segments(model, outcomes, segment_values(cells, by, labelled.rows))
    return metrics | class_tables(model, outcomes) | {"warnings": warnings}
