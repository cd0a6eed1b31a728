"""Scores of predictions against the truth, and whether a gap between two is more than chance."""

from tallywood.metrics.catalog import METRICS, Metric, MetricName, choose_metric
from tallywood.metrics.losses import Loss
from tallywood.metrics.scores import Outcomes
from tallywood.metrics.significance import SIGNIFICANCE, beats_baseline, confidence_interval, is_worse, p_value

__all__ = [
    "METRICS",
    "SIGNIFICANCE",
    "Loss",
    "Metric",
    "MetricName",
    "Outcomes",
    "beats_baseline",
    "choose_metric",
    "confidence_interval",
    "is_worse",
    "p_value",
]
