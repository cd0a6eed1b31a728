"""Which columns a model relies on: by the gain of their splits, and by what shuffling them costs on unseen rows."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from tallywood.arrays import Floats, Integers
from tallywood.ensemble.ensemble import Ensemble
from tallywood.ensemble.model import Model
from tallywood.metrics import Metric, Outcomes
from tallywood.run import Run
from tallywood.tables.preparing.examples import Examples

CHEAP_CELLS = 500_000
FEWEST_COLUMNS_SHUFFLED = 10
MOST_COLUMNS_SHUFFLED = 50
FEWEST_ROWS_SAMPLED = 500
MOST_ROWS_SAMPLED = 5_000
MOST_REPEATS = 5


def impurity_shares(model: Model, notes: dict[str, Any]) -> Floats:
    """Each column's share of the fall in impurity over all splits."""
    falls = model.sum_by_column(np.array(notes.get("impurity_decrease", [0.0] * len(model.schema.categories))))
    return falls / (falls.sum() or 1)


@dataclass(frozen=True, eq=False)
class Permutation:
    """Which columns to shuffle, and on how many rows, so that the cost stays a small share of training's."""

    metric: Metric
    features: dict[int, Integers]
    """Of each column."""
    sample_size: int

    @classmethod
    def plan(cls, model: Model, notes: dict[str, Any], n_rows: int, n_folds: int = 1) -> Self:
        # Each shuffle predicts the whole sample again, at a cost that grows with the table's width.
        cheap_rows = CHEAP_CELLS // max(len(model.schema.feature_columns), MOST_COLUMNS_SHUFFLED)
        n_columns = np.clip(cheap_rows // 100, FEWEST_COLUMNS_SHUFFLED, MOST_COLUMNS_SHUFFLED)
        columns = np.argsort(-impurity_shares(model, notes), kind="stable")[:n_columns].tolist()
        affordable = max(n_rows, cheap_rows) // len(columns)
        sample_size = np.clip(affordable, min(n_rows, FEWEST_ROWS_SAMPLED), MOST_ROWS_SAMPLED)
        features: dict[int, Integers] = {
            column: np.flatnonzero(model.schema.feature_columns == column) for column in columns
        }
        return cls(model.metric, features, math.ceil(sample_size / n_folds))

    def losses(self, ensemble: Ensemble, unseen: Examples, predicted: Floats, run: Run) -> dict[int, float]:
        """How much worse the metric gets for each column. Empty if these rows leave it undefined."""
        random = np.random.default_rng(run.seed)
        rows, weights = self._sample(unseen, random)
        intact = Outcomes(unseen.target[rows], predicted[rows], weights)
        if math.isnan(before := self.metric.loss(intact)):
            return {}
        matrix, losses = unseen.matrix[rows], {}
        for column, features in self.features.items():
            donors = np.resize(random.choice(len(unseen), min(len(unseen), len(rows)), replace=False), len(rows))
            matrix[:, features] = unseen.matrix[np.ix_(random.permutation(donors), features)]
            shuffled = replace(intact, predicted=ensemble.predict(matrix, threads=run.threads))
            losses[column] = self.metric.loss(shuffled) - before
            matrix[:, features] = unseen.matrix[np.ix_(rows, features)]
        return losses

    def _sample(self, unseen: Examples, random: np.random.Generator) -> tuple[Integers, Floats]:
        """Rows and their weights. A rare class is drawn more often and weighs less, or a sample could miss it."""
        if len(unseen) <= self.sample_size:
            # A few rows are shuffled several times over, to steady the estimate.
            rows = np.tile(np.arange(len(unseen)), min(MOST_REPEATS, self.sample_size // len(unseen)))
            return rows, unseen.weights[rows]
        classes = unseen.target.astype(np.int64) + 1 if unseen.n_classes else np.zeros(len(unseen), np.int64)
        odds = np.bincount(classes)[classes] ** -0.5
        chances = np.minimum(odds * self.sample_size / odds.sum(), 1)
        # Systematic sampling: a row is drawn where the running sum of chances passes a whole number.
        order = random.permutation(len(unseen))
        rows = order[np.diff(np.floor(chances[order].cumsum() + random.random()), prepend=0) > 0]
        return rows, unseen.weights[rows] / chances[rows]
