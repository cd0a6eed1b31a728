"""A rotation for each member: the principal axes of small random groups of columns, each on a sample of its own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from tallywood.arrays import Floats, Integers
from tallywood.engine.binning import Bins
from tallywood.engine.nodes import LEAF, Grown
from tallywood.engine.numerics import random_state
from tallywood.engine.rotation import bin_axes, group_covariances, keep_used
from tallywood.ensemble.members.base import Members
from tallywood.ensemble.members.rotated import Axes, Rotated, Rotation
from tallywood.ensemble.members.trees import Trees
from tallywood.ensemble.scaling import Design
from tallywood.learners.base.trainer import Trainer
from tallywood.learners.base.tree import TrainingSet, TreeParams
from tallywood.tables.preparing.examples import Examples

GROUP_SIZE = 3
GROUP_SIZE_FOR_CLASS_TREES = 6
MOST_CATEGORIES_ROTATED = 32
LEAST_SPAN = 1e-5
AXES_PER_ROTATION = 2_048
"""Trees predict together, as long as a block of rows on all their axes stays small."""

Member = TypeVar("Member")
Params = TypeVar("Params", bound=TreeParams)


def with_rotation_defaults(params: Params, n_classes: int) -> Params:
    """Every tree sees every row, so full trees that tried all axes would all learn the same wrong labels."""
    if not n_classes:
        return params
    return params.with_defaults(criterion="entropy", max_features="sqrt").unless_given(min_samples_leaf=3)


def group_size_for_trees(n_classes: int) -> int:
    """Subsets of the classes tell rotations apart. In regression only the grouping does, so groups are small."""
    return GROUP_SIZE_FOR_CLASS_TREES if n_classes else GROUP_SIZE


@dataclass(frozen=True, eq=False)
class OnAxes(Generic[Member]):
    member: Member
    axes: Axes
    gains: Floats
    """Per original feature, the fall in impurity."""


class RotatingTrainer(Trainer[OnAxes[Member]]):
    """Trains each member on freshly rotated rows. Every feature takes part."""

    def __init__(self, examples: Examples, group_size: int) -> None:
        super().__init__(examples)
        wide = examples.categories > MOST_CATEGORIES_ROTATED
        self.design = Design.fit(examples.matrix, examples.categories, skipped=wide)
        self.unrotated = np.flatnonzero(wide).astype(np.uint32)
        self.points = self.design.columns(examples.matrix)
        self.labels = (examples.target if examples.n_classes else np.zeros(len(examples))).astype(np.uint16)
        self.group_size = min(group_size, len(self.design))

    def notes(self, pieces: Sequence[OnAxes[Member]]) -> dict[str, Any]:
        return {"impurity_decrease": np.nan_to_num(sum(piece.gains for piece in pieces)).tolist()}

    def principal_axes(self, random: np.random.Generator) -> Axes:
        n_columns, size, state = len(self.design), self.group_size, random_state(random)
        groups = group_covariances(self.points, self.labels, self.weights, self.examples.n_outputs, size, state)
        loadings = np.linalg.eigh(groups.covariances, UPLO="L").eigenvectors.transpose(0, 2, 1)[:, ::-1]
        return Axes(groups.columns.repeat(size, axis=0)[:n_columns], loadings.reshape(-1, size)[:n_columns].copy())

    def per_feature(self, gains: Floats, axes: Axes) -> Floats:
        """An axis's gain is shared among its columns by their squared loadings."""
        shares = gains[len(self.unrotated) :, None] * axes.loadings**2
        features = np.concatenate([self.unrotated, self.design.features[axes.columns].ravel()])
        amounts = np.concatenate([gains[: len(self.unrotated)], shares.ravel()])
        return np.bincount(features, amounts, self.examples.n_features).astype(np.float64)


