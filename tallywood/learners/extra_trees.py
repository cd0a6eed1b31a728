"""Extremely randomised trees (Geurts et al. 2006): a random forest on every row, with thresholds drawn at random."""

from typing import Literal, Self

from tallywood.learners.random_forest import RandomForestParams
from tallywood.learners.tree import FeatureCount


class ExtraTreesParams(RandomForestParams):
    splitter: Literal["best", "random"] = "random"
    """`random` tries one random threshold per candidate column."""
    max_features: FeatureCount | None = None
    """Columns tried at each node: a count, a share, `sqrt` or `log2`. By default `sqrt`, or all for regression."""
    bootstrap: bool = False
    """Draw each tree's rows with replacement."""

    def resolved(self, n_features: int, n_classes: int) -> Self:
        params = self.with_defaults(max_features="sqrt" if n_classes else 1.0)
        return RandomForestParams.resolved(params, n_features, n_classes)
