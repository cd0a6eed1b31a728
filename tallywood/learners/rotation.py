"""A rotation for each member: the principal axes of small random groups of columns, each on a sample of its own."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tallywood.arrays import Floats, Integers
from tallywood.engine.axis_bins import bin_axes
from tallywood.engine.binning import Bins
from tallywood.engine.nodes import LEAF, Grown
from tallywood.engine.numerics import random_state
from tallywood.engine.rotation import sample_moments
from tallywood.engine.sides import TEST_BYTES
from tallywood.ensemble.design import Design
from tallywood.ensemble.rotated import Axes, Rotated, Turn
from tallywood.ensemble.trees import Trees
from tallywood.learners.trainers import Trainer
from tallywood.learners.tree import TrainingSet, TreeParams
from tallywood.tables.examples import Examples

GROUP_SIZE = 3
MOST_CATEGORIES_ROTATED = 32
LEAST_SPAN = 1e-5
AXES_PER_TURN = 2_048
"""Trees predict together, as long as a block of rows on all their axes stays small."""


class RotatedPiece(NamedTuple):
    turn: Turn
    gains: Floats
    """Per original feature, the fall in impurity."""


class RotatingTrainer(Trainer[RotatedPiece]):
    """Trains each member on freshly rotated rows. Every feature takes part."""

    def __init__(self, examples: Examples, group_size: int) -> None:
        super().__init__(examples)
        wide = examples.categories > MOST_CATEGORIES_ROTATED
        self.design = Design.fit(examples.matrix, examples.categories, skipped=wide)
        self.unrotated = np.flatnonzero(wide).astype(np.uint32)
        self.points = self.design.columns(examples.matrix)
        self.labels = (examples.target if examples.n_classes else np.zeros(len(examples))).astype(np.uint16)
        self.group_size = min(group_size, len(self.design))

    def join(self, pieces: Sequence[RotatedPiece]) -> Rotated:
        return Rotated(self.design, self.unrotated, tuple(piece.turn for piece in pieces))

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

    def per_feature(self, gains: Floats, axes: Axes) -> Floats:
        """An axis's gain is shared among its columns by their squared loadings."""
        shares = gains[len(self.unrotated) :, None] * axes.loadings**2
        features = np.concatenate([self.unrotated, self.design.features[axes.columns].ravel()])
        amounts = np.concatenate([gains[: len(self.unrotated)], shares.ravel()])
        return np.bincount(features, amounts, self.examples.n_features).astype(np.float64)


class RotatedMemberTrainer(RotatingTrainer):
    def __init__(self, examples: Examples, base: Callable[[Examples], Trainer], group_size: int) -> None:
        super().__init__(examples, group_size)
        self.base = base

    def fit(self, weights: Floats, random: np.random.Generator, features: Integers | None = None) -> RotatedPiece:
        axes, unrotated = self.principal_axes(random), self.examples.matrix[:, self.unrotated]
        # Along the sum of a feature's one-hot columns, rows differ only by rounding, which scaling would blow up.
        spans = np.ptp(axes.rotate(self.points, unrotated[:, :0]), axis=0)
        axes = axes.take(spans >= min(LEAST_SPAN, spans.max()))
        matrix = axes.rotate(self.points, unrotated)
        categories = axes.categories(self.examples.categories[self.unrotated])
        trainer = self.base(replace(self.examples, matrix=matrix, categories=categories))
        piece = trainer.fit(weights, random)
        gains = np.array(trainer.notes([piece]).get("impurity_decrease", np.zeros(len(categories))))
        return RotatedPiece(Turn(axes, trainer.join([piece])), self.per_feature(gains, axes))


class RotatedTreeTrainer(RotatingTrainer):
    """The fast way for plain trees: rows go straight to bins, and the finished trees predict together."""

    def __init__(self, examples: Examples, params: TreeParams, group_size: int = GROUP_SIZE) -> None:
        super().__init__(examples, group_size)
        self.params, self.by_column = params, np.ascontiguousarray(self.points.T)
        self.categories = np.pad(examples.categories[self.unrotated], (0, len(self.design))).astype(np.int32)
        self.codes = np.zeros((len(self.categories), len(examples)), np.uint8)
        if len(self.unrotated):
            wide = examples.matrix.take(self.unrotated, axis=1)
            bins = Bins.fit(wide, examples.categories[self.unrotated])
            self.codes[: len(self.unrotated)] = bins.columns(wide)[:, : len(examples)]

    def fit(self, weights: Floats, random: np.random.Generator, features: Integers | None = None) -> RotatedPiece:
        axes, codes, first = self.principal_axes(random), self.codes.copy(), len(self.unrotated)
        edges, ends = bin_axes(self.by_column, axes.columns, axes.loadings, codes[first:])
        bins = Bins(edges, np.concatenate([np.zeros(first + 1, np.int64), ends]), self.categories)
        grown = TrainingSet.of_codes(self.examples, bins, codes).grow(weights, self.params, random)
        tree = Trees.join(bins, [grown], self.examples.n_outputs)
        return RotatedPiece(thinned(axes, tree), self.per_feature(grown.gains, axes))

    def join(self, pieces: Sequence[RotatedPiece]) -> Rotated:
        turns = [piece.turn for piece in pieces]
        size = max(1, AXES_PER_TURN // max(len(turn.axes) for turn in turns))
        joined = tuple(merged(turns[start : start + size]) for start in range(0, len(turns), size))
        return Rotated(self.design, self.unrotated, joined)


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
    return Turn(axes.take(kept[first:]), replace(tree, bins=bins, feature=feature, test=test))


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
