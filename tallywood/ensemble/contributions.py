"""How much each column moved a prediction: every tree's Shapley values, summed with the row's vote weights."""

import numpy as np

from tallywood.arrays import Floats, Integers
from tallywood.engine.explain import QUADRATURES, Scoring, shapley_values
from tallywood.ensemble.blocks import row_blocks
from tallywood.ensemble.ensemble import Ensemble
from tallywood.ensemble.trees import Trees
from tallywood.ensemble.voting import Rule
from tallywood.errors import InvalidInput
from tallywood.run import in_threads

NODES_PER_TASK = 5_000_000


def explained_trees(ensemble: Ensemble) -> Trees:
    if not isinstance(ensemble.members, Trees):
        raise InvalidInput(
            "Contributions need plain trees on the original columns, and this model has rotated trees, other base "
            "learners or a blend of models. Leave out explain and read the permutation importance in its report, or "
            "train flt without rotate, random_forest, extra_trees, gradient_boosting or online_forest; adaboost, "
            "bagging and random_subspace explain too when their estimator is tree.",
            "explain_unavailable",
        )
    return ensemble.members


def contributions(
    ensemble: Ensemble, matrix: Floats, outputs: Integers, rule: Rule | None = None, threads: int = 1
) -> tuple[Floats, Floats]:
    """Each row's baseline, and rows × features. They add up to the row's given output before the link."""
    trees = explained_trees(ensemble)
    shares = np.empty((len(matrix), matrix.shape[1] + 1))

    def explain(rows: slice) -> None:
        shares[rows] = _shares(ensemble, matrix[rows], outputs[rows], rule)
        if trees.width == 1 and trees.n_outputs == 2:
            # Boosting scores just one class of two, so the other is explained by its log-odds against it.
            shares[rows] -= _shares(ensemble, matrix[rows], 1 - outputs[rows], rule)

    in_threads(explain, list(row_blocks(len(matrix), len(trees.feature), NODES_PER_TASK)), threads)
    return shares[:, -1], shares[:, :-1]


def _shares(ensemble: Ensemble, matrix: Floats, outputs: Integers, rule: Rule | None) -> Floats:
    trees, weights, _ = ensemble.ballot(matrix, rule)
    assert isinstance(trees, Trees)
    scoring = Scoring(trees.starts, trees.test, trees.cover, trees.values, trees.outputs)
    codes, weights = trees.bins.columns(matrix), np.array(weights, np.float64, order="C")
    shares = shapley_values(trees.routes, scoring, codes, weights, outputs.astype(np.int64), QUADRATURES)
    shares[:, -1] += ensemble.base[outputs]
    return shares
