"""Gradient boosted trees (Friedman 2001), with Newton steps on histograms."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field

from tallywood.arrays import Flags
from tallywood.engine.boosting.grower import TreeGrower, TreeParams
from tallywood.engine.boosting.histogram import lay_out
from tallywood.engine.nodes import Grown
from tallywood.engine.numerics import random_state
from tallywood.ensemble.ensemble import Ensemble
from tallywood.ensemble.members.trees import Trees
from tallywood.ensemble.voting.rules import BOOSTED
from tallywood.learners.algorithm import Fitted, check_choice, tree_notes
from tallywood.learners.base.tree import UNLIMITED, Count, FeatureCount, Share, TrainingSet, count_of, draw_samples
from tallywood.learners.divergence import check_convergence
from tallywood.learners.monotonic import MonotonicParams, with_directions
from tallywood.learners.objectives import OBJECTIVES, Objective
from tallywood.run import Run
from tallywood.tables.examples import Examples

MAX_LEAVES = 4096
"""Each leaf holds a histogram while its tree grows."""


class GradientBoostingParams(MonotonicParams):
    n_estimators: Count = 100
    """Rounds. With three or more classes, each round grows one tree per class."""
    learning_rate: Annotated[float, Field(gt=0, le=10)] = 0.1
    """The weight of every tree."""
    loss: Literal["log_loss", "squared_error", "absolute_error", "huber"] | None = None
    """By default `log_loss` for classes and `squared_error` for regression."""
    max_leaf_nodes: Annotated[int, Field(ge=2, le=MAX_LEAVES)] | None = 31
    """The splits that gain most are made first. With null, `max_depth` decides, up to 4096 leaves."""
    max_depth: Count | None = None
    """By default only the leaves are limited."""
    min_samples_leaf: Count | None = None
    """The fewest rows in a leaf: by default 20, or a tenth of a small table. Unweighted classes go by Hessians."""
    l2_regularization: Annotated[float, Field(ge=0, le=1e9)] = 0.0
    """Shrinks the values of light leaves."""
    subsample: Share = 1.0
    """The share of the rows that each round learns from."""
    max_features: FeatureCount = 1.0
    """Columns that each round may use: a count, a share, `sqrt` or `log2`."""
    early_stopping: bool = False
    """Hold rows out, and keep the rounds up to the one that did best on them."""
    validation_fraction: Annotated[float, Field(gt=0, le=0.5)] = 0.1
    """The share of the rows that early stopping holds out."""
    n_iter_no_change: Count = 10
    """Early stopping ends after this many rounds without a gain."""
    voting: Literal["boosted"] = "boosted"
    """Boosted trees correct one another, so no other rule fits."""

    def resolved(self, n_features: int, n_classes: int) -> Self:
        losses = ["log_loss"] if n_classes else ["squared_error", "absolute_error", "huber"]
        params = self.with_defaults(loss=losses[0])
        check_choice("loss", params.loss, losses, n_classes)
        return MonotonicParams.resolved(params, n_features, n_classes)

    def tree_count(self, n_classes: int) -> int:
        return self.n_estimators * (n_classes if n_classes > 2 else 1)

    def tree_params(self, n_rows: int) -> TreeParams:
        max_depth = self.max_depth or UNLIMITED
        max_leaves = min(self.max_leaf_nodes or MAX_LEAVES, 2 ** min(max_depth, 12), max(n_rows, 2))
        # Rows that a round leaves out still count in a leaf, with no Hessian.
        min_leaf_rows = (self.min_samples_leaf or min(20, max(n_rows // 10, 1))) / self.subsample
        return TreeParams(
            max_leaves=max_leaves, max_depth=max_depth, min_leaf_rows=min_leaf_rows, l2=float(self.l2_regularization)
        )


@with_directions
def fit(examples: Examples, params: GradientBoostingParams, run: Run) -> Fitted:
    params = params.resolved(examples.n_features, examples.n_classes)
    data = TrainingSet.of(examples, run.threads)
    objective = OBJECTIVES[str(params.loss)](data)
    with np.errstate(over="ignore", invalid="ignore"):  # Divergence is reported in words.
        first_loss = training_loss(data, objective)
        rounds, losses = boost_rounds(data, objective, params, run)
        check_convergence(first_loss, training_loss(data, objective), losses, float(params.learning_rate))
    if losses:
        rounds = rounds[: np.argmin(losses) + 1]
    grown = [tree for trees in rounds for tree in trees]
    trees = Trees.join(data.bins, grown, examples.n_outputs, objective.outputs * len(rounds))
    trees = replace(trees, values=trees.values * objective.unit)
    weights = np.full(len(trees), float(params.learning_rate))
    notes = tree_notes(grown) | ({"rounds": [{"validation_loss": loss} for loss in losses]} if losses else {})
    return Fitted(Ensemble(trees, weights, objective.base, objective.link, BOOSTED), notes)


def training_loss(data: TrainingSet, objective: Objective) -> float:
    return float(np.average(objective.row_losses(np.ones(len(data), bool)), weights=data.weights))


def boost_rounds(
    data: TrainingSet, objective: Objective, params: GradientBoostingParams, run: Run
) -> tuple[list[list[Grown]], list[float]]:
    """Each round's trees and, with early stopping, its loss on the held-out rows."""
    random, n_columns, n_trees = run.random(), len(data.columns), len(objective.outputs)
    held_out = hold_out(data, params.validation_fraction if params.early_stopping else 0, random)
    row_weights = np.where(held_out, 0, np.maximum(data.weights, 1e-20)).astype(np.float32)
    n_features, learning_rows = count_of(params.max_features, n_columns), np.flatnonzero(~held_out)
    layout = lay_out(data.columns, len(data), data.bins.sizes, data.bins.categorical)
    seeds = run.random(1).bit_generator.random_raw(n_trees)
    # A round's trees go to separate threads; where it has just one, the threads share its rows.
    growers = [
        TreeGrower(
            layout,
            data.directions,
            objective.scores,
            seeds,
            params.tree_params(len(data)),
            n_features,
            threads=run.threads if n_trees == 1 else 1,
            counts_rows=bool(np.ptp(data.weights)),
        )
        for _ in range(min(run.threads, n_trees))
    ]
    features = np.arange(n_columns)
    rounds: list[list[Grown]] = []
    losses: list[float] = []

    def grow_remaining(grower: TreeGrower) -> None:
        for index in waiting:
            rounds[-1][index] = objective.grow(grower, features, index, float(params.learning_rate))

    with growers[0].thread_pool(), ThreadPoolExecutor(len(growers)) as pool:
        while len(rounds) < params.n_estimators and not has_stalled(losses, params.n_iter_no_change):
            weights = row_weights
            if params.subsample < 1:
                weights = row_weights.copy()
                weights[learning_rows] *= draw_samples(
                    len(learning_rows), float(params.subsample), False, random_state(random)
                )[0]
            if n_features < n_columns:
                features = np.flatnonzero(draw_samples(n_columns, n_features, False, random_state(random)))
            objective.begin_round(weights)
            rounds.append([None] * n_trees)  # type: ignore[list-item]
            waiting = iter(range(n_trees))
            others = [pool.submit(grow_remaining, grower) for grower in growers[1:]]
            grow_remaining(growers[0])
            for other in others:
                other.result()
            if len(learning_rows) < len(data):
                losses.append(float(np.average(objective.row_losses(held_out), weights=data.weights[held_out])))
            run.progress(len(rounds) / params.n_estimators)
    return rounds, losses


def hold_out(data: TrainingSet, share: float, random: np.random.Generator) -> Flags:
    """That share of each class, rounded down, so that no class is left without rows to learn from."""
    held_out = np.zeros(len(data), bool)
    for label in range(max(data.n_classes, 1) if share else 0):
        rows = np.flatnonzero(data.labels == label)
        held_out[random.choice(rows, int(share * len(rows)), replace=False)] = True
    return held_out


def has_stalled(losses: list[float], patience: int) -> bool:
    return bool(losses) and len(losses) - 1 - int(np.argmin(losses)) >= patience
