"""Random forest (Breiman 2001), and extra trees (Geurts et al. 2006), which draw their thresholds at random."""

from functools import partial
from typing import Literal, Self

import numpy as np

from tallywood.arrays import Flags, Integers
from tallywood.ensemble.ensemble import Ensemble
from tallywood.ensemble.voting.locality import Locality
from tallywood.learners.algorithm import Fitted
from tallywood.learners.base.trainer import Trainer, TreeTrainer
from tallywood.learners.base.tree import Count, CountOrShare, FeatureCount, TreeParams, count_of, draw_samples
from tallywood.learners.forests.shrinkage import ShrinkageParams, shrunk, with_calibration
from tallywood.learners.monotonic import MonotonicParams, with_monotonic_leaves
from tallywood.learners.voting_rule import VotingParams, with_voting_rule
from tallywood.run import Run
from tallywood.tables.preparing.examples import Examples

ROWS, SPLITS, COLUMNS = range(3)
"""A tree's streams of random numbers: its sample can be drawn again without growing it."""


class ForestParams(VotingParams, ShrinkageParams, TreeParams):
    n_estimators: Count = 100
    """How many trees."""
    bootstrap: bool = True
    """Draw each tree's rows with replacement."""
    max_samples: CountOrShare | None = None
    """Rows drawn for each tree: a count or a share. By default as many as the table has."""

    def tree_count(self, n_classes: int) -> int:
        return self.n_estimators

    def samples(self, n_rows: int, run: Run, trees: range) -> Integers:
        """Trees × rows: how often each was drawn."""
        return draw_samples(n_rows, self.max_samples, self.bootstrap, run.seeds(trees, ROWS))

    def leaves_rows_out(self, n_rows: int) -> bool:
        return self.bootstrap or count_of(self.max_samples, n_rows) < n_rows


class RandomForestParams(MonotonicParams, ForestParams):
    criterion: Literal["gini", "entropy", "gain_ratio", "squared_error"] | None = None
    """What a split improves. By default `entropy` for classes and `squared_error` for regression."""
    max_features: FeatureCount | None = None
    """Columns tried at each node: a count, a share, `sqrt` or `log2`. By default about 0.3, or half for regression."""
    max_tree_features: CountOrShare | None = None
    """Columns that each tree may use at all: a count or a share. By default every one."""
    bootstrap_features: bool = False
    """Draw each tree's columns with replacement."""

    def resolved(self, n_features: int, n_classes: int) -> Self:
        # Of very few or very many columns, the square root is the better count.
        features = "sqrt" if not 10 <= n_features <= 200 else 0.3
        params = self.with_defaults(criterion="entropy", max_features=features) if n_classes else self
        params = params.with_defaults(max_features=0.5)
        return super(RandomForestParams, params).resolved(n_features, n_classes)


@with_voting_rule
@with_monotonic_leaves
@with_calibration
def fit(examples: Examples, params: RandomForestParams, run: Run) -> Fitted:
    trainer = TreeTrainer(examples, params, run.threads)
    return fit_on_samples(trainer, params, run, params.max_tree_features, params.bootstrap_features)


def fit_on_samples(
    trainer: Trainer, params: ForestParams, run: Run, n_features: FeatureCount | None = None, replace: bool = False
) -> Fitted:
    """Each member on its own sample of the rows, and of this many features."""

    def random_members(batch: range) -> list:
        features = draw_samples(trainer.examples.n_features, n_features, replace, run.seeds(batch, COLUMNS))
        weights = trainer.weights * params.samples(len(trainer.weights), run, batch)
        return trainer.fit_each(weights, run.seeds(batch, SPLITS), features)

    return averaged(trainer, run.map_batches(random_members, params.n_estimators, trainer.batch_size), params, run)


def averaged(
    trainer: Trainer, pieces: list, params: ForestParams, run: Run, locality: Locality | None = None
) -> Fitted:
    """The ensemble in which these members have an equal say, unless its voting rule says otherwise."""
    n_rows, base = len(trainer.examples), np.zeros(trainer.examples.n_outputs)
    weights = np.full(len(pieces), 1 / len(pieces))
    members = trainer.join(pieces)
    if params.shrinkage:
        members = members.map_trees(partial(shrunk, strength=float(params.shrinkage)))
    ensemble = Ensemble(members, weights, base, "identity", params.voting, locality)

    def out_of_bag(tree: int) -> Flags:
        return params.samples(n_rows, run, range(tree, tree + 1))[0] == 0

    return Fitted(ensemble, trainer.notes(pieces), out_of_bag if params.leaves_rows_out(n_rows) else None)


class ExtraTreesParams(RandomForestParams):
    criterion: Literal["gini", "entropy", "gain_ratio", "squared_error"] | None = None
    """What a split improves. By default `gini` for classes and `squared_error` for regression."""
    splitter: Literal["best", "random"] = "random"
    """`random` tries one random threshold per candidate column."""
    max_features: FeatureCount | None = None
    """Columns tried at each node: a count, a share, `sqrt` or `log2`. By default `sqrt`, or all for regression."""
    bootstrap: bool = False
    """Draw each tree's rows with replacement."""

    def resolved(self, n_features: int, n_classes: int) -> Self:
        params = self.with_defaults(criterion="gini", max_features="sqrt") if n_classes else self
        params = params.with_defaults(max_features=1.0)
        return RandomForestParams.resolved(params, n_features, n_classes)
