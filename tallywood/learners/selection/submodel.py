"""What voting, stacking and auto share: naming, fitting and scoring whole models."""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from tallywood.arrays import Floats
from tallywood.ensemble.ensemble import Ensemble
from tallywood.learners.algorithm import Algorithm, Fitted, Params, check_choice, parse_params
from tallywood.learners.base.params import BaseLearnerParams, fitting_estimators
from tallywood.learners.tree_ensembles import TREE_ENSEMBLES
from tallywood.metrics import METRICS, Outcomes, choose_metric
from tallywood.run import Run
from tallywood.tables.preparing.examples import Examples


class SingleParams(BaseLearnerParams):
    def tree_count(self, n_classes: int) -> int:
        return 1


def fit_single(examples: Examples, params: SingleParams, run: Run) -> Fitted:
    trainer = params.resolved(examples.n_features, examples.n_classes).trainer(examples, run.threads)
    pieces = [trainer.fit(trainer.weights, run.random())]
    ensemble = Ensemble(trainer.join(pieces), np.ones(1), np.zeros(examples.n_outputs), "identity", "soft")
    return Fitted(ensemble, trainer.notes(pieces))


class Submodel(BaseModel):
    """An algorithm with its parameters, as one model among others."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    algorithm: Annotated[str, Field(max_length=50)]
    """Any algorithm, or one of the base learners: tree, model_tree, naive_bayes, linear, svm, pls."""
    params: dict[str, Any] = {}

    def algorithms(self) -> dict[str, Algorithm]:
        return TREE_ENSEMBLES

    def parsed(self, n_classes: int) -> tuple[Algorithm, Params]:
        known = self.algorithms()
        check_choice("algorithm", self.algorithm, [*known, *fitting_estimators(n_classes)], n_classes)
        if algorithm := known.get(self.algorithm):
            return algorithm, parse_params(algorithm, self.params)
        check_choice("estimator", self.params.get("estimator", self.algorithm), [self.algorithm], n_classes)
        single = Algorithm(self.algorithm, "One base learner.", SingleParams, fit_single)
        return single, parse_params(single, self.params | {"estimator": self.algorithm})

    def fit(self, examples: Examples, run: Run) -> Fitted:
        algorithm, params = self.parsed(examples.n_classes)
        return algorithm.fit(examples, params, run)


def shared_notes(fitted: Sequence[Fitted], weights: Floats) -> dict[str, Any]:
    """The features' shares of the fall in impurity, averaged over the members that have trees."""
    falls = [(weight, each.notes.get("impurity_decrease")) for weight, each in zip(weights, fitted, strict=True)]
    shares = [weight * np.array(fall) / (sum(fall) or 1) for weight, fall in falls if fall]
    return {"impurity_decrease": np.sum(shares, axis=0).tolist()} if shares else {}


def score_submodels(unseen: Examples, predictions: Floats) -> tuple[Floats, int]:
    """Each member's accuracy or RMSE, and the best by the headline metric. The task's default metric breaks a tie."""
    members = [Outcomes(unseen.target, each, unseen.weights) for each in predictions.swapaxes(0, 1)]
    plain, proper = METRICS["accuracy" if unseen.n_classes else "rmse"], choose_metric(None, unseen.n_classes)
    losses = [(unseen.metric.loss(each), proper.loss(each)) for each in members]
    return np.array([plain.score(each) for each in members]), min(range(len(members)), key=losses.__getitem__)
