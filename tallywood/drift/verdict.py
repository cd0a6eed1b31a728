"""Whether the rows that were sent differ from the training rows by more than chance, and by enough to matter."""

import math

import numpy as np
from pydantic import BaseModel, Field

from tallywood.arrays import Floats
from tallywood.drift.histogram import Histogram
from tallywood.drift.reference import Disagreement, Reference, Tally

FEWEST_ROWS = 30
SIGNIFICANCE, STANDARD_ERRORS = 0.001, 3
COLUMN_DISTANCE = 0.1
"""About what a shift by a quarter of a standard deviation gives, or one row in a hundred in a new bin."""
PREDICTION_DISTANCE = 0.2
"""Its reference comes from the evaluation's models, which answer a little differently."""
MORE_DISAGREEMENT = 1.25


class Bin(BaseModel):
    label: str
    training: float = Field(description="The share of the training rows.")
    sent: float = Field(description="The share of the rows that were sent.")


class ColumnDrift(BaseModel):
    column: str
    type: str
    score: float = Field(description="The Jensen-Shannon distance, from 0 to 1, less what chance would give.")
    drifted: bool
    bins: list[Bin] = Field(description="Those that have rows.")


class PredictionDrift(ColumnDrift):
    out_of_sample: bool = Field(description="Whether `training` is of rows that the model had not learnt from.")


class DisagreementDrift(BaseModel):
    held_out: float = Field(description="As `disagreement` in the version's report.")
    sent: float
    rows: int = Field(description="The sample that `sent` was measured on.")
    drifted: bool


class Verdict(BaseModel):
    rows: int
    columns: list[ColumnDrift] = Field(description="The worst first.")
    prediction: PredictionDrift | None
    disagreement: DisagreementDrift | None = Field(description="Between trees that are averaged; null for boosting.")


def judge(reference: Reference, tally: Tally | None) -> Verdict:
    sent = reference.split(tally.counts) if tally else [np.zeros(each.n_bins) for each in reference.histograms]
    columns = [_compare(*pair, COLUMN_DISTANCE) for pair in zip(reference.columns, sent, strict=False)]
    prediction = disagreement = None
    if reference.prediction:
        compared = _compare(reference.prediction, sent[-1], PREDICTION_DISTANCE)
        prediction = PredictionDrift(**vars(compared), out_of_sample=reference.is_out_of_sample)
    if reference.disagreement and tally and tally.disagreement[0]:
        disagreement = _compare_disagreement(reference.disagreement, *tally.disagreement.tolist())
    columns.sort(key=lambda column: (column.drifted, column.score), reverse=True)
    return Verdict(rows=tally.rows if tally else 0, columns=columns, prediction=prediction, disagreement=disagreement)


def _compare(histogram: Histogram, sent: Floats, least_distance: float) -> ColumnDrift:
    counts = np.array([histogram.counts, sent])
    score, p_value = distance(counts) if sent.any() else (0.0, 1.0)
    shares = (counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)).T.tolist()
    bins = [
        Bin(label=label, training=then, sent=now)
        for label, (then, now) in zip(histogram.labels(), shares, strict=True)
        if then or now
    ]
    drifted = sent.sum() >= FEWEST_ROWS and p_value < SIGNIFICANCE and score >= least_distance
    return ColumnDrift(column=histogram.name, type=histogram.type, score=score, drifted=bool(drifted), bins=bins)


def distance(counts: Floats) -> tuple[float, float]:
    """Between two rows of counts: the Jensen-Shannon distance beyond chance, and the p-value of a G-test."""
    from scipy.special import chdtrc, rel_entr

    sizes, freedom = counts.sum(axis=1, keepdims=True), int(counts.any(axis=0).sum()) - 1
    if not freedom:
        return 0.0, 1.0
    shares = counts / sizes
    divergence = rel_entr(shares, shares.mean(axis=0)).sum() / 2
    by_chance = freedom * (1 / sizes).sum() / 8
    statistic = 2 * rel_entr(counts, sizes * counts.sum(axis=0) / sizes.sum()).sum()
    return math.sqrt(max(divergence - by_chance, 0) / math.log(2)), float(chdtrc(freedom, max(statistic, 0)))


def _compare_disagreement(held_out: Disagreement, rows: float, total: float, squares: float) -> DisagreementDrift:
    mean = total / rows
    error = math.sqrt(max(squares / rows - mean * mean, 0) * (1 / rows + 1 / held_out.rows))
    then, now = (math.sqrt(each) if held_out.is_squared else each for each in (held_out.mean, mean))
    is_certain = rows >= FEWEST_ROWS and mean - held_out.mean > STANDARD_ERRORS * error
    return DisagreementDrift(
        held_out=then, sent=now, rows=round(rows), drifted=is_certain and now > MORE_DISAGREEMENT * then
    )
