"""Rotation forest (Rodríguez, Kuncheva and Alonso 2006): every member sees all rows, on principal axes of its own."""

from typing import Annotated, Literal, Self

from pydantic import Field

from tallywood.learners.algorithm import Fitted
from tallywood.learners.base.rotation import (
    GROUP_SIZE,
    RotatedMemberTrainer,
    RotatedTreeTrainer,
    group_size_for_trees,
    with_rotation_defaults,
)
from tallywood.learners.base.tree import Count, FeatureCount
from tallywood.learners.forests.bagging import MixedForestParams
from tallywood.learners.forests.random_forest import fit_on_samples
from tallywood.learners.forests.shrinkage import with_calibration
from tallywood.learners.voting_rule import with_voting_rule
from tallywood.run import Run
from tallywood.tables.preparing.examples import Examples


class RotationForestParams(MixedForestParams):
    criterion: Literal["gini", "entropy", "gain_ratio", "squared_error"] | None = None
    """What a split improves. By default `entropy` for classes and `squared_error` for regression."""
    min_samples_leaf: Count = 1
    """The fewest distinct rows in a leaf. If left out, 3 for classes."""
    max_features: FeatureCount | None = None
    """Axes tried at each node: a count, a share, `sqrt` or `log2`. By default `sqrt`, or all for regression."""
    bootstrap: bool = False
    """Draw each member's rows with replacement."""
    group_size: Annotated[int, Field(ge=2, le=32)] | None = None
    """How many columns are rotated together. By default 6 for trees on classes, else 3."""

    def resolved(self, n_features: int, n_classes: int) -> Self:
        params = self
        if self.estimator == "tree":
            params = with_rotation_defaults(self, n_classes).with_defaults(group_size=group_size_for_trees(n_classes))
        params = params.with_defaults(group_size=GROUP_SIZE)
        return super(RotationForestParams, params).resolved(n_features, n_classes)


@with_voting_rule
@with_calibration
def fit(examples: Examples, params: RotationForestParams, run: Run) -> Fitted:
    assert params.group_size
    if params.estimator == "tree":
        return fit_on_samples(RotatedTreeTrainer(examples, params, params.group_size), params, run)
    return fit_on_samples(RotatedMemberTrainer(examples, params.trainer, params.group_size), params, run)
