"""The figures that a user is shown for some scored rows, and what must be said beside them. Rows count by weight."""

import math
from typing import Any

import numpy as np

from tallywood.analysis.thresholds import row_costs
from tallywood.arrays import Floats
from tallywood.ensemble.decision import LeastCost
from tallywood.ensemble.model import Model
from tallywood.metrics import (
    METRICS,
    SIGNIFICANCE,
    Loss,
    Metric,
    Outcomes,
    beats_baseline,
    choose_metric,
    confidence_interval,
)
from tallywood.metrics.catalog import metric_of, metrics_for
from tallywood.metrics.scores import mean_of
from tallywood.metrics.significance import p_value_of
from tallywood.tables.messages import counted

CALIBRATION_BINS = 10
NOTABLE_BIAS = 0.1
LOSSES_OF_QUANTILES = ("absolute_error", "quantile")
FIGURES_OF_LABELS = (
    "accuracy",
    "balanced_accuracy",
    "f1",
    "precision",
    "recall",
    "expected_cost",
    "baseline_expected_cost",
)
"""Those that a decision changes."""


def measure(outcomes: Outcomes, loss: Loss | None = None) -> dict[str, float | None]:
    """Every metric of the task and the loss; None for one that these rows leave undefined."""
    scores = {name: metric.score(outcomes) for name, metric in metrics_for(outcomes.n_classes, loss).items()}
    if not outcomes.n_classes:
        variance = mean_of((outcomes.target - mean_of(outcomes.target, outcomes).value) ** 2, outcomes).value
        unexplained = scores["rmse"] ** 2 / variance if np.ptp(outcomes.target) and variance else math.nan
        scores["r2"] = 0.0 if math.isclose(unexplained, 1) else 1 - unexplained
    return {name: defined(score) for name, score in scores.items()}


def defined(score: float) -> float | None:
    return None if math.isnan(score) else score


def summarize(
    model: Model, outcomes: Outcomes, target: Floats, weights: Floats, exposure: Floats | None = None
) -> dict[str, Any]:
    """A version's `metrics`. Those named `baseline_…` are the scores of a constant or rate fitted to this target."""
    outcomes = model.decided(outcomes)
    metric, rows = model.metric, (target, weights, outcomes.n_classes, exposure)
    constant = metric.baseline(*rows)
    baselines = measure(outcomes.answering(choose_metric(None, outcomes.n_classes).baseline(*rows)))
    for each in [metric, metric_of(model.loss)] if model.loss else [metric]:
        baselines[each.name] = defined(each.score(outcomes.answering(each.baseline(*rows))))
    interval = confidence_interval(metric, outcomes)
    return {
        "metric": metric.name,
        "confidence_interval": interval and list(interval),
        "beats_baseline": beats_baseline(metric, outcomes, constant),
        **measure(outcomes, model.loss),
        **_by_class_weights(model, outcomes),
        **{f"baseline_{name}": score for name, score in baselines.items()},
        **_means(model, outcomes),
        **_precision_and_recall(outcomes),
        **_costs(model, outcomes),
        "rows": len(outcomes.target),
    }


def _by_class_weights(model: Model, outcomes: Outcomes) -> dict[str, Any]:
    """They count in the headline metric alone. The other figures tell of the rows as they are."""
    if not model.class_weights:
        return {}
    return {model.metric.name: defined(model.metric.score(outcomes)), "class_weight": model.class_weights}


def _precision_and_recall(outcomes: Outcomes) -> dict[str, float | None]:
    """Of the rarer of two classes."""
    if outcomes.n_classes != 2:
        return {}
    is_actual, is_answered = (each == outcomes.rarer_class for each in (outcomes.classes, outcomes.labels))
    caught = outcomes.weights[is_actual & is_answered].sum()
    wholes = {"precision": outcomes.weights[is_answered].sum(), "recall": outcomes.weights[is_actual].sum()}
    return {name: float(caught / whole) if whole else None for name, whole in wholes.items()}


def _costs(model: Model, outcomes: Outcomes) -> dict[str, float]:
    """Per row. The baseline gives all these rows the one answer that costs least."""
    if not isinstance(rule := model.decision_rule, LeastCost):
        return {}
    constants = (row_costs(rule.costs, outcomes.classes, label) for label in range(outcomes.n_classes))
    return {
        "expected_cost": mean_of(row_costs(rule.costs, outcomes.classes, outcomes.labels), outcomes).value,
        "baseline_expected_cost": min(mean_of(costs, outcomes).value for costs in constants),
    }


