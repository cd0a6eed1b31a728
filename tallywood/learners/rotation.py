"""A rotation for each member: the principal axes of small random groups of columns, each on a sample of its own."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tallywood.arrays import Floats, Integers
from tallywood.engine.binning import Bins
from tallywood.engine.nodes import LEAF, Grown
from tallywood.engine.numerics import random_state
from tallywood.engine.rotation import sample_moments
from tallywood.engine.sides import TEST_BYTES
from tallywood.ensemble.design import Design
from tallywood.ensemble.rotated import Axes, Rotated, Turn
from tallywood.ensemble.trees import Trees
from tallywood.learners.trainers import Trainer
from tallywood.tables.examples import Examples

GROUP_SIZE = 3
MOST_CATEGORIES_ROTATED = 32
AXES_PER_TURN = 2_048
"""Trees predict together, as long as a block of rows on all their axes stays small."""


class RotatedPiece(NamedTuple):
    turn: Turn
    gains: Floats
    """Per original feature, the fall in impurity."""


class RotatingTrainer(Trainer[RotatedPiece]):
    """Trains what `base` trains, on freshly rotated rows each time. Every feature takes part."""

    def __init__(self, examples: Examples, base: Callable[[Examples], Trainer], group_size: int = GROUP_SIZE) -> None:
        super().__init__(examples)
        wide = examples.categories > MOST_CATEGORIES_ROTATED
        self.design = Design.fit(examples.matrix, examples.categories, skipped=wide)
        self.unrotated = np.flatnonzero(wide).astype(np.uint32)
        self.points = self.design.columns(examples.matrix)
        self.labels = (examples.target if examples.n_classes else np.zeros(len(examples))).astype(np.uint16)
        self.base, self.group_size = base, min(group_size, len(self.design))

    def fit(self, weights: Floats, random: np.random.Generator, features: Integers | None = None) -> RotatedPiece:
        axes = self.principal_axes(random)
        matrix = axes.rotate(self.points, self.examples.matrix[:, self.unrotated])
        categories = axes.categories(self.examples.categories[self.unrotated])
        trainer = self.base(replace(self.examples, matrix=matrix, categories=categories))
        piece = trainer.fit(weights, random)
        members = trainer.join([piece])
        gains = np.array(trainer.notes([piece]).get("impurity_decrease", np.zeros(len(categories))))
        turn = thinned(axes, members) if isinstance(members, Trees) else Turn(axes, members)
        return RotatedPiece(turn, self._per_feature(gains, axes))

    def join(self, pieces: Sequence[RotatedPiece]) -> Rotated:
        turns = [piece.turn for piece in pieces]
        if isinstance(turns[0].members, Trees):
            size = max(1, AXES_PER_TURN // max(len(turn.axes) for turn in turns))
            turns = [merged(turns[start : start + size]) for start in range(0, len(turns), size)]
        return Rotated(self.design, self.unrotated, tuple(turns))

    def notes(self, pieces: Sequence[RotatedPiece]) -> dict[str, Any]:
        return {"impurity_decrease": np.nan_to_num(sum(piece.gains for piece in pieces)).tolist()}

    def principal_axes(self, random: np.random.Generator) -> Axes:
        n_columns, size, n_classes = len(self.design), self.group_size, self.examples.n_outputs
        n_groups = -(-n_columns // size)
        # A short last group is filled up with columns that have no part in it.
        groups = np.resize(random.permutation(n_columns), (n_groups, size)).astype(np.uint32)
        real = (np.arange(groups.size) < n_columns).reshape(groups.shape)
        chosen = random.random((n_classes, n_groups)) < 0.5
        empty = np.flatnonzero(~chosen.any(axis=0))
        chosen[random.integers(n_classes, size=len(empty)), empty] = True

        moments = sample_moments(self.points, self.labels, self.weights, groups, chosen, random_state(random))
        moments /= np.maximum(moments[:, -1:, -1:], 1e-300)
        means = moments[:, -1, :-1]
        covariances = moments[:, :-1, :-1] - means[:, :, None] * means[:, None, :]
        # With a negative variance and no covariance, a filler gets an axis to itself, and that comes last.
        covariances = np.where(real[:, :, None] & real[:, None, :], covariances, -np.eye(size))
        loadings = np.linalg.eigh(covariances, UPLO="L").eigenvectors.transpose(0, 2, 1)[:, ::-1]
        return Axes(groups.repeat(size, axis=0)[:n_columns], loadings[real])

    def _per_feature(self, gains: Floats, axes: Axes) -> Floats:
        """An axis's gain is shared among its columns by their squared loadings."""
        shares = gains[len(self.unrotated) :, None] * axes.loadings**2
        features = np.concatenate([self.unrotated, self.design.features[axes.columns].ravel()])
        amounts = np.concatenate([gains[: len(self.unrotated)], shares.ravel()])
        return np.bincount(features, amounts, self.examples.n_features).astype(np.float64)


def thinned(axes: Axes, tree: Trees) -> Turn:
    """The tree with only the axes and the bins' edges that it splits on: most of its size, and of its time per row."""
    bins, first = tree.bins, len(tree.bins.categories) - len(axes)
    nodes = np.flatnonzero((tree.feature >= first) & (tree.feature != LEAF))
    features, codes = tree.feature[nodes], tree.test[nodes] // (2 * TEST_BYTES)
    edges = bins.starts[features] + codes - 1
    used = np.zeros(len(bins.edges), bool)
    used[edges] = True
    used_before = np.concatenate([[0], used.cumsum()])
    starts = used_before[bins.starts]
    kept = np.diff(starts) > 0
    kept[:first] = True
    # Even a tree that never splits has an axis, so that no turn is empty.
    kept[first] |= not len(nodes)

    feature, test = tree.feature.copy(), tree.test.copy()
    feature[nodes] = kept.cumsum()[features] - 1
    test[nodes] = (used_before[edges] - starts[features] + 1) * (2 * TEST_BYTES)
    bins = Bins(bins.edges[used], starts[np.append(kept, True)], bins.categories[kept])
    axes = Axes(axes.columns[kept[first:]], axes.loadings[kept[first:]])
    return Turn(axes, replace(tree, bins=bins, feature=feature, test=test))


def merged(turns: Sequence[Turn]) -> Turn:
    """Turns of one tree each as one turn, with their axes end to end."""
    trees = [turn.members for turn in turns if isinstance(turn.members, Trees)]
    first = len(trees[0].bins.categories) - len(turns[0].axes)
    grown, n_axes = [], 0
    for turn, tree in zip(turns, trees, strict=True):
        feature = tree.feature + np.uint16(n_axes) * ((tree.feature >= first) & (tree.feature != LEAF))
        grown.append(Grown(feature, tree.test, tree.cover, tree.subsets, tree.values, None, None))
        n_axes += len(turn.axes)

    axes = Axes(
        np.concatenate([turn.axes.columns for turn in turns]), np.concatenate([turn.axes.loadings for turn in turns])
    )
    counts = np.concatenate([np.zeros(first + 1, np.int64), *(np.diff(tree.bins.starts[first:]) for tree in trees)])
    categories = axes.categories(trees[0].bins.categories[:first]).astype(np.int32)
    bins = Bins(np.concatenate([tree.bins.edges for tree in trees]), counts.cumsum(), categories)
    return Turn(axes, Trees.join(bins, grown, trees[0].n_outputs))
