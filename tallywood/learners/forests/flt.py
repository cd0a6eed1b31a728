"""Forest of Local Trees (Armano and Tamponi 2018): each tree is an expert on the area around its centroid."""

from dataclasses import replace
from functools import partial
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field

from tallywood.engine.nodes import LEAF
from tallywood.ensemble.members.trees import Trees
from tallywood.ensemble.scaling import UnitSpace
from tallywood.ensemble.voting.centroids import ANONYMOUS_ROWS, Points, distinct_points, group_means
from tallywood.ensemble.voting.locality import Locality
from tallywood.ensemble.voting.rules import RuleName
from tallywood.learners.algorithm import Fitted, check_choice
from tallywood.learners.base.rotation import RotatedTreeTrainer, with_rotation_defaults
from tallywood.learners.base.trainer import TreeTrainer
from tallywood.learners.base.tree import FeatureCount
from tallywood.learners.forests.random_forest import SPLITS, ForestParams, averaged
from tallywood.learners.forests.shrinkage import with_calibration
from tallywood.learners.voting_rule import with_voting_rule
from tallywood.run import Run
from tallywood.tables.preparing.examples import Examples

CENTROID_SAMPLE = 20_000
"""Rows enough to spread the centroids over a table of any size."""
SCORES_PER_VOTE = 3
"""A smoothed leaf scores every class. With more classes than this, only the first few trees are smoothed, each that
much more, so that votes stay short and prediction quick."""
MOST_PER_TREE = 0.5


class FltParams(ForestParams):
    criterion: Literal["gini", "entropy", "gain_ratio", "squared_error"] | None = None
    """What a split improves. By default `entropy` for classes and `squared_error` for regression."""
    max_features: FeatureCount | None = None
    """Columns tried at each node: a count, a share, `sqrt` or `log2`. By default 0.3, or half for regression."""
    bootstrap: bool = False
    """Draw each tree's rows with replacement."""
    kernel: Literal["exponential", "gaussian"] = "exponential"
    """A row at distance d from a centroid counts exp(−d/2), or exp(−d²/2)."""
    bandwidth: Annotated[float, Field(ge=1e-6, le=1e6)] = 1.0
    """The unit of distance. A smaller one makes the trees more local."""
    centroid_rows: Annotated[int, Field(ge=1, le=1_000)] = ANONYMOUS_ROWS
    """How many distinct rows a centroid averages; the paper has 1. Under 10, only admin keys see the votes."""
    rotate: bool = False
    """Give each tree its own rotation of the columns. For classes, the trees then default to a rotation forest's."""
    smoothing: Annotated[float, Field(ge=0, le=0.5)] | None = None
    """The share of the probability that is spread equally over the classes. By default 0.02 unless calibrated."""
    voting: Literal["distance", RuleName] = "distance"  # type: ignore[assignment]
    """`distance` gives trees more say near their centroids."""

    def resolved(self, n_features: int, n_classes: int) -> Self:
        params = with_rotation_defaults(self, n_classes) if self.rotate else self
        usual = {"max_features": 0.3, "criterion": "entropy"} if n_classes else {"max_features": 0.5}
        params = ForestParams.resolved(params.with_defaults(**usual), n_features, n_classes)
        params = params.with_defaults(smoothing=0.02 if n_classes and not params.calibrate else 0.0)
        if not n_classes:
            check_choice("smoothing", params.smoothing, [0], n_classes)
        return params


@with_voting_rule
@with_calibration
def fit(examples: Examples, params: FltParams, run: Run) -> Fitted:
    trainer = RotatedTreeTrainer(examples, params) if params.rotate else TreeTrainer(examples, params, run.threads)
    space = UnitSpace.fit(examples.matrix, examples.categories)
    points = space.place(examples.matrix)
    centroids, centroid_rows = choose_centroids(space, points, params, run.random())
    locality = Locality(space, centroids, params.kernel, params.bandwidth, centroid_rows)

    def local_trees(batch: range) -> list:
        closeness = len(examples) * locality.shares(space.distances(centroids[:, batch], points))
        weights = trainer.weights * closeness * params.samples(len(examples), run, batch)
        every_feature = np.ones((len(batch), examples.n_features), np.uint32)
        return trainer.fit_each(weights, run.seeds(batch, SPLITS), every_feature)

    trees = run.map_batches(local_trees, params.n_estimators, trainer.batch_size)
    fitted = averaged(trainer, trees, params, run, locality)
    if not params.smoothing:
        return fitted
    members = fitted.ensemble.members.map_trees(partial(smoothed, share=params.smoothing))
    return replace(fitted, ensemble=replace(fitted.ensemble, members=members))


def choose_centroids(
    space: UnitSpace, points: Points, params: FltParams, random: np.random.Generator
) -> tuple[Points, int]:
    """The centroids, and how many distinct rows each averages: fewer than asked only if the table has no more."""
    if params.centroid_rows == 1:
        return points.take(spread_centroids(space, points, params.n_estimators, random), axis=1), 1
    if points.shape[1] > CENTROID_SAMPLE:
        points = points[:, random.choice(points.shape[1], CENTROID_SAMPLE, replace=False)]
    points, _ = distinct_points(points)
    size = min(params.centroid_rows, points.shape[1])
    return group_means(space, points, spread_centroids(space, points, params.n_estimators, random), size), size


def spread_centroids(space: UnitSpace, points: np.ndarray, count: int, random: np.random.Generator) -> list[int]:
    """Rows drawn one after another, each draw making the rows near it less likely."""
    chances = np.ones(points.shape[1])
    rows: list[int] = []
    for _ in range(count):
        cumulative = chances.cumsum()
        rows.append(int(cumulative.searchsorted(random.random() * cumulative[-1], side="right")))
        chances *= np.log(1 + space.distances(points[:, rows[-1:]], points)[0])
        top = chances.max()
        chances = chances / top if top > 0 else np.ones_like(chances)
    return rows


def smoothed(members: Trees, share: float) -> Trees:
    """The trees with this share of their scores spread equally over the classes.

    Full trees that all saw every row agree wherever one odd row lies, so alone they would call the truth impossible.
    """
    n_classes, n_trees = members.n_outputs, len(members)
    count = min(-(-n_trees * SCORES_PER_VOTE // n_classes), n_trees)
    share = min(share * n_trees / count, MOST_PER_TREE)

    # Their pure leaves get rows of their own, ahead of the mixed leaves' rows, which lie in the order of the trees.
    end, is_leaf = members.starts[count], members.feature == LEAF
    values = np.vstack([np.eye(n_classes), members.values])
    n_rows = (members.test[:end] * is_leaf[:end]).max() + 1
    values[:n_rows] += share * (1 / n_classes - values[:n_rows])
    is_leaf[end:] &= members.test[end:] >= n_classes
    return replace(members, test=members.test + is_leaf * np.uint32(n_classes), values=values)
