"""Stacking (Wolpert 1992; Breiman 1996): models of different kinds, weighed by how they predict rows new to them."""

from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from tallywood.arrays import Floats
from tallywood.ensemble.ensemble import Ensemble
from tallywood.ensemble.members.submodels import Stack, evidence
from tallywood.ensemble.voting.rules import STACKED
from tallywood.errors import InvalidInput
from tallywood.learners.algorithm import Fitted
from tallywood.learners.base.trainer import one_blas_thread
from tallywood.learners.base.tree import unit_weights
from tallywood.learners.selection.voting import CommitteeParams, shared_notes
from tallywood.run import Run
from tallywood.splits.splitter import Splitter, on_folds, tested_rows
from tallywood.tables.examples import Examples

PENALTY = 5.0
"""Pulls the coefficients for classes toward an equal say, and the intercepts toward 0, where rows are few."""
LEAST_COEFFICIENT = 1e-9
"""Above 0, so that every member's scores still show the class that it voted for."""


class StackingParams(CommitteeParams):
    combiner: Literal["linear", "select_best"] = "linear"
    """`linear` gives each member a coefficient of 0 or more. `select_best` keeps only the best member."""
    cv: Annotated[int, Field(ge=2, le=10)] = 5
    """How many folds make the predictions that the combiner learns from."""

    def tree_count(self, n_classes: int) -> int:
        return super().tree_count(n_classes) * (self.cv + 1)


def fit(examples: Examples, params: StackingParams, run: Run) -> Fitted:
    params = params.resolved(examples.n_features, examples.n_classes)
    share = params.cv / (params.cv + 1)
    unseen, predictions = out_of_fold(examples, params, run.part(0, share))
    scores, best = judge(unseen, predictions)
    metric = "accuracy" if examples.n_classes else "rmse"
    members = [{"algorithm": name, metric: score} for name, score in zip(params.names, scores.tolist(), strict=True)]
    notes = {"combiner": params.combiner, "members": members, "best_member": best}
    if params.combiner == "select_best":
        (winner,) = params.fit_members(examples, run.part(share, 1), [best])
        return replace(winner, notes=winner.notes | {"stack": notes})

    with one_blas_thread():
        coefficients, base = (weigh_classes if examples.n_classes else weigh_values)(unseen, predictions)
    notes["members"] = [each | {"coefficient": c} for each, c in zip(members, coefficients.tolist(), strict=True)]
    fitted = params.fit_members(examples, run.part(share, 1))
    stack = Stack(params.names, tuple(each.ensemble for each in fitted), coefficients, best)
    ensemble = Ensemble(stack, np.ones(len(stack)), base, "softmax" if examples.n_classes else "identity", STACKED)
    return Fitted(ensemble, shared_notes(fitted, coefficients) | {"stack": notes | {"intercepts": base.tolist()}})


def out_of_fold(examples: Examples, params: StackingParams, run: Run) -> tuple[Examples, Floats]:
    """Rows, and rows × members × outputs from members that saw neither a row, nor a copy of it, nor its group."""
    folds = Splitter.of(examples).split("cross_validation", run.random(), params.cv).folds
    if not folds:
        raise InvalidInput(
            "Stacking needs rows that its members did not train on, and these are all of one group. "
            'Train on more groups, or use the algorithm "voting".',
            "too_few_rows",
        )

    def predict_fold(learnt: Examples, unseen: Examples, share: Run) -> Floats:
        fitted = params.fit_members(learnt, share)
        return np.stack([each.ensemble.predict(unseen.matrix, threads=share.threads) for each in fitted], axis=1)

    tested = examples.take(tested_rows(folds))
    predictions = np.concatenate(on_folds(predict_fold, examples, folds, run))
    return replace(tested, weights=unit_weights(tested.weights)), predictions


def judge(unseen: Examples, predictions: Floats) -> tuple[Floats, int]:
    """Each member's accuracy or RMSE, and the best one. Of equally accurate ones, the surest of the truth wins."""

    def mean(per_row: np.ndarray) -> Floats:
        return np.average(per_row, axis=0, weights=unseen.weights)

    if not unseen.n_classes:
        errors = np.sqrt(mean((predictions[:, :, 0] - unseen.target[:, None]) ** 2))
        return errors, int(errors.argmin())
    accuracy = mean(predictions.argmax(axis=2) == unseen.target[:, None])
    belief = mean(evidence(predictions)[np.arange(len(unseen)), :, unseen.target.astype(np.int64)])
    return accuracy, int(np.lexsort((-belief, -accuracy))[0])


def weigh_values(unseen: Examples, predictions: Floats) -> tuple[Floats, Floats]:
    """Least squares with no negative coefficient."""
    from sklearn.linear_model import LinearRegression

    unit = np.abs(unseen.target).max() or 1.0
    line = LinearRegression(positive=True).fit(predictions[:, :, 0] / unit, unseen.target / unit, unseen.weights)
    return line.coef_, np.array([line.intercept_ * unit])


def weigh_classes(unseen: Examples, predictions: Floats) -> tuple[Floats, Floats]:
    """Logistic regression on the members' log probabilities, each member having one coefficient for all classes."""
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    logs, (n_rows, n_members, n_classes) = evidence(predictions), predictions.shape
    truth = np.arange(n_rows), unseen.target.astype(np.int64)
    equal = np.concatenate([np.full(n_members, 1 / n_members), np.zeros(n_classes)])

    def loss_and_slopes(point: Floats) -> tuple[float, Floats]:
        fitted = log_softmax(point[:n_members] @ logs + point[n_members:], axis=1)
        excess = np.exp(fitted)
        excess[truth] -= 1
        excess *= unseen.weights[:, None]
        slopes = np.concatenate([np.einsum("rmc,rc->m", logs, excess), excess.sum(axis=0)])
        loss = PENALTY / 2 * ((point - equal) ** 2).sum() - unseen.weights @ fitted[truth]
        return loss / n_rows, (slopes + PENALTY * (point - equal)) / n_rows

    bounds = [(LEAST_COEFFICIENT, None)] * n_members + [(None, None)] * n_classes
    point = minimize(loss_and_slopes, equal, jac=True, bounds=bounds, method="L-BFGS-B").x
    return point[:n_members].copy(), point[n_members:].copy()