def _means(model: Model, outcomes: Outcomes) -> dict[str, Any]:
    """Of the value, or of the rarer of two classes."""
    if outcomes.n_classes > 2:
        return {}
    predicted, actual, about = outcomes.predicted[:, 0], outcomes.target, {}
    if outcomes.n_classes:
        label = outcomes.rarer_class
        predicted, actual = outcomes.predicted[:, label], outcomes.classes == label
        about = {"positive_class": model.target.classes[label]}
    return about | {
        "mean_prediction": mean_of(predicted, outcomes).value,
        "mean_outcome": mean_of(actual, outcomes).value,
    }


def cautions(model: Model, outcomes: Outcomes, metrics: dict[str, Any]) -> list[str]:
    """Warnings for a model that is no better than a constant, or biased in total. `metrics` is their summary."""
    found = [] if metrics["beats_baseline"] else [_no_better_than_constant(model.metric, outcomes, metrics)]
    if found and model.decision and model.metric.name in FIGURES_OF_LABELS:
        found = [
            f"The decision's labels do not beat a constant in {model.metric.title}, which takes no account of what "
            "mistakes cost. Judge them by their precision, recall and expected cost."
        ]
    if not outcomes.n_classes and model.params.get("loss") not in LOSSES_OF_QUANTILES and _is_biased(outcomes):
        predicted, actual = metrics["mean_prediction"], metrics["mean_outcome"]
        by = f"{abs(predicted / actual - 1):.0%} " if outcomes.target.min() >= 0 and actual else ""
        found.append(
            f"The model is biased: in total its predictions are {by}too {'high' if predicted > actual else 'low'}. "
            f"Their mean is {figure(predicted)} where the outcomes' is {figure(actual)}, so do not add them up."
        )
    return found


def _no_better_than_constant(metric: Metric, outcomes: Outcomes, metrics: dict[str, Any]) -> str:
    score, baseline = metrics[metric.name], metrics[f"baseline_{metric.name}"]
    if score is None:
        return f"The scored rows are all of one class, so they give no {metric.title}. Score more rows."
    scores = f"its {metric.title} is {figure(score)} against the baseline's {figure(baseline)}"
    if metric.sign * score < metric.sign * baseline:
        n_units = len(outcomes.target if outcomes.units is None else np.unique(outcomes.units))
        evidence = counted(n_units, "row" if n_units == len(outcomes.target) else "independent set")
        evidence += "" if n_units == len(outcomes.target) else " of rows"
        return f"The model may be no better than a constant: {scores}, which on {evidence} could be chance."
    remedy = "Try another algorithm, or columns that tell more about the target."
    if outcomes.n_classes and beats_baseline(METRICS["auc"], outcomes):
        remedy = f"It does rank rows, with an AUC of {figure(metrics['auc'])}, so another algorithm may do better."
    return f"The model is no better than a constant: {scores}. {remedy}"


def _is_biased(outcomes: Outcomes) -> bool:
    excess = mean_of(outcomes.predicted[:, 0] - outcomes.target, outcomes)
    is_large = abs(excess.value) > NOTABLE_BIAS * mean_of(np.abs(outcomes.target), outcomes).value
    return is_large and p_value_of(excess, outcomes) < SIGNIFICANCE


def figure(value: float) -> str:
    return f"{value:,.0f}" if 9999.5 <= abs(value) < 1e15 else f"{value:.4g}"


def class_tables(model: Model, outcomes: Outcomes) -> dict[str, Any]:
    """The confusion matrix and calibration; nothing for regression."""
    if not outcomes.n_classes:
        return {}
    return {
        "confusion_matrix": {"labels": list(model.target.classes), "counts": confusion_matrix(model.decided(outcomes))},
        "calibration": calibration(outcomes),
    }


def confusion_matrix(outcomes: Outcomes) -> list[list[int]]:
    """Counts of rows: a list for each actual class, with a count for each predicted one."""
    n_classes, known = outcomes.n_classes, outcomes.classes >= 0
    cells = outcomes.classes * n_classes + outcomes.labels
    return np.bincount(cells[known], minlength=n_classes**2).reshape(n_classes, n_classes).tolist()


def calibration(outcomes: Outcomes) -> dict[str, Any]:
    """How often the likeliest class is right, by the probability that it was given."""
    confidence = outcomes.predicted.max(axis=1)
    right = outcomes.predicted.argmax(axis=1) == outcomes.target
    bins = np.minimum(confidence * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(np.int64)
    weight, claimed, earned = (np.bincount(bins, outcomes.weights * part) for part in (1, confidence, right))
    return {
        "error": float(np.abs(claimed - earned).sum() / weight.sum()),
        "bins": [
            {"rows": rows, "probability": float(claimed[at] / weight[at]), "accuracy": float(earned[at] / weight[at])}
            for at, rows in enumerate(np.bincount(bins).tolist())
            if rows
        ],
    }
