"""What is known about a trained model, as JSON."""

from typing import Any

import numpy as np

from tallywood.analysis.diversity import error_bound
from tallywood.analysis.importance import impurity_shares
from tallywood.analysis.measures import class_tables, defined
from tallywood.analysis.out_of_sample import Assessment
from tallywood.analysis.thresholds import threshold_tables
from tallywood.engine.nodes import LEAF
from tallywood.ensemble.members.trees import Trees
from tallywood.ensemble.model import Model
from tallywood.metrics import Metric, Outcomes, is_worse, p_value


def build_report(model: Model, notes: dict[str, Any], assessment: Assessment | None = None) -> dict[str, Any]:
    """Without an assessment, only what fitting itself showed. `notes` are the learner's by-products."""
    report: dict[str, Any] = {
        "metric": model.metric.name,
        "metrics": assessment and assessment.metrics,
        "importance": _importance(model, notes, assessment.result.permutation if assessment else {}),
    }
    if (trees := model.ensemble.members.plain_trees()) and "candidates" in notes:
        report["attributes"] = _attributes(model, trees, notes["candidates"])
    if assessment:
        result, outcomes = assessment.result, assessment.outcomes
        report |= class_tables(model, outcomes) | threshold_tables(model, outcomes) | result.diversity
        if "strength" in report:
            report["error_bound"] = error_bound(report["strength"], report["correlation"])
        # `select_best` may keep a member that is itself a stack, but that one's gain is not the selection's.
        if result.best_member is not None and notes["stack"]["combiner"] == "linear":
            gain = _gain(model.metric, outcomes, outcomes.answering(result.best_member))
            notes = notes | {"stack": notes["stack"] | {"gain": gain}}
    return report | {name: note for name, note in notes.items() if name not in ("impurity_decrease", "candidates")}


def _importance(model: Model, notes: dict[str, Any], losses: dict[int, float]) -> list[dict[str, Any]]:
    shares = impurity_shares(model, notes).tolist()
    order = sorted(range(len(shares)), key=lambda at: (losses.get(at, 0), shares[at]), reverse=True)
    return [
        {"column": model.schema.columns[at].name, "impurity": shares[at], "permutation": losses.get(at)} for at in order
    ]


def _gain(metric: Metric, stack: Outcomes, best_member: Outcomes) -> dict[str, Any]:
    """Whether a stack beats its best member, on rows that neither its members nor its combiner saw."""
    return {
        "metric": metric.name,
        "stack": defined(metric.score(stack)),
        "best_member": defined(metric.score(best_member)),
        "p_value": p_value(metric, stack, best_member),
        "significant": is_worse(metric, best_member, stack),
    }


def _attributes(model: Model, trees: Trees, candidates: list[list[int]]) -> list[dict[str, Any]]:
    def splits_among(features: np.ndarray) -> list[int]:
        columns = model.schema.feature_columns[features[features != LEAF]]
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
