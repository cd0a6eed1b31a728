"""Training rows that a model keeps, to judge its members on those nearest to a new row."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from tallywood.arrays import Flags, Floats, Integers
from tallywood.engine.distances import merits_by_distance, merits_by_leaves
from tallywood.ensemble.blocks import row_blocks
from tallywood.ensemble.locality import Locality, UnitSpace
from tallywood.ensemble.members import Members, check_array
from tallywood.ensemble.skill import margins, squared_errors
from tallywood.ensemble.trees import Trees
from tallywood.tables.examples import Examples


@dataclass(frozen=True, eq=False)
class Neighbours(ABC):
    merits: NDArray[np.float32]
    """Kept rows × members, from −1 to 1: a margin, or for regression a squared error below 0."""
    unseen: Flags
    """Kept rows × members: whether the member did not train on the row."""

    @abstractmethod
    def local_merits(self, members: Members, matrix: Floats) -> Floats:
        """Rows × members: the mean merit on the nearest unseen rows, or NaN if none is near."""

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
        assert isinstance(members, Trees)
        return merits_by_leaves(members.leaves(matrix), *self._by_leaf, self.merits, self.unseen)

    def check(self, members: Members, categories: Integers) -> None:
        super().check(members, categories)
        check_array("the kept rows' leaves", self.leaves, np.uint32, *self.merits.shape)
        if not isinstance(members, Trees):
            raise ValueError("rows are kept by their leaves, but the members are no trees")


@dataclass(frozen=True, eq=False)
class PointNeighbours(Neighbours):
    """Rows are near by FLT's distance."""

    space: UnitSpace
    points: NDArray[np.float32]
    """Features × kept rows. These are training rows: they must appear in no answer."""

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
    if isinstance(members, Trees) and locality is None:
        return LeafNeighbours(merits.astype(np.float32), unseen, members.leaves(kept.matrix).astype(np.uint32))
    space = locality.space if locality else UnitSpace.fit(kept.matrix, kept.categories)
    return PointNeighbours(merits.astype(np.float32), unseen, space, space.place(kept.matrix))
