"""Random forest (Breiman 2001): full trees on bootstrap samples, each node trying a few columns."""

from typing import Literal, Self

import numpy as np

from tallywood.arrays import Integers
from tallywood.engine.nodes import Grown
from tallywood.ensemble.ensemble import Ensemble
from tallywood.ensemble.locality import Locality
from tallywood.ensemble.trees import Trees
from tallywood.learners.recipe import Fitted, check_choice, tree_notes
from tallywood.learners.tree import Count, CountOrShare, FeatureCount, TrainingSet, TreeParams, count_of, sample_rows
from tallywood.run import Run
from tallywood.tables.examples import Examples

ROWS, SPLITS = range(2)
"""A tree's two streams of random numbers: its sample can be drawn again without growing it."""


class ForestParams(TreeParams):
    n_estimators: Count = 100
    """How many trees."""
    bootstrap: bool = True
    """Draw each tree's rows with replacement."""
    max_samples: CountOrShare | None = None
    """Rows drawn for each tree: a count or a share. By default as many as the table has."""
    voting: str = "soft"

    def tree_count(self, n_classes: int) -> int:
        return self.n_estimators

    def resolved(self, n_features: int, n_classes: int) -> Self:
        if self.voting == "majority" and not n_classes:
            check_choice("voting", self.voting, ["soft"], n_classes)
        return super().resolved(n_features, n_classes)

    def sample(self, n_rows: int, run: Run, tree: int) -> Integers:
        return sample_rows(n_rows, self.max_samples, self.bootstrap, run.random(tree, ROWS))

    def leaves_rows_out(self, n_rows: int) -> bool:
        return self.bootstrap or count_of(self.max_samples, n_rows) < n_rows


class RandomForestParams(ForestParams):
    max_features: FeatureCount | None = None
    """Columns tried at each node: a count, a share, `sqrt` or `log2`. By default `sqrt`, or half for regression."""
    max_tree_features: CountOrShare | None = None
    """Columns that each tree may use at all: a count or a share. By default every one."""
    bootstrap_features: bool = False
    """Draw each tree's columns with replacement."""
    voting: Literal["soft", "majority"] = "soft"
    """`soft` averages the leaves' probabilities; `majority` counts each tree's top class."""

    def resolved(self, n_features: int, n_classes: int) -> Self:
        params = self.with_defaults(max_features="sqrt" if n_classes else 0.5)
        return ForestParams.resolved(params, n_features, n_classes)


def fit(examples: Examples, params: RandomForestParams, run: Run) -> Fitted:
    params = params.resolved(examples.n_features, examples.n_classes)
    data = TrainingSet.of(examples, run.threads)

    def random_tree(index: int) -> Grown:
        random = run.random(index, SPLITS)
        features = sample_rows(len(data.columns), params.max_tree_features, params.bootstrap_features, random)
        weights = data.weights * params.sample(len(data), run, index)
        return data.grow(weights, params, random, np.flatnonzero(features))

    grown = run.map(random_tree, range(params.n_estimators))
    return averaged(data, grown, params, run)


def averaged(
    data: TrainingSet, grown: list[Grown], params: ForestParams, run: Run, locality: Locality | None = None
) -> Fitted:
    """The forest in which these trees have an equal say, unless its voting rule says otherwise."""
    n_rows, n_outputs = len(data), max(data.binned.n_classes, 1)
    trees = Trees.join(data.bins, grown, n_outputs)
    weights = np.full(len(trees), 1 / len(trees))
    ensemble = Ensemble(trees, weights, np.zeros(n_outputs), "identity", params.voting, locality)
    out_of_bag = (lambda tree: params.sample(n_rows, run, tree) == 0) if params.leaves_rows_out(n_rows) else None
    return Fitted(ensemble, tree_notes(grown), out_of_bag)
