"""Making the rows of some classes count for more, whatever the algorithm."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from tallywood.ensemble.model import Labels
from tallywood.learners.base.tree import unit_weights
from tallywood.metrics.scores import rarer_class
from tallywood.tables.preparing.examples import Examples


def class_weights(asked: str | Mapping[str, float] | None, examples: Examples) -> dict[str, float]:
    """A weight for each class, in their order; nothing if none were asked for. `balanced` evens out their totals."""
    if not asked:
        return {}
    labels, weights = _labels(examples), np.ones(examples.n_classes)
    if isinstance(asked, str):
        sizes = np.bincount(examples.target.astype(np.int64), unit_weights(examples.weights), examples.n_classes)
        np.divide(sizes.sum() / np.count_nonzero(sizes), sizes, out=weights, where=sizes > 0)
    else:
        for label, weight in asked.items():
            weights[labels.number(label, "class_weight")] = weight
    return dict(zip(labels.keys, weights.tolist(), strict=True))


def weighted_by_class(examples: Examples, weights: Mapping[str, float]) -> Examples:
    """A learner then judges its own fits by these weights too. A class that is not named has the weight 1."""
    if not weights:
        return examples
    classes = examples.target.astype(np.int64)
    factors = np.array([weights.get(key, 1.0) for key in _labels(examples).keys])
    metric = examples.metric.about(rarer_class(classes, examples.weights))
    return replace(examples, weights=examples.weights * factors[classes], chosen_metric=metric)


def _labels(examples: Examples) -> Labels:
    return Labels.of(examples.classes or range(examples.n_classes))
