"""Bagging (Breiman 1996) and random subspaces (Ho 1998): any kind of member, on a sample of the rows or the columns."""

from typing import Self

import numpy as np

from tallywood.arrays import Integers
from tallywood.errors import InvalidInput
from tallywood.learners.algorithm import Fitted
from tallywood.learners.base.params import BaseLearnerParams
from tallywood.learners.base.tree import Count, FeatureCount
from tallywood.learners.forests.random_forest import ForestParams, fit_on_samples
from tallywood.learners.forests.shrinkage import with_calibration
from tallywood.learners.voting_rule import with_voting_rule
from tallywood.run import Run
from tallywood.tables.preparing.examples import Examples

FEW_MEMBERS = 10


class MixedForestParams(ForestParams, BaseLearnerParams):
    n_estimators: Count = 100
    """How many members. If left out, 10 unless they are plain trees: the others are steadier, and slower to fit."""

    def resolved(self, n_features: int, n_classes: int) -> Self:
        params = self if self.estimator == "tree" else self.unless_given(n_estimators=FEW_MEMBERS)
        if not params.can_shrink() and params.shrinkage:
            raise InvalidInput('shrinkage needs the estimator "tree". Leave it out.', "invalid_params")
        return super(MixedForestParams, params).resolved(n_features, n_classes)

    def can_shrink(self) -> bool:
        return self.estimator == "tree"


class SubspaceParams(MixedForestParams):
    bootstrap: bool = False
    """Draw each member's rows with replacement."""
    max_features: FeatureCount | None = 0.5
    """Columns drawn for each member: a count, a share, `sqrt` or `log2`. A tree tries all of its own at each node."""
    bootstrap_features: bool = False
    """Draw each member's columns with replacement."""

    def takes(self, name: str) -> bool:
        return name == "max_features" or super().takes(name)


class BaggingParams(SubspaceParams):
    bootstrap: bool = True
    """Draw each member's rows with replacement."""
    max_features: FeatureCount | None = 1.0
    """Columns drawn for each member: a count, a share, `sqrt` or `log2`. A tree tries all of its own at each node."""
    disjoint: bool = False
    """Deal the rows out in equal chunks, one to each member (10 unless told), in place of a bootstrap."""

    def resolved(self, n_features: int, n_classes: int) -> Self:
        params = self.unless_given(bootstrap=False, n_estimators=FEW_MEMBERS) if self.disjoint else self
        if params.disjoint and (params.bootstrap or params.max_samples):
            raise InvalidInput(
                "Disjoint chunks use each row once. Leave out bootstrap and max_samples, or set disjoint to false.",
                "invalid_params",
            )
        return super(BaggingParams, params).resolved(n_features, n_classes)

    def samples(self, n_rows: int, run: Run, trees: range) -> Integers:
        if not self.disjoint:
            return super().samples(n_rows, run, trees)
        if n_rows < self.n_estimators:
            raise InvalidInput(
                f"{n_rows:,} training rows cannot make {self.n_estimators:,} disjoint chunks. Lower n_estimators.",
                "too_few_rows",
            )
        return (run.random().permutation(n_rows) % self.n_estimators == np.array(trees)[:, None]).astype(np.uint32)

    def leaves_rows_out(self, n_rows: int) -> bool:
        return self.n_estimators > 1 if self.disjoint else super().leaves_rows_out(n_rows)


@with_voting_rule
@with_calibration
def fit(examples: Examples, params: SubspaceParams, run: Run) -> Fitted:
    trainer = params.model_copy(update={"max_features": 1.0}).trainer(examples, run.threads)
    return fit_on_samples(trainer, params, run, params.max_features, params.bootstrap_features)
