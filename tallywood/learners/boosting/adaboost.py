"""AdaBoost: SAMME for classes (Zhu et al. 2009) and AdaBoost.R2 for regression (Drucker 1997)."""

from dataclasses import replace
from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field

from tallywood.arrays import Floats
from tallywood.ensemble.ensemble import Ensemble
from tallywood.ensemble.voting.rules import BOOSTED
from tallywood.learners.algorithm import Fitted
from tallywood.learners.base.params import BaseLearnerParams
from tallywood.learners.base.trainer import Piece, Trainer
from tallywood.learners.base.tree import Count
from tallywood.learners.calibration import (
    FEWEST_MEMBERS_CALIBRATED,
    PILOT_ROWS,
    fit_scaling,
    pilot_folds,
    run_pilots,
    unseen_rows,
)
from tallywood.run import Run
from tallywood.tables.preparing.examples import Examples

PERFECT_ERROR = 1e-10
"""What a round without mistakes counts as, to keep its weight finite."""


class AdaBoostParams(BaseLearnerParams):
    n_estimators: Count = 100
    """Rounds at most. A perfect round, or one no better than chance, ends training."""
    learning_rate: Annotated[float, Field(gt=0, le=10)] | None = None
    """Scales each round's weight. By default 1, or 0.1 for regression, where a few noisy rows soon take over."""
    max_depth: Count | None = None
    """By default 2 for up to three classes, up to 14 for more, and 12 for regression."""
    min_samples_leaf: Count = 1
    """The fewest distinct rows in a leaf. With the default depth for four or more classes, 2."""
    sampling: Literal["reweighting", "resampling"] | None = None
    """Train on weighted rows, or on rows drawn by weight. By default the first for classes, else the second."""
    loss: Literal["linear", "square", "exponential"] = "linear"
    """For regression: how a row's error, as a share of the largest, raises its weight."""
    calibrate: bool | None = None
    """Let held-out rows choose how sure the vote is. By default with 20 rounds or more."""
    voting: Literal["boosted"] = "boosted"
    """Boosted members correct one another, so no other rule fits."""

    def resolved(self, n_features: int, n_classes: int) -> Self:
        depth = min(max(2 * n_classes - 4, 2), 14) if n_classes else 12
        params = self.with_defaults(
            max_depth=None if self.max_leaf_nodes or not self.takes("max_depth") else depth,
            sampling="reweighting" if n_classes else "resampling",
            learning_rate=1.0 if n_classes else 0.1,
            calibrate=self.n_estimators >= FEWEST_MEMBERS_CALIBRATED,
        )
        if n_classes > 3 and params.max_depth != self.max_depth:
            # On a small table a deep tree would be perfect, and its round the only one.
            params = params.unless_given(min_samples_leaf=2)
        return BaseLearnerParams.resolved(params, n_features, n_classes)

    def tree_count(self, n_classes: int) -> int:
        return self.n_estimators


class Round(NamedTuple):
    error: float
    weight: float


def fit(examples: Examples, params: AdaBoostParams, run: Run) -> Fitted:
    params = params.resolved(examples.n_features, examples.n_classes)
    if not params.calibrate or not (folds := pilot_folds(examples, PILOT_ROWS, run)):
        return fit_uncalibrated(examples, params, run)

    def pilot(learnt: Examples, unseen: Examples, share: Run) -> Floats:
        ensemble = fit_uncalibrated(learnt, params, share).ensemble
        return ensemble.members.total(unseen.matrix, ensemble.weights[None])

    scale, base = fit_scaling(run_pilots(pilot, folds, run.part(0, 0.5)), unseen_rows(folds), examples)
    fitted = fit_uncalibrated(examples, params, run.part(0.5, 1))
    return replace(fitted, ensemble=replace(fitted.ensemble, weights=scale * fitted.ensemble.weights, base=base))


def fit_uncalibrated(examples: Examples, params: AdaBoostParams, run: Run) -> Fitted:
    trainer = params.trainer(examples, run.threads)
    pieces, rounds = boost(trainer, params, run)
    members = trainer.join(pieces)
    weights, base = np.array([each.weight for each in rounds]), np.zeros(examples.n_outputs)
    if examples.n_classes:
        ensemble = Ensemble(
            members.hardened(), weights * sharpness(weights, examples.n_classes), base, "softmax", BOOSTED
        )
    else:
        ensemble = Ensemble(members, weights / weights.sum(), base, "identity", BOOSTED)
    return Fitted(ensemble, trainer.notes(pieces) | {"rounds": [each._asdict() for each in rounds]})


def boost(trainer: Trainer[Piece], params: AdaBoostParams, run: Run) -> tuple[list[Piece], list[Round]]:
    examples, weights = trainer.examples, trainer.weights
    n_rows, n_classes, random = len(examples), examples.n_classes, run.random()
    chance_error = 1 - 1 / n_classes if n_classes else 0.5
    members: list[Piece] = []
    rounds: list[Round] = []
    while len(rounds) < params.n_estimators:
        drawn = (
            random.multinomial(n_rows, weights / n_rows).astype(np.float64)
            if params.sampling == "resampling"
            else weights
        )
        member = trainer.fit(drawn, random)
        answers = trainer.answers(member)
        losses = answers != examples.target if n_classes else relative_losses(answers - examples.target, params.loss)
        error = float((weights * losses).sum() / n_rows)
        if error >= chance_error - 1e-12:
            # Even a useless first member beats having no model.
            return (members, rounds) if rounds else ([member], [Round(error, PERFECT_ERROR)])
        odds = (1 - error) / max(error, PERFECT_ERROR) * max(n_classes - 1, 1)
        members.append(member)
        rounds.append(Round(error, float(np.log(odds) * params.learning_rate)))
        if error == 0:
            break
        weights = weights * np.exp(rounds[-1].weight * (losses - 1.0))
        weights = np.maximum(weights * (n_rows / weights.sum()), 1e-100)
        run.progress(len(rounds) / params.n_estimators)
    return members, rounds


def relative_losses(residuals: Floats, loss: str) -> Floats:
    shares = np.abs(residuals)
    shares /= shares.max() or 1.0
    return shares if loss == "linear" else shares**2 if loss == "square" else 1 - np.exp(-shares)


def sharpness(weights: Floats, n_classes: int) -> float:
    """What the summed weights are scaled by before the softmax.

    Unscaled, they are the log odds that SAMME estimates, which suits shallow members. Deep ones soon fit their
    training rows and earn weights that would make every answer certain, so a unanimous vote's odds are capped.
    """
    return min(1.0, float((8 + 4 * np.log(n_classes)) / weights.sum()))
