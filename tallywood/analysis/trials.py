"""Trying a model on rows that it did not learn from."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Self, TypeVar

import numpy as np

from tallywood.analysis.diversity import diversity
from tallywood.analysis.gain import Contest, contests
from tallywood.analysis.importance import permutation_losses
from tallywood.analysis.metrics import Outcomes
from tallywood.arrays import Floats, Integers
from tallywood.ensemble.ensemble import Ensemble
from tallywood.ensemble.intervals import disagreement
from tallywood.run import Run
from tallywood.tables.examples import Examples

Key = TypeVar("Key")

CHEAP_CELLS = 500_000
FEWEST_COLUMNS_SHUFFLED = 10
MOST_COLUMNS_SHUFFLED = 50
FEWEST_ROWS_SAMPLED = 500
MOST_ROWS_SAMPLED = 5_000
MOST_REPEATS = 5


@dataclass(frozen=True, eq=False)
class Probe:
    """Which columns to shuffle, and on how many rows, so that the cost stays a small share of training's."""

    columns: Integers
    features: list[Integers]
    sample_size: int

    @classmethod
    def of(cls, feature_columns: Integers, impurity: Floats, n_rows: int) -> Self:
        """`impurity` ranks the columns, where there are too many to shuffle them all."""
        # Each shuffle predicts the whole sample again, at a cost that grows with the table's width.
        cheap_rows = CHEAP_CELLS // max(len(feature_columns), MOST_COLUMNS_SHUFFLED)
        n_columns = np.clip(cheap_rows // 100, FEWEST_COLUMNS_SHUFFLED, MOST_COLUMNS_SHUFFLED)
        columns = np.argsort(-impurity, kind="stable")[:n_columns]
        affordable = max(n_rows, cheap_rows) // len(columns)
        sample_size = np.clip(affordable, min(n_rows, FEWEST_ROWS_SAMPLED), MOST_ROWS_SAMPLED)
        features: list[Integers] = [np.flatnonzero(feature_columns == column) for column in columns]
        return cls(columns, features, int(sample_size))

    def shared_by(self, trials: int) -> Self:
        return replace(self, sample_size=math.ceil(self.sample_size / trials))


@dataclass(frozen=True, eq=False)
class Trial:
    outcomes: Outcomes
    spread: Floats | None
    """For regression, how far the members disagree on each row."""
    permutation: dict[int, float]
    """The loss from shuffling each of the probe's columns."""
    diversity: dict[str, float]
    contests: list[Contest]


def run_trial(ensemble: Ensemble, unseen: Examples, probe: Probe, run: Run) -> Trial:
    random = np.random.default_rng(run.seed)
    rows = random.permutation(len(unseen))[: probe.sample_size]
    # A few rows are shuffled several times over, to steady the estimate.
    repeated = np.tile(rows, min(MOST_REPEATS, probe.sample_size // len(rows)))
    losses = permutation_losses(ensemble, unseen.take(repeated), probe.features, random, run)
    predicted = ensemble.predict(unseen.matrix, threads=run.threads)
    return Trial(
        Outcomes(unseen.target, predicted, unseen.weights),
        None if unseen.n_classes else disagreement(ensemble, unseen.matrix),
        dict(zip(probe.columns.tolist(), losses.tolist(), strict=True)),
        diversity(ensemble, unseen.take(rows[unseen.target[rows] >= 0] if unseen.n_classes else rows)),
        contests(ensemble, unseen, predicted),
    )


def pooled(trials: Sequence[Trial]) -> Trial:
    """Several trials as one: their rows end to end, their figures averaged."""
    outcomes = [trial.outcomes for trial in trials]
    spreads = [trial.spread for trial in trials if trial.spread is not None]
    return Trial(
        Outcomes(
            np.concatenate([part.target for part in outcomes]),
            np.concatenate([part.predicted for part in outcomes]),
            np.concatenate([part.weights for part in outcomes]),
        ),
        np.concatenate(spreads) if spreads else None,
        _averaged([trial.permutation for trial in trials]),
        _averaged([trial.diversity for trial in trials]),
        [contest for trial in trials for contest in trial.contests],
    )


def _averaged(figures: list[dict[Key, float]]) -> dict[Key, float]:
    return {key: fmean(each[key] for each in figures if each) for key in max(figures, key=len)}
