"""Rotation forest (Rodríguez, Kuncheva and Alonso 2006): every member sees all rows, on principal axes of its own."""

from typing import Annotated, Literal, Self

from pydantic import Field

from tallywood.learners.bagging import MixedForestParams
from tallywood.learners.random_forest import fit_on_samples
from tallywood.learners.recipe import Fitted
from tallywood.learners.rotation import GROUP_SIZE, RotatedMemberTrainer, RotatedTreeTrainer
from tallywood.learners.tree import Count, FeatureCount
from tallywood.learners.voted import voted
from tallywood.run import Run
from tallywood.tables.examples import Examples


class RotationForestParams(MixedForestParams):
    criterion: Literal["gini", "entropy", "gain_ratio", "squared_error"] | None = None
    """What a split improves. By default `entropy` for classes and `squared_error` for regression."""
    min_samples_leaf: Count = 1
    """The fewest distinct rows in a leaf. If left out, 3 for classes."""
    max_features: FeatureCount | None = None
    """Rotated columns tried at each node: a count, a share, `sqrt` or `log2`. By default 0.3 for classes, else all."""
    bootstrap: bool = False
    """Draw each member's rows with replacement."""
    group_size: Annotated[int, Field(ge=2, le=32)] = GROUP_SIZE
    """How many columns are rotated together."""

    def resolved(self, n_features: int, n_classes: int) -> Self:
        params = self
        if self.estimator == "tree" and n_classes:
            # Every tree sees every row, so full trees on all columns would all learn the same noise.
            params = self.with_defaults(criterion="entropy", max_features=0.3).unless_given(min_samples_leaf=3)
        return super(RotationForestParams, params).resolved(n_features, n_classes)


@voted
def fit(examples: Examples, params: RotationForestParams, run: Run) -> Fitted:
    params = params.resolved(examples.n_features, examples.n_classes)
    if params.estimator == "tree":
        return fit_on_samples(RotatedTreeTrainer(examples, params, params.group_size), params, run)
    return fit_on_samples(RotatedMemberTrainer(examples, params.trainer, params.group_size), params, run)