class RotatedMemberTrainer(RotatingTrainer[Members]):
    def __init__(self, examples: Examples, base: Callable[[Examples], Trainer], group_size: int) -> None:
        super().__init__(examples, group_size)
        self.base = base

    def fit(self, weights: Floats, random: np.random.Generator, features: Integers | None = None) -> OnAxes[Members]:
        axes, unrotated = self.principal_axes(random), self.examples.matrix[:, self.unrotated]
        # Along the sum of a feature's one-hot columns, rows differ only by rounding, which scaling would blow up.
        spans = np.ptp(axes.rotate(self.points, unrotated[:, :0]), axis=0)
        axes = axes.take(spans >= min(LEAST_SPAN, spans.max()))
        matrix = axes.rotate(self.points, unrotated)
        categories = axes.categories(self.examples.categories[self.unrotated])
        trainer = self.base(replace(self.examples, matrix=matrix, categories=categories))
        piece = trainer.fit(weights, random)
        gains = np.array(trainer.notes([piece]).get("impurity_decrease", np.zeros(len(categories))))
        return OnAxes(trainer.join([piece]), axes, self.per_feature(gains, axes))

    def join(self, pieces: Sequence[OnAxes[Members]]) -> Rotated:
        return Rotated(self.design, self.unrotated, tuple(Rotation(piece.axes, piece.member) for piece in pieces))


class AxisTree(NamedTuple):
    """A tree with only the bins' edges that it splits on: all of them would be most of its size."""

    grown: Grown
    edges: Floats
    counts: Integers
    """Of edges, per axis."""


class RotatedTreeTrainer(RotatingTrainer[AxisTree]):
    """The fast way for plain trees: rows go straight to bins, and the finished trees predict together."""

    def __init__(self, examples: Examples, params: TreeParams, group_size: int | None = None) -> None:
        super().__init__(examples, group_size or group_size_for_trees(examples.n_classes))
        self.params, self.by_column = params, np.ascontiguousarray(self.points.T)
        self.categories = examples.categories[self.unrotated]
        self.codes = np.zeros((len(self.unrotated) + len(self.design), len(examples)), np.uint8)
        if len(self.unrotated):
            wide = examples.matrix.take(self.unrotated, axis=1)
            self.codes[: len(self.unrotated)] = Bins.fit(wide, self.categories).columns(wide)[:, : len(examples)]

    def fit(self, weights: Floats, random: np.random.Generator, features: Integers | None = None) -> OnAxes[AxisTree]:
        axes, codes, first = self.principal_axes(random), self.codes.copy(), len(self.unrotated)
        binned = bin_axes(self.by_column, axes.columns, axes.loadings, codes[first:])
        bins = self._bins(binned.edges, binned.counts)
        grown = TrainingSet.of_codes(self.examples, bins, codes).grow(weights, self.params, random)
        used = keep_used(grown.feature, grown.test, first, binned.edges, binned.counts)
        return OnAxes(
            AxisTree(grown, used.edges, used.counts), axes.take(used.is_kept), self.per_feature(grown.gains, axes)
        )

    def join(self, pieces: Sequence[OnAxes[AxisTree]]) -> Rotated:
        size = max(1, AXES_PER_ROTATION // max(len(piece.axes) for piece in pieces))
        rotations = tuple(self._rotation(pieces[start : start + size]) for start in range(0, len(pieces), size))
        return Rotated(self.design, self.unrotated, rotations)

    def _rotation(self, pieces: Sequence[OnAxes[AxisTree]]) -> Rotation:
        """Trees side by side, with their axes end to end."""
        grown, edges, counts = zip(*(piece.member for piece in pieces), strict=True)
        trees = Trees.join(self._bins(np.concatenate(edges), np.concatenate(counts)), grown, self.examples.n_outputs)
        axes_before = np.cumsum([0, *map(len, counts[:-1])], dtype=np.uint16).repeat(np.diff(trees.starts))
        on_axis = (trees.feature >= len(self.unrotated)) & (trees.feature != LEAF)
        axes = Axes(
            np.concatenate([piece.axes.columns for piece in pieces]),
            np.concatenate([piece.axes.loadings for piece in pieces]),
        )
        return Rotation(axes, replace(trees, feature=trees.feature + axes_before * on_axis))

    def _bins(self, edges: Floats, counts: Integers) -> Bins:
        first = len(self.unrotated)
        starts, categories = np.zeros(first + len(counts) + 1, np.int64), np.zeros(first + len(counts), np.int32)
        starts[first + 1 :], categories[:first] = counts.cumsum(), self.categories
        return Bins(edges, starts, categories)
