"""AdaBoost: SAMME for classes (Zhu et al. 2009) and AdaBoost.R2 for regression (Drucker 1997)."""

from collections.abc import Callable
from typing import Annotated, Literal, NamedTuple, Self, TypeVar

import numpy as np
from pydantic import Field

from tallywood.arrays import Floats
from tallywood.engine.nodes import LEAF, Grown
from tallywood.ensemble.ensemble import Ensemble
from tallywood.ensemble.trees import Trees
from tallywood.ensemble.voting import BOOSTED
from tallywood.learners.recipe import Fitted, tree_notes
from tallywood.learners.tree import Count, TrainingSet, TreeParams
from tallywood.run import Run
from tallywood.tables.examples import Examples

Member = TypeVar("Member")
PERFECT_ERROR = 1e-10
"""What a round without mistakes counts as, to keep its weight finite."""


class AdaBoostParams(TreeParams):
    n_estimators: Count = 100
    """Rounds at most. A perfect round, or one no better than chance, ends training."""
    learning_rate: Annotated[float, Field(gt=0, le=10)] = 1.0
    """Scales each round's weight."""
    max_depth: Count | None = None
    """By default 2 for two classes, deeper for more, and 8 for regression. Give a large one for full trees."""
    sampling: Literal["reweighting", "resampling"] | None = None
    """Train on weighted rows, or on rows drawn by weight. By default the first for classes, else the second."""
    loss: Literal["linear", "square", "exponential"] = "linear"
    """For regression: how a row's error, as a share of the largest, raises its weight."""
    voting: Literal["boosted"] = "boosted"
    """Boosted members correct one another, so no other rule fits."""

    def resolved(self, n_features: int, n_classes: int) -> Self:
        depth = 2 if n_classes == 2 else min(2 + 2 * (n_classes - 1).bit_length(), 14) if n_classes else 8
        params = self.with_defaults(
            max_depth=None if self.max_leaf_nodes else depth, sampling="reweighting" if n_classes else "resampling"
        )
        return TreeParams.resolved(params, n_features, n_classes)

    def tree_count(self, n_classes: int) -> int:
        return self.n_estimators


class Round(NamedTuple):
    error: float
    weight: float


def fit(examples: Examples, params: AdaBoostParams, run: Run) -> Fitted:
    params = params.resolved(examples.n_features, examples.n_classes)
    data = TrainingSet.of(examples, run.threads)

    def weak_tree(weights: Floats, random: np.random.Generator) -> tuple[Grown, Floats]:
        grown = data.grow(weights, params, random)
        tree = Trees.join(data.bins, [grown], examples.n_outputs)
        leaves = np.flatnonzero(tree.feature == LEAF)
        answers, scores = np.zeros(len(tree.feature)), tree.node_scores(leaves)
        answers[leaves] = scores.argmax(axis=1) if examples.n_classes else scores[:, 0]
        return grown, answers.take(tree.leaves_of_codes(data.columns, len(data))[:, 0])

    grown, rounds = boost(examples, data.weights, weak_tree, params, run)
    trees = Trees.join(data.bins, grown, examples.n_outputs)
    weights, base = np.array([each.weight for each in rounds]), np.zeros(examples.n_outputs)
    if examples.n_classes:
        ensemble = Ensemble(
            trees.hardened(), weights * sharpness(weights, examples.n_classes), base, "softmax", BOOSTED
        )
    else:
        ensemble = Ensemble(trees, weights / weights.sum(), base, "identity", BOOSTED)
    return Fitted(ensemble, tree_notes(grown) | {"rounds": [each._asdict() for each in rounds]})


def boost(
    examples: Examples,
    weights: Floats,
    learn: Callable[[Floats, np.random.Generator], tuple[Member, Floats]],
    params: AdaBoostParams,
    run: Run,
) -> tuple[list[Member], list[Round]]:
    """`learn` fits a member to rows of mean weight 1, and gives its answer for every row."""
    n_rows, n_classes, random = len(examples), examples.n_classes, run.random()
    chance_error = 1 - 1 / n_classes if n_classes else 0.5
    members: list[Member] = []
    rounds: list[Round] = []
    while len(rounds) < params.n_estimators:
        drawn = (
            random.multinomial(n_rows, weights / n_rows).astype(np.float64)
            if params.sampling == "resampling"
            else weights
        )
        member, answers = learn(drawn, random)
        losses = answers != examples.target if n_classes else relative_losses(answers - examples.target, params.loss)
        error = float((weights * losses).sum() / n_rows)
        if error >= chance_error - 1e-12:
            # Even a useless first member beats having no model.
            return (members, rounds) if rounds else ([member], [Round(error, PERFECT_ERROR)])
        odds = (1 - error) / max(error, PERFECT_ERROR) * max(n_classes - 1, 1)
        members.append(member)
        rounds.append(Round(error, params.learning_rate * float(np.log(odds))))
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
    return 1.0
