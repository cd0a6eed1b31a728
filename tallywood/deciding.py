"""From a trained model to the same one under another decision, with its figures worked out again from stored rows."""

from dataclasses import replace
from typing import Any, NamedTuple

import polars as pl

from tallywood.analysis.measures import FIGURES_OF_LABELS, cautions, class_tables, summarize
from tallywood.analysis.out_of_sample import relabelled, stored_outcomes
from tallywood.analysis.thresholds import threshold_tables
from tallywood.ensemble.decision import Decision
from tallywood.ensemble.model import Model
from tallywood.metrics import Outcomes
from tallywood.tables.messages import quote


class Kept(NamedTuple):
    """A model, with what its training left."""

    model: Model
    report: dict[str, Any]
    warnings: list[str]
    predictions: dict[str, pl.DataFrame]
    """By kind, such as `out_of_sample`."""
    evidence: pl.DataFrame | None
    """The weights and units of the out-of-sample rows. Release 0.1.0 kept none."""


def decide(kept: Kept, decision: Decision) -> Kept:
    model = kept.model.deciding(decision)
    predictions = {kind: relabelled(model, frame) for kind, frame in kept.predictions.items()}
    kept = kept._replace(predictions=predictions)
    if "out_of_sample" not in predictions:
        return kept._replace(model=model)

    before = kept.report["metrics"]
    model = replace(model, metric_name=before["metric"])
    outcomes = stored_outcomes(model, predictions["out_of_sample"], kept.evidence)
    metrics = _revised(before, model, outcomes)
    # A threshold that was picked along a curve of costs is still worth seeing on that curve.
    costs = kept.report.get("threshold_curve", {}).get("costs")
    report = {name: part for name, part in kept.report.items() if name not in ("threshold_curve", "lift")}
    report |= {"metrics": metrics} | class_tables(model, outcomes) | threshold_tables(model, outcomes, costs)

    outdated = cautions(replace(model, decision=kept.model.decision), outcomes, metrics | before)
    warnings = [each for each in kept.warnings if each not in outdated] + cautions(model, outcomes, metrics)
    if kept.evidence is None and model.weight_column:
        warnings.append(
            f"The weights in {quote(model.weight_column.name)} were not kept with this model's scored rows, so rows "
            "count equally in the figures about its labels. Evaluate it on a dataset for weighted ones."
        )
    return kept._replace(model=model, report=report, warnings=warnings)


def _revised(before: dict[str, Any], model: Model, outcomes: Outcomes) -> dict[str, Any]:
    """Only what depends on the labels changes. The baselines stay those of a constant fitted to the training rows."""
    changing = set(FIGURES_OF_LABELS)
    if model.metric.name in changing:
        changing |= {"confidence_interval", "beats_baseline"}

    def lasting(metrics: dict[str, Any]) -> dict[str, Any]:
        return {name: figure for name, figure in metrics.items() if name not in changing}

    revised = summarize(model, outcomes, outcomes.target, outcomes.weights) | lasting(before)
    if "new_subjects" in before:  # Their rows were not kept.
        revised["new_subjects"] = lasting(before["new_subjects"])
    return revised
