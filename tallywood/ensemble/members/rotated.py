"""Members that read the columns through rotations of their own."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from tallywood.arrays import Flags, Floats, Integers, row_blocks
from tallywood.engine.rotation import rotate_rows
from tallywood.ensemble.members.base import Members, check_array
from tallywood.ensemble.scaling import Design


@dataclass(frozen=True, eq=False)
class Axes:
    """Each axis is a weighted sum of a few columns of a design."""

    columns: NDArray[np.uint32]
    loadings: Floats

    def __len__(self) -> int:
        return len(self.columns)

    def take(self, kept: Flags) -> "Axes":
        return Axes(self.columns[kept], self.loadings[kept])

    def rotate(self, points: NDArray[np.float32], unrotated: Floats) -> Floats:
        """Rows × features: the unrotated ones, then the axes."""
        matrix = rotate_rows(points, self.columns, self.loadings, unrotated.shape[1])
        matrix[:, : unrotated.shape[1]] = unrotated
        return matrix

    def categories(self, unrotated: Integers) -> Integers:
        return np.concatenate([unrotated, np.zeros(len(self), np.int64)])

    def check(self, n_columns: int) -> None:
        check_array("the axes' columns", self.columns, np.uint32, None, None)
        check_array("the axes' loadings", self.loadings, np.float64, *self.columns.shape)
        if not self.columns.size or np.any(self.columns >= n_columns) or np.any(np.abs(self.loadings) > 1.001):
            raise ValueError("an axis is empty or out of range")


@dataclass(frozen=True, eq=False)
class Turn:
    """Members, and the axes that they read."""

    axes: Axes
    members: Members


@dataclass(frozen=True, eq=False)
class Rotated(Members):
    design: Design
    unrotated: NDArray[np.uint32]
    """Features with too many categories to rotate. Members read them as they are."""
    turns: tuple[Turn, ...]

    def __len__(self) -> int:
        return sum(len(turn.members) for turn in self.turns)

    def kinds(self) -> list[str | None]:
        return [kind for turn in self.turns for kind in turn.members.kinds()]

    def leaves(self, matrix: Floats) -> Integers | None:
        blocks = []
        for _, views in self._views(matrix):
            leaves = [found for members, rotated in views if (found := members.leaves(rotated)) is not None]
            if len(leaves) < len(self.turns):
                return None
            blocks.append(np.hstack(leaves))
        return np.concatenate(blocks)

    def scores(self, matrix: Floats) -> Floats:
        return np.concatenate(
            [np.hstack([members.scores(rotated) for members, rotated in views]) for _, views in self._views(matrix)]
        )

    def total(self, matrix: Floats, weights: Floats) -> Floats:
        blocks = []
        for rows, views in self._views(matrix):
            remaining, totals = weights[rows] if len(weights) > 1 else weights, []
            for members, rotated in views:
                totals.append(members.total(rotated, remaining[:, : len(members)]))
                remaining = remaining[:, len(members) :]
            blocks.append(sum(totals[1:], totals[0]))
        return np.concatenate(blocks)

    def hardened(self) -> "Rotated":
        return replace(self, turns=tuple(Turn(turn.axes, turn.members.hardened()) for turn in self.turns))

    def check(self, categories: Integers, n_outputs: int) -> None:
        self.design.check(categories)
        check_array("the unrotated features", self.unrotated, np.uint32, None)
        if not self.turns or np.any(self.unrotated >= len(categories)):
            raise ValueError("the rotations are missing, or name a feature that does not exist")
        for turn in self.turns:
            turn.axes.check(len(self.design))
            turn.members.check(turn.axes.categories(categories[self.unrotated]), n_outputs)
            if not len(turn.members):
                raise ValueError("a rotation has no members")

    def _views(self, matrix: Floats) -> Iterator[tuple[slice, Iterator[tuple[Members, Floats]]]]:
        """For each block of rows, each turn's members with the rows as they see them."""
        widest = len(self.unrotated) + max(len(self.design), *(len(turn.axes) for turn in self.turns))
        for rows in row_blocks(max(len(matrix), 1), widest):
            points, unrotated = self.design.columns(matrix[rows]), matrix[rows, self.unrotated]
            yield rows, ((turn.members, turn.axes.rotate(points, unrotated)) for turn in self.turns)
