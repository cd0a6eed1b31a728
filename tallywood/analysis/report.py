"""What is known about a trained model, as JSON."""

from typing import Any

import numpy as np

from tallywood.analysis.diversity import error_bound
from tallywood.analysis.evaluation import class_tables
from tallywood.analysis.out_of_sample import Trial, gain_over_best
from tallywood.arrays import Floats
from tallywood.engine.nodes import LEAF
from tallywood.ensemble.members.trees import Trees
from tallywood.ensemble.model import Model


def build_report(
    model: Model, notes: dict[str, Any], metrics: dict[str, Any] | None = None, trial: Trial | None = None
) -> dict[str, Any]:
    """Without a trial, only what fitting itself showed. `notes` are the learner's by-products."""
    report: dict[str, Any] = {"metrics": metrics, "importance": _importance(model, notes, trial)}
    if (trees := model.ensemble.members.plain_trees()) and "candidates" in notes:
        report["attributes"] = _attributes(model, trees, notes["candidates"])
    if trial:
        report |= class_tables(model.target, trial.outcomes) | trial.diversity
        if "strength" in report:
            report["error_bound"] = error_bound(report["strength"], report["correlation"])
        # `select_best` may keep a member that is itself a stack, but that one's gain is not the selection's.
        if trial.contests and notes["stack"]["combiner"] == "linear":
            notes = notes | {"stack": notes["stack"] | {"gain": gain_over_best(trial.outcomes, trial.contests)}}
    return report | {name: note for name, note in notes.items() if name not in ("impurity_decrease", "candidates")}


def impurity_shares(model: Model, notes: dict[str, Any]) -> Floats:
    """Each column's share of the fall in impurity over all splits."""
    falls = model.sum_by_column(np.array(notes.get("impurity_decrease", [0.0] * len(model.categories))))
    return falls / (falls.sum() or 1)


def _importance(model: Model, notes: dict[str, Any], trial: Trial | None) -> list[dict[str, Any]]:
    losses = trial.permutation if trial else {}
    shares = impurity_shares(model, notes).tolist()
    order = sorted(range(len(shares)), key=lambda at: (losses.get(at, 0), shares[at]), reverse=True)
    return [
        {"column": model.schema.columns[at].name, "impurity": shares[at], "permutation": losses.get(at)} for at in order
    ]


def _attributes(model: Model, trees: Trees, candidates: list[list[int]]) -> list[dict[str, Any]]:
    def splits_among(features: np.ndarray) -> list[int]:
        columns = model.feature_columns[features[features != LEAF]]
        return np.bincount(columns, minlength=len(model.schema.columns)).tolist()

    levels = []
    # Trees lie breadth first, so a level is a run of nodes, twice as long as the splits of the run before it.
    top = trees.starts[:-1, None] + np.arange(2 ** len(candidates))
    first, after = top[:, :1], top[:, 1:2]
    for tried in candidates:
        level = np.where((first <= top) & (top < after), trees.feature.take(top, mode="clip"), LEAF)
        levels.append((model.sum_by_column(np.array(tried)).astype(int).tolist(), splits_among(level)))
        first, after = after, after + 2 * (level != LEAF).sum(axis=1, keepdims=True)
    return [
        {
            "column": column.name,
            "splits": total,
            "levels": [{"candidates": tried[at], "splits": split[at]} for tried, split in levels],
        }
        for at, (column, total) in enumerate(zip(model.schema.columns, splits_among(trees.feature), strict=True))
    ]
