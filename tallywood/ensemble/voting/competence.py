"""How well each member did on rows that it did not train on: overall, and near a given row."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from tallywood.arrays import Flags, Floats, Integers, row_blocks
from tallywood.engine.distances import merits_by_distance, merits_by_leaves
from tallywood.ensemble.members.base import Members, check_array
from tallywood.ensemble.scaling import UnitSpace
from tallywood.ensemble.voting.centroids import ANONYMOUS_ROWS, distinct_points, group_means
from tallywood.ensemble.voting.locality import Locality
from tallywood.tables.preparing.examples import Examples

LEAST_ERROR = 1e-30
"""What no error at all counts as, to keep its inverse finite."""


@dataclass(frozen=True, eq=False)
class Competence:
    weights: Floats
    """Per member, its share of the summed accuracies; for regression, of the inverse mean squared errors."""
    trust: Floats
    """Members × classes: how often a vote for that class was right, and 0 where there was none."""

    @classmethod
    def measure(cls, members: Members, examples: Examples, unseen: Flags) -> Self:
        """`unseen` is rows × members. A member that saw every row counts as an average one."""
        weights = unseen * (examples.weights / examples.weights.max())[:, None]
        if not examples.n_classes:
            errors = _member_means(squared_errors(members, examples), weights)
            return cls(shares(1 / (errors + LEAST_ERROR)), np.empty((len(members), 0)))
        chosen = members.top_classes(examples.matrix, examples.n_classes)
        right = chosen == examples.target[:, None]
        shape = (len(members), examples.n_classes)
        cells = np.ravel_multi_index((np.arange(len(members)), chosen), shape).ravel()
        cast, earned = (np.bincount(cells, each.ravel(), shape[0] * shape[1]) for each in (weights, weights * right))
        return cls(shares(_member_means(right, weights)), (earned / np.where(cast, cast, 1)).reshape(shape))

    def check(self, n_members: int, n_outputs: int) -> None:
        check_array("the members' competences", self.weights, np.float64, n_members)
        check_array("the members' trusts", self.trust, np.float64, n_members, n_outputs if n_outputs > 1 else 0)
        if self.weights.min() < 0 or not np.isclose(self.weights.sum(), 1) or np.any(np.abs(self.trust - 0.5) > 0.5):
            raise ValueError("a member's competence or trust is out of range")


def margins(members: Members, examples: Examples) -> Floats:
    """Rows × members: the score for the true class, less that for its best rival."""
    found = np.empty((len(examples), len(members)))
    for rows in row_blocks(len(examples), len(members) * examples.n_classes):
        scores = members.scores(examples.matrix[rows])
        is_true = examples.target[rows, None, None] == np.arange(examples.n_classes)
        found[rows] = scores.sum(axis=2, where=is_true) - scores.max(axis=2, where=~is_true, initial=0)
    return found


def squared_errors(members: Members, examples: Examples) -> Floats:
    """Rows × members, as shares of the largest, so that the target's unit does not matter."""
    errors = np.abs(members.scores(examples.matrix)[:, :, 0] - examples.target[:, None])
    return (errors / (errors.max() or 1)) ** 2


def shares(say: Floats | Flags, among: Flags | bool = True) -> Floats:
    """Scaled to sum to 1 along the last axis, with equal shares where nobody has any say."""
    heard = say * among
    heard = np.where(heard.any(axis=-1, keepdims=True), heard, among)
    return heard / heard.sum(axis=-1, keepdims=True)


def _member_means(values: Floats | Flags, weights: Floats) -> Floats:
    totals = weights.sum(axis=0)
    means = (values * weights).sum(axis=0) / np.where(totals, totals, 1)
    return np.where(totals, means, means[totals > 0].mean())


@dataclass(frozen=True, eq=False)
class Neighbours(ABC):
    merits: NDArray[np.float32]
    """Kept rows × members, from −1 to 1: a margin, or for regression a squared error below 0."""
    unseen: Flags
    """Kept rows × members: whether the member did not train on the row."""

    @abstractmethod
    def local_merits(self, members: Members, matrix: Floats) -> Floats:
        """Rows × members: the mean merit on the nearest unseen rows, or NaN if none is near."""

    def holds_rows(self) -> bool:
        """Whether single rows can be located: by their values, or in the overlap of their leaves."""
        return True

    def check(self, members: Members, categories: Integers) -> None:
        check_array("the kept rows' merits", self.merits, np.float32, None, len(members))
        check_array("the kept rows' flags", self.unseen, np.bool_, *self.merits.shape)
        if not len(self.merits) or np.abs(self.merits).max() > 1 or self.unseen.view(np.uint8).max() > 1:
            raise ValueError("no row is kept, or a merit or flag is out of range")


@dataclass(frozen=True, eq=False)
class LeafNeighbours(Neighbours):
    """Two rows are the nearer, the more leaves they share."""

    leaves: NDArray[np.uint32]
    """Kept rows × trees."""

    @cached_property
    def _by_leaf(self) -> tuple[Integers, Integers]:
        by_tree = np.ascontiguousarray(self.leaves.T)
        rows = by_tree.argsort(axis=1).astype(np.uint32)
        return np.take_along_axis(by_tree, rows, axis=1), rows

    def local_merits(self, members: Members, matrix: Floats) -> Floats:
        leaves = members.leaves(matrix)
        assert leaves is not None
        return merits_by_leaves(leaves, *self._by_leaf, self.merits, self.unseen)

    def check(self, members: Members, categories: Integers) -> None:
        super().check(members, categories)
        check_array("the kept rows' leaves", self.leaves, np.uint32, *self.merits.shape)
        if members.plain_trees() is None:
            raise ValueError("rows are kept by their leaves, but the members are no trees")


@dataclass(frozen=True, eq=False)
class PointNeighbours(Neighbours):
    """Rows are near by FLT's distance."""

    space: UnitSpace
    points: NDArray[np.float32]
    """Features × kept rows: the mean of each one's group."""
    centroid_rows: int = 1
    """How many distinct rows make a group. In files of format 1, each point is a training row."""

    def holds_rows(self) -> bool:
        return self.centroid_rows < ANONYMOUS_ROWS

    def local_merits(self, members: Members, matrix: Floats) -> Floats:
        local = np.empty((len(matrix), len(members)))
        for rows in row_blocks(len(matrix), len(self.merits)):
            distances = self.space.distances(self.space.place(matrix[rows]), self.points)
            local[rows] = merits_by_distance(distances, self.merits, self.unseen)
        return local

    def check(self, members: Members, categories: Integers) -> None:
        super().check(members, categories)
        self.space.check(categories)
        check_array("the kept rows", self.points, np.float32, len(categories), len(self.merits))


def keep_rows(members: Members, locality: Locality | None, kept: Examples, unseen: Flags) -> Neighbours:
    merits = margins(members, kept) if kept.n_classes else -squared_errors(members, kept)
    if locality is None and (trees := members.plain_trees()):
        return LeafNeighbours(merits.astype(np.float32), unseen, trees.leaves(kept.matrix).astype(np.uint32))
    space = locality.space if locality else UnitSpace.fit(kept.matrix, kept.categories)
    # Even a bare prediction jumps halfway between two kept points, which is enough to find them.
    points, places = distinct_points(space.place(kept.matrix))
    size = min(locality.centroid_rows if locality else ANONYMOUS_ROWS, points.shape[1])
    return PointNeighbours(merits.astype(np.float32), unseen, space, group_means(space, points, places, size), size)
