"""Counting a model's training rows, and then the rows that it is asked about, in the same bins."""

from dataclasses import replace

import numpy as np

from tallywood.analysis.diversity import pair_disagreement
from tallywood.analysis.out_of_sample import Assessment
from tallywood.arrays import Floats, Integers
from tallywood.drift.histogram import MOST_EDGES, Histogram
from tallywood.drift.reference import Disagreement, Reference, Tally
from tallywood.drift.rounding import LARGEST, quantile_edges, usable
from tallywood.drift.verdict import FEWEST_ROWS
from tallywood.ensemble.model import Model

MOST_ROWS, MOST_ROWS_PREDICTED = 20_000, 2_000
PROBABILITY_EDGES = [0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95]
"""Quantiles would tell 0.001 from 0.002, where two fits of one model differ."""


def reference_for(model: Model, matrix: Floats, assessment: Assessment | None = None) -> Reference:
    """Counts of these training rows, and of the model's predictions: the assessment's, if there is one."""
    sample = _sample(len(matrix), MOST_ROWS)
    columns = [
        Histogram.of_column(column, np.ascontiguousarray(matrix[:, feature]), sample)
        for column, feature in zip(model.schema.columns, model.schema.first_features, strict=True)
    ]
    if assessment:
        return _assessed(model, columns, assessment)
    predicted = model.ensemble.predict(matrix[_sample(len(matrix), MOST_ROWS_PREDICTED)])
    return Reference(columns=columns, prediction=_predictions(model, predicted, is_out_of_sample=False))


def with_more_rows(before: Model, updated: Model, matrix: Floats, assessment: Assessment) -> Model:
    """An update's rows join the counts. The assessment is of the model before it, on those rows."""
    if (reference := before.reference) is None:
        return updated
    by_column = matrix[_sample(len(matrix), MOST_ROWS)].T[updated.schema.first_features]
    columns = [each.widened(values).adding(values) for each, values in zip(reference.columns, by_column, strict=True)]
    if before.target.classes != updated.target.classes:
        return replace(updated, reference=Reference(columns=columns))
    if len(assessment.rows) < FEWEST_ROWS:
        return replace(updated, reference=reference.model_copy(update={"columns": columns}))
    return replace(updated, reference=_assessed(updated, columns, assessment))


def tally(model: Model, matrix: Floats, predicted: Floats, weights: Floats, sampled_rows: int) -> Tally:
    """Each row stands for as many as its weight. For their disagreement, the members answer a sample again."""
    reference, by_column = model.reference, matrix.T[model.schema.first_features]
    assert reference
    counts = [each.count(values, weights) for each, values in zip(reference.columns, by_column, strict=True)]
    if reference.prediction:
        counts.append(reference.prediction.count(_counted_part(reference.prediction, predicted), weights))
    apart = np.zeros(0)
    if reference.disagreement:
        apart = usable(pair_disagreement(model.ensemble, matrix[_sample(len(matrix), sampled_rows)]))
    return Tally(round(weights.sum()), np.concatenate(counts), np.array([len(apart), apart.sum(), apart @ apart]))


def _assessed(model: Model, columns: list[Histogram], assessment: Assessment) -> Reference:
    result, disagreement = assessment.result, None
    if 0 <= (mean := result.diversity.get("disagreement", np.nan)) < LARGEST:
        mean = mean if model.labels else mean**2
        disagreement = Disagreement(mean=mean, rows=result.diversity_rows, is_squared=not model.labels)
    predicted = result.predicted[_sample(len(result.predicted), MOST_ROWS)]
    prediction = _predictions(model, predicted, is_out_of_sample=True)
    return Reference(columns=columns, prediction=prediction, is_out_of_sample=True, disagreement=disagreement)


def _predictions(model: Model, predicted: Floats, is_out_of_sample: bool) -> Histogram:
    """A model is too sure of the rows that it learnt from, so of those only the class is counted."""
    name, classes = model.target.name, model.target.classes
    if len(classes) == 2 and is_out_of_sample:
        empty = Histogram(name=f"probability of {model.target.keys[1]}", type="number", edges=PROBABILITY_EDGES)
    elif classes:
        empty = Histogram.of_labels(name, classes[:MOST_EDGES])
    else:
        empty = Histogram(name=name, type="number", edges=quantile_edges(usable(predicted[:, 0])))
    return empty.adding(_counted_part(empty, predicted))


def _counted_part(histogram: Histogram, predicted: Floats) -> Floats:
    return predicted.argmax(axis=1).astype(np.float64) if histogram.type == "category" else predicted[:, -1]


def _sample(n_rows: int, most: int) -> Integers:
    if n_rows <= most:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(0).choice(n_rows, most, replace=False))
