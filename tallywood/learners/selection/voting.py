"""Voting: models of different kinds, averaged equally or with given weights. Stacking shares its list of members."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from tallywood.arrays import Floats
from tallywood.ensemble.ensemble import Ensemble
from tallywood.ensemble.members.submodels import Panel
from tallywood.ensemble.voting.rules import DYNAMIC_RULES, check_veto
from tallywood.errors import InvalidInput
from tallywood.learners.algorithm import Algorithm, Fitted, Params, check_choice, parse_params
from tallywood.learners.base.params import BaseLearnerParams, fitting_estimators
from tallywood.learners.base.tree import Count
from tallywood.learners.voting_rule import VotingParams, voted
from tallywood.run import Run
from tallywood.tables.examples import Examples

MOST_MEMBERS = 20


class SingleParams(BaseLearnerParams):
    def tree_count(self, n_classes: int) -> int:
        return 1


def fit_single(examples: Examples, params: SingleParams, run: Run) -> Fitted:
    trainer = params.resolved(examples.n_features, examples.n_classes).trainer(examples, run.threads)
    pieces = [trainer.fit(trainer.weights, run.random())]
    ensemble = Ensemble(trainer.join(pieces), np.ones(1), np.zeros(examples.n_outputs), "identity", "soft")
    return Fitted(ensemble, trainer.notes(pieces))


class Member(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    algorithm: Annotated[str, Field(max_length=50)]
    """Any algorithm, or one of the base learners: tree, model_tree, naive_bayes, linear, svm, pls."""
    params: dict[str, Any] = {}

    def parsed(self, n_classes: int) -> tuple[Algorithm, Params]:
        # The catalog lists voting and stacking themselves, so it cannot be imported before them.
        from tallywood.learners.catalog import ALGORITHMS

        check_choice("algorithm", self.algorithm, [*ALGORITHMS, *fitting_estimators(n_classes)], n_classes)
        if algorithm := ALGORITHMS.get(self.algorithm):
            return algorithm, parse_params(algorithm, self.params)
        check_choice("estimator", self.params.get("estimator", self.algorithm), [self.algorithm], n_classes)
        single = Algorithm(self.algorithm, "One base learner.", SingleParams, fit_single)
        return single, parse_params(single, self.params | {"estimator": self.algorithm})

    def resolved(self, n_features: int, n_classes: int, n_estimators: int | None) -> "Member":
        params = self.parsed(n_classes)[1]
        if isinstance(params, CommitteeParams) and any(each.is_committee(n_classes) for each in params.estimators):
            raise InvalidInput("Voting and stacking nest two deep at most. Give this member plain algorithms.")
        if n_estimators and "n_estimators" in type(params).model_fields:
            params = params.unless_given(n_estimators=n_estimators)
        return Member(algorithm=self.algorithm, params=params.resolved(n_features, n_classes).model_dump(mode="json"))

    def is_committee(self, n_classes: int) -> bool:
        return isinstance(self.parsed(n_classes)[1], CommitteeParams)

    def fit(self, examples: Examples, run: Run) -> Fitted:
        algorithm, params = self.parsed(examples.n_classes)
        return algorithm.fit(examples, params, run)


def _by_name(member: object) -> object:
    return {"algorithm": member} if isinstance(member, str) else member


NamedMember = Annotated[Member, BeforeValidator(_by_name, json_schema_input_type=Member | str)]
DEFAULT_MEMBERS = [Member(algorithm=name) for name in ("random_forest", "gradient_boosting", "linear")]


class CommitteeParams(Params):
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
        return super(CommitteeParams, params).resolved(n_features, n_classes)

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


def shared_notes(fitted: Sequence[Fitted], weights: Floats) -> dict[str, Any]:
    """The features' shares of the fall in impurity, averaged over the members that have trees."""
    falls = [(weight, each.notes.get("impurity_decrease")) for weight, each in zip(weights, fitted, strict=True)]
    shares = [weight * np.array(fall) / (sum(fall) or 1) for weight, fall in falls if fall]
    return {"impurity_decrease": np.sum(shares, axis=0).tolist()} if shares else {}


class PanelParams(CommitteeParams, VotingParams):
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


@voted
def fit(examples: Examples, params: PanelParams, run: Run) -> Fitted:
    params = params.resolved(examples.n_features, examples.n_classes)
    fitted = params.fit_members(examples, run)
    panel = Panel(params.names, tuple(each.ensemble for each in fitted))
    weights = np.array(params.weights or [1.0] * len(panel))
    weights /= weights.sum()
    ensemble = Ensemble(panel, weights, np.zeros(examples.n_outputs), "identity", params.voting)
    return Fitted(ensemble, shared_notes(fitted, weights))
