"""The report of a model that was trained elsewhere, and its metrics on labelled rows."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from tallywood.analysis.evaluation import read_labelled
from tallywood.analysis.measures import cautions
from tallywood.analysis.out_of_sample import assess_on_validation
from tallywood.analysis.report import build_report
from tallywood.arrays import Floats
from tallywood.engine.nodes import LEAF
from tallywood.ensemble.model import Model
from tallywood.errors import InvalidInput
from tallywood.interop.names import LIBRARIES, UNNAMED_TARGET, Names, renamed
from tallywood.run import Run
from tallywood.tables.cells import Cells
from tallywood.tables.messages import listed, quote

MAY_FLATTER = "If the model learnt from the rows that measured it, its metrics and intervals flatter it."


class Measured(NamedTuple):
    model: Model
    report: dict[str, Any]
    metrics: dict[str, Any] | None = None
    warnings: tuple[str, ...] = ()
    out_of_sample: pl.DataFrame | None = None


def measure(model: Model, cells: Cells | None, run: Run) -> Measured:
    notes = {"impurity_decrease": split_gains(model).tolist()}
    if cells is None:
        return Measured(model, build_report(model, notes))
    model = _in_names_of(cells, model)
    _check_target(model, cells)
    labelled = read_labelled(model.schema, model.target, model.weight_column, cells)
    assessment = assess_on_validation(model, notes, labelled.examples, labelled, run)
    intervals = model.intervals or assessment.intervals(model.ensemble.link in ("exp", "non_negative"))
    model, metrics = replace(model, intervals=intervals), assessment.metrics
    warnings = (*labelled.warnings, *cautions(model, assessment.outcomes, metrics), MAY_FLATTER)
    return Measured(model, build_report(model, notes, assessment), metrics, warnings, assessment.frame(model))


def _in_names_of(cells: Cells, model: Model) -> Model:
    """LightGBM writes `_` for each space in a name. A target with no name is the one column that is left over."""
    if model.algorithm not in LIBRARIES:
        return model
    spaced = {name.replace(" ", "_"): name for name in cells.columns}
    columns = [name if name in cells.columns else spaced.get(name, name) for name in model.schema.encoder.names]
    others = cells.columns.keys() - set(columns)
    target = others.pop() if model.target.name == UNNAMED_TARGET and len(others) == 1 else None
    return renamed(model, Names(target=target, columns=columns))


def _check_target(model: Model, cells: Cells) -> None:
    target = model.target
    if target.name not in cells.columns:
        raise InvalidInput(
            f"The dataset has no column {quote(target.name)}. Give as `target` the one that the model predicts.",
            "missing_column",
        )
    if not target.classes:
        return
    try:
        has_class = bool((target.encode_cells(cells) >= 0).any())
    except InvalidInput:  # Words, where the classes are numbers.
        has_class = False
    if not has_class:
        raise InvalidInput(
            f"The dataset's {quote(target.name)} does not hold the model's classes, which are {listed(target.keys)}. "
            "Give `classes`: the dataset's labels, in the model's order.",
            "unknown_class",
        )


def split_gains(model: Model) -> Floats:
    """Per feature, how much of the leaves' variance its splits explain. A file holds no other record of gains.

    For a tree grown by squared error or Gini, that is the fall in impurity.
    """
    n_features = len(model.schema.features)
    if (trees := model.ensemble.members.plain_trees()) is None:
        return np.zeros(n_features)
    is_leaf = trees.feature == LEAF
    splits, left = np.flatnonzero(~is_leaf), np.zeros(len(is_leaf), np.int64)
    left[splits] = np.flatnonzero(trees.parents >= 0)[::2]
    levels, nodes = [], trees.starts[:-1]
    while len(nodes := nodes[~is_leaf[nodes]]):
        levels.append(nodes)
        nodes = np.concatenate([left[nodes], left[nodes] + 1])

    cover = trees.cover.astype(np.float64)
    covers = cover[left[splits]], cover[left[splits] + 1]
    squared_gaps, means = np.zeros(len(splits)), np.zeros(len(is_leaf))
    for output in range(trees.width):
        pure = np.arange(trees.width if trees.width > 1 else 0) == output
        means[is_leaf] = np.concatenate([pure, trees.values[:, output]])[trees.test[is_leaf]]
        for level in reversed(levels):
            children = np.stack([left[level], left[level] + 1])
            means[level] = np.average(means[children], axis=0, weights=cover[children])
        squared_gaps += (means[left[splits]] - means[left[splits] + 1]) ** 2
    weights = np.repeat(model.ensemble.weights, np.diff(trees.starts))[splits]
    gains = weights**2 * squared_gaps * covers[0] * covers[1] / (covers[0] + covers[1])
    features = trees.bins.edge_index.sources[trees.feature[splits]]
    return np.bincount(features, np.nan_to_num(gains, posinf=0), n_features).astype(np.float64)
