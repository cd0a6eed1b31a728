"""Voting and stacking (Wolpert 1992; Breiman 1996): models of different kinds, with given or with learnt weights.

Either can be a member of the other, so they share a module.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field

from tallywood.arrays import Floats
from tallywood.ensemble.ensemble import Ensemble
from tallywood.ensemble.members.submodels import Stack, Submodels, evidence
from tallywood.ensemble.voting.rules import DYNAMIC_RULES, STACKED, check_veto
from tallywood.errors import InvalidInput
from tallywood.learners.algorithm import Algorithm, Fitted, Params
from tallywood.learners.base.trainer import one_blas_thread
from tallywood.learners.base.tree import Count, unit_weights
from tallywood.learners.calibration import softmax_regression
from tallywood.learners.monotonic import MonotonicParams
from tallywood.learners.selection import auto
from tallywood.learners.selection.submodel import Submodel, score_submodels, shared_notes
from tallywood.learners.tree_ensembles import TREE_ENSEMBLES
from tallywood.learners.voting_rule import VotingParams, with_voting_rule
from tallywood.run import Run
from tallywood.splits.splitter import Splitter, on_folds, tested_rows
from tallywood.tables.preparing.examples import Examples

MOST_MEMBERS = 20
PENALTY = 5.0
"""Pulls the coefficients for classes toward an equal say where rows are few."""


class Member(Submodel):
    """An algorithm with its parameters, as one model among others."""

    def algorithms(self) -> dict[str, Algorithm]:
        return TREE_ENSEMBLES | SELECTING

    def resolved(self, n_features: int, n_classes: int, n_estimators: int | None) -> "Member":
        params = self.parsed(n_classes)[1]
        if isinstance(params, CombiningParams) and any(each.combines(n_classes) for each in params.estimators):
            raise InvalidInput("Voting and stacking nest two deep at most. Give this member plain algorithms.")
        if isinstance(params, MonotonicParams) and params.constraints:
            raise InvalidInput("monotonic_cst on a member would not bind the others. Use auto, which takes it for all.")
        if params.class_weight is not None:
            raise InvalidInput("class_weight belongs to the whole model. Give it beside `estimators`.")
        if n_estimators and "n_estimators" in type(params).model_fields:
            params = params.unless_given(n_estimators=n_estimators)
        if n_classes and "calibrate" in type(params).model_fields:
            # A softmax between a forest and the blend would leave the blend without contributions.
            params = params.unless_given(calibrate=False)
        return Member(algorithm=self.algorithm, params=params.resolved(n_features, n_classes).model_dump(mode="json"))

    def combines(self, n_classes: int) -> bool:
        return isinstance(self.parsed(n_classes)[1], CombiningParams)


def _by_name(member: object) -> object:
    return {"algorithm": member} if isinstance(member, str) else member


NamedMember = Annotated[Member, BeforeValidator(_by_name, json_schema_input_type=Member | str)]
DEFAULT_MEMBERS = [Member(algorithm=name) for name in ("random_forest", "gradient_boosting", "linear")]


class CombiningParams(Params):
    estimators: Annotated[list[NamedMember], Field(min_length=2, max_length=MOST_MEMBERS)] = DEFAULT_MEMBERS
    """The members: each the name of an algorithm or a base learner, or an object with `algorithm` and `params`."""
    n_estimators: Count | None = None
    """For each member that is an ensemble and does not set its own."""

    def resolved(self, n_features: int, n_classes: int) -> Self:
        members = []
        for place, member in enumerate(self.estimators):
            try:
                members.append(member.resolved(n_features, n_classes, self.n_estimators))
            except InvalidInput as error:
                raise InvalidInput(f"In estimators[{place}]: {error.detail}", "invalid_params", error.faults) from error
        params = self.model_copy(update={"estimators": members})
        return super(CombiningParams, params).resolved(n_features, n_classes)

    def tree_count(self, n_classes: int) -> int:
        return sum(member.parsed(n_classes)[1].tree_count(n_classes) for member in self.estimators)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(member.algorithm for member in self.estimators)

    def fit_members(self, examples: Examples, run: Run, places: Sequence[int] | None = None) -> list[Fitted]:
        """All of the members or some, in turn. Each has a seed of its own, so two of one kind differ."""
        places, fitted = places or range(len(self.estimators)), []
        for done, place in enumerate(places):
            part = run.part(done / len(places), (done + 1) / len(places))
            seed = int(run.random(place).integers(2**62))
            fitted.append(self.estimators[place].fit(examples, replace(part, seed=seed)))
        return fitted


class VotingEnsembleParams(CombiningParams, VotingParams):
    weights: list[Annotated[float, Field(ge=0, le=1e100)]] | None = None
    """One for each member, in any unit. By default they are equal."""

    def resolved(self, n_features: int, n_classes: int) -> Self:
        count = len(self.estimators)
        if self.weights is not None and (len(self.weights) != count or not any(self.weights)):
            raise InvalidInput(f"weights needs {count} numbers, one for each member and not all 0.", "invalid_params")
        if self.weights and self.voting in ("weighted", *DYNAMIC_RULES):
            raise InvalidInput(
                f'The voting rule "{self.voting}" finds its own weights. Leave out weights, or use "soft".',
                "invalid_params",
            )
        check_veto(self.voting, self.veto_class is not None, self.veto_votes, count)
        return super().resolved(n_features, n_classes)


@with_voting_rule
def fit_voting(examples: Examples, params: VotingEnsembleParams, run: Run) -> Fitted:
    params = params.resolved(examples.n_features, examples.n_classes)
    fitted = params.fit_members(examples, run)
    submodels = Submodels(params.names, tuple(each.ensemble for each in fitted))
    weights = np.array(params.weights or [1.0] * len(submodels))
    weights /= weights.sum()
    ensemble = Ensemble(submodels, weights, np.zeros(examples.n_outputs), "identity", params.voting)
    return Fitted(ensemble, shared_notes(fitted, weights))


class StackingParams(CombiningParams):
    combiner: Literal["linear", "select_best"] = "linear"
    """`linear` gives each member a coefficient of 0 or more. `select_best` keeps only the best member."""
    cv: Annotated[int, Field(ge=2, le=10)] = 5
    """How many folds make the predictions that the combiner learns from."""

    def tree_count(self, n_classes: int) -> int:
        return super().tree_count(n_classes) * (self.cv + 1)


def fit_stacking(examples: Examples, params: StackingParams, run: Run) -> Fitted:
    params = params.resolved(examples.n_features, examples.n_classes)
    share = params.cv / (params.cv + 1)
    unseen, predictions = out_of_fold(examples, params, run.part(0, share))
    scores, best = score_submodels(unseen, predictions)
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


def weigh_values(unseen: Examples, predictions: Floats) -> tuple[Floats, Floats]:
    """Least squares with no negative coefficient."""
    from sklearn.linear_model import LinearRegression

    unit = np.abs(unseen.target).max() or 1.0
    line = LinearRegression(positive=True).fit(predictions[:, :, 0] / unit, unseen.target / unit, unseen.weights)
    return line.coef_, np.array([line.intercept_ * unit])


def weigh_classes(unseen: Examples, predictions: Floats) -> tuple[Floats, Floats]:
    """Logistic regression on the members' log probabilities, each member having one coefficient for all classes."""
    n_members = predictions.shape[1]
    return softmax_regression(evidence(predictions), unseen, np.full(n_members, 1 / n_members), PENALTY)


SELECTING = {
    algorithm.name: algorithm
    for algorithm in [
        Algorithm(
            "voting",
            "Models of different kinds, averaged equally or with given weights.",
            VotingEnsembleParams,
            fit_voting,
        ),
        Algorithm(
            "stacking",
            "Models of different kinds, weighed by how well they predict rows that they did not train on.",
            StackingParams,
            fit_stacking,
        ),
        Algorithm(
            "auto",
            "Tries boosting, forests and a linear model on held-out rows, and keeps the best blend. The most accurate.",
            auto.AutoParams,
            auto.fit,
        ),
    ]
}
