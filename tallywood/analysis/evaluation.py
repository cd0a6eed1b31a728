"""Scoring a model on labelled rows that it has never seen."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tallywood.analysis.metrics import Outcomes, best_constant, calibration, confusion_matrix, measure_with_baseline
from tallywood.arrays import Integers
from tallywood.ensemble.model import Model
from tallywood.errors import InvalidInput
from tallywood.tables.cells import Cells
from tallywood.tables.examples import Examples
from tallywood.tables.messages import counted, quote
from tallywood.tables.schema import Schema
from tallywood.tables.target import Target


@dataclass(frozen=True, eq=False)
class Labelled:
    examples: Examples
    """A class that training never saw is −1."""
    rows: Integers
    warnings: list[str]


def read_labelled(schema: Schema, target: Target, cells: Cells) -> Labelled:
    """The rows that have a target, read with a model's own columns."""
    encoded, truth = schema.encode_cells(cells), target.encode_cells(cells)
    rows = np.flatnonzero(np.isfinite(truth))
    if not len(rows):
        raise InvalidInput(
            f"No row has a value for {quote(target.name)}. Evaluate on labelled rows.", "no_labelled_rows"
        )
    warnings = list(encoded.warnings)
    if unlabelled := len(truth) - len(rows):
        warnings.append(f"Did not score {counted(unlabelled, 'row')} with no value for {quote(target.name)}.")
    n_classes = len(target.classes)
    if n_classes and (strangers := int((truth < 0).sum())):
        warnings.append(f"Counted as wrong: {counted(strangers, 'row')} of a class that training never saw.")
    categories = np.array([len(feature.categories) for feature in schema.features])
    examples = Examples(encoded.matrix[rows], categories, truth[rows], n_classes, np.ones(len(rows)))
    return Labelled(examples, rows, warnings)


def evaluate(model: Model, cells: Cells, threads: int = 1) -> dict[str, Any]:
    """Metrics on other rows. The baseline is the best constant answer for those rows."""
    labelled = read_labelled(model.schema, model.target, cells)
    unseen = labelled.examples
    outcomes = Outcomes(unseen.target, model.ensemble.predict(unseen.matrix, threads=threads), unseen.weights)
    constant = best_constant(unseen.target, unseen.weights, unseen.n_classes)
    return {
        **measure_with_baseline(outcomes, constant),
        "rows": len(unseen),
        **class_tables(model.target, outcomes),
        "warnings": labelled.warnings,
    }


def class_tables(target: Target, outcomes: Outcomes) -> dict[str, Any]:
    """The confusion matrix and calibration; nothing for regression."""
    if not outcomes.n_classes:
        return {}
    return {
        "confusion_matrix": {"labels": list(target.classes), "counts": confusion_matrix(outcomes)},
        "calibration": calibration(outcomes),
    }
