"""One run of boosting, round after round, and watching it on held-out rows."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, islice

import numpy as np

from tallywood.arrays import Flags, Integers
from tallywood.engine.boosting.grower import TreeGrower
from tallywood.engine.nodes import Grown
from tallywood.engine.numerics import random_state
from tallywood.ensemble.links import LINKS
from tallywood.errors import InvalidInput
from tallywood.learners.base.tree import TrainingSet, count_of, draw_samples
from tallywood.learners.boosting.objectives import Objective
from tallywood.learners.boosting.params import GradientBoostingParams
from tallywood.metrics import Metric, Outcomes
from tallywood.run import Run


class EarlyStopping:
    """Follows the loss on rows that boosting does not learn from, by the model's metric."""

    def __init__(self, data: TrainingSet, rows: Integers, metric: Metric, patience: int, every: int = 1) -> None:
        self.rows, self.patience, self.every = rows, patience, every
        self.outcomes = Outcomes(data.target[rows], np.empty((len(rows), max(data.n_classes, 1))), data.weights[rows])
        self.metric = metric
        self.losses: list[tuple[float, float]] = []
        self.best_rounds, self.best_loss, self.best_totals = 0, (np.inf, np.inf), np.empty(0)

    def measure(self, objective: Objective) -> tuple[float, float]:
        """By the metric, then by the loss that is minimised, which decides where the metric ties or is undefined."""
        own = headline = float(np.average(objective.row_losses(self.rows), weights=self.outcomes.weights))
        # Under the default metric, the loss that is being minimised decides.
        if self.metric.name != objective.metric_name:
            predicted = LINKS[objective.link].apply(objective.totals(self.rows))
            headline = float(np.nan_to_num(self.metric.loss(self.outcomes.answering(predicted))))
        return headline, own

    def has_stalled(self, objective: Objective, n_rounds: int) -> bool:
        if n_rounds % self.every:
            return False
        self.losses.append(loss := self.measure(objective))
        if loss < self.best_loss or not self.best_rounds:
            self.best_rounds, self.best_loss, self.best_totals = n_rounds, loss, objective.totals(self.rows)
        return n_rounds - self.best_rounds >= self.patience


def boost(
    data: TrainingSet,
    objective: Objective,
    variants: Sequence[GradientBoostingParams],
    run: Run,
    stopping: EarlyStopping | None = None,
    learns: Flags | None = None,
) -> list[list[Grown]]:
    """Each round's trees, from the rows that `learns` marks. The variants differ in their trees, and take turns."""
    features = columns = np.flatnonzero(np.arange(len(data.columns)) != data.exposure_feature)
    params, random, n_columns, n_trees = variants[0], run.random(), len(columns), len(objective.outputs)
    learns = np.ones(len(data), bool) if learns is None else learns
    row_weights = np.where(learns, np.maximum(data.weights, 1e-20), 0).astype(np.float32)
    n_features, learning_rows = count_of(params.max_features, n_columns), np.flatnonzero(learns)
    trees = [tree for each in variants for tree in each.tree_cycle(len(data), len(learning_rows) / len(data))]
    seeds, rate = run.random(1).bit_generator.random_raw(n_trees), float(params.learning_rate or 0)
    # A round's trees go to separate threads; where it has just one, the threads share its rows.
    growers = [
        TreeGrower(
            data.layout,
            data.directions,
            objective.scores,
            seeds,
            max(trees, key=lambda tree: tree.max_leaves),
            n_features,
            threads=run.threads if n_trees == 1 else 1,
            counts_rows=bool(np.ptp(data.weights)),
        )
        for _ in range(min(run.threads, n_trees))
    ]
    rounds: list[list[Grown]] = []
    # Held-out rows may just be unlike the others, but past the Newton step they are the first to show an overshoot.
    judged = np.arange(len(data)) if rate > 1 else learning_rows

    def grow_remaining(grower: TreeGrower) -> None:
        grower.params = tree
        for index in waiting:
            rounds[-1][index] = objective.grow(grower, features, index, rate)

    with (
        growers[0].thread_pool(),
        ThreadPoolExecutor(len(growers)) as pool,
        np.errstate(over="ignore", invalid="ignore", divide="ignore"),
    ):
        first_loss = _training_loss(objective, judged, data.weights)
        for tree in islice(cycle(trees), params.most_rounds):  # noqa: B007
            weights = row_weights
            if params.subsample < 1:
                weights = row_weights.copy()
                drawn = draw_samples(len(learning_rows), float(params.subsample), False, random_state(random))
                weights[learning_rows] *= drawn[0]
            if n_features < n_columns:
                features = columns[draw_samples(n_columns, n_features, False, random_state(random))[0] > 0]
            objective.begin_round(weights)
            rounds.append([None] * n_trees)  # type: ignore[list-item]
            waiting = iter(range(n_trees))
            others = [pool.submit(grow_remaining, grower) for grower in growers[1:]]
            grow_remaining(growers[0])
            for other in others:
                other.result()
            run.progress(len(rounds) / params.most_rounds)
            if stopping and stopping.has_stalled(objective, len(rounds)):
                break
        last_loss = _training_loss(objective, judged, data.weights)
    check_convergence(first_loss, last_loss, rate)
    return rounds[: stopping.best_rounds] if stopping else rounds


def _training_loss(objective: Objective, rows: Integers, weights: np.ndarray) -> float:
    return float(np.average(objective.row_losses(rows), weights=weights[rows]))


def check_convergence(first_loss: float, last_loss: float, rate: float) -> None:
    """Steps that overshoot carry boosting away from the data."""
    if not last_loss <= first_loss + abs(first_loss):
        raise InvalidInput(
            f"Training diverged: with a `learning_rate` of {rate:g}, the steps overshot, and the loss rose from "
            f"{first_loss:.3g} to {last_loss:.3g}. Lower `learning_rate` to {min(rate / 3, 0.1):.2g}, "
            "or raise `l2_regularization`.",
            "diverged",
        )
