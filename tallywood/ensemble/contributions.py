"""How much each column moved a prediction: every tree's Shapley values, summed with the row's vote weights."""

import numpy as np

from tallywood.arrays import Floats, Integers, row_blocks
from tallywood.engine.shap import QUADRATURES, Scoring, shapley_values
from tallywood.ensemble.ensemble import Ensemble
from tallywood.ensemble.members.submodels import Panel, Stack
from tallywood.ensemble.members.trees import Trees
from tallywood.ensemble.voting.rules import Rule
from tallywood.errors import InvalidInput
from tallywood.run import in_threads

NODES_PER_TASK = 5_000_000


def count_explained_nodes(ensemble: Ensemble) -> int:
    """How many nodes explaining a row visits. Raises InvalidInput where contributions are not defined."""
    members = ensemble.members
    if isinstance(members, Trees):
        return len(members.feature)
    if isinstance(members, Panel) and all(each.link == "identity" for each in (ensemble, *members.ensembles)):
        return sum(map(count_explained_nodes, members.ensembles))
    raise _unavailable()


def _unavailable() -> InvalidInput:
    return InvalidInput(
        "Contributions need a weighted sum of plain trees on the original columns, and this model has rotated trees, "
        "other base learners, or a softmax or majority between its members and their blend. Leave out explain and read "
        "the permutation importance in its report, or train flt without rotate, random_forest, extra_trees, "
        "gradient_boosting or online_forest; adaboost, bagging and random_subspace explain too when their estimator "
        "is tree.",
        "explain_unavailable",
    )


def contributions(
    ensemble: Ensemble, matrix: Floats, outputs: Integers, rule: Rule | None = None, threads: int = 1
) -> tuple[Floats, Floats]:
    """Each row's baseline, and rows × features. They add up to the row's given output before the link."""
    n_nodes, members = count_explained_nodes(ensemble), ensemble.members
    shares = np.empty((len(matrix), matrix.shape[1] + 1))

    def explain(rows: slice) -> None:
        shares[rows] = _shares(ensemble, matrix[rows], outputs[rows], rule)
        if isinstance(members, Trees) and members.width == 1 and members.n_outputs == 2:
            # Boosting scores just one class of two, so the other is explained by its log-odds against it.
            shares[rows] -= _shares(ensemble, matrix[rows], 1 - outputs[rows], rule)

    in_threads(explain, list(row_blocks(len(matrix), n_nodes, NODES_PER_TASK)), threads)
    return shares[:, -1], shares[:, :-1]


def _shares(ensemble: Ensemble, matrix: Floats, outputs: Integers, rule: Rule | None) -> Floats:
    members, weights, _ = ensemble.ballot(matrix, rule)
    if isinstance(members, Trees):
        scoring = Scoring(members.starts, members.test, members.cover, members.values, members.outputs)
        codes, weights = members.bins.columns(matrix), np.array(weights, np.float64, order="C")
        shares = shapley_values(members.routes, scoring, codes, weights, outputs.astype(np.int64), QUADRATURES)
    elif isinstance(members, Panel):
        weights = weights * members.coefficients if isinstance(members, Stack) else weights
        shares = np.zeros((len(matrix), matrix.shape[1] + 1))
        for member, its_weights in zip(members.ensembles, weights.T, strict=True):
            shares += its_weights[:, None] * _shares(member, matrix, outputs, None)
    else:
        raise _unavailable()
    shares[:, -1] += ensemble.base[outputs]
    return shares
