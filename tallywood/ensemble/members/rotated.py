"""Members that read the columns through rotations of their own."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from tallywood.arrays import Flags, Floats, Integers, row_blocks
from tallywood.engine.rotation import rotate_rows
from tallywood.ensemble.graph import Graph, Tensor
from tallywood.ensemble.members.base import Members, check_array
from tallywood.ensemble.members.trees import Trees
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
class Rotation:
    """Members, and the axes that they read."""

    axes: Axes
    members: Members


@dataclass(frozen=True, eq=False)
class Rotated(Members):
    design: Design
    unrotated: NDArray[np.uint32]
    """Features with too many categories to rotate. Members read them as they are."""
    rotations: tuple[Rotation, ...]

    def __len__(self) -> int:
        return sum(len(rotation.members) for rotation in self.rotations)

    def kinds(self) -> list[str | None]:
        return [kind for rotation in self.rotations for kind in rotation.members.kinds()]

    def leaves(self, matrix: Floats) -> Integers | None:
        blocks = []
        for _, views in self._views(matrix):
            leaves = [found for members, rotated in views if (found := members.leaves(rotated)) is not None]
            if len(leaves) < len(self.rotations):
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

    def can_be_negative(self) -> bool:
        return any(rotation.members.can_be_negative() for rotation in self.rotations)

    def hardened(self) -> "Rotated":
        return replace(
            self, rotations=tuple(Rotation(rotation.axes, rotation.members.hardened()) for rotation in self.rotations)
        )

    def map_trees(self, change: Callable[[Trees], Trees]) -> "Rotated":
        return replace(
            self,
            rotations=tuple(Rotation(rotation.axes, rotation.members.map_trees(change)) for rotation in self.rotations),
        )

    def onnx_scores(self, graph: Graph, matrix: Tensor, n_outputs: int) -> Tensor:
        points, parts = self.design.onnx_columns(graph, matrix), []
        unrotated = [graph.columns(matrix, self.unrotated)] if len(self.unrotated) else []
        for rotation in self.rotations:
            # Summed in the engine's order: a last bit can decide a split.
            axes = graph.constant(0.0)
            for columns, loadings in zip(rotation.axes.columns.T, rotation.axes.loadings.T, strict=True):
                axes = graph.add("Add", axes, graph.add("Mul", graph.columns(points, columns), loadings))
            parts.append(rotation.members.onnx_scores(graph, graph.side_by_side([*unrotated, axes]), n_outputs))
        return graph.side_by_side(parts)

    def check(self, categories: Integers, n_outputs: int) -> None:
        self.design.check(categories)
        check_array("the unrotated features", self.unrotated, np.uint32, None)
        if not self.rotations or np.any(self.unrotated >= len(categories)):
            raise ValueError("the rotations are missing, or name a feature that does not exist")
        for rotation in self.rotations:
            rotation.axes.check(len(self.design))
            rotation.members.check(rotation.axes.categories(categories[self.unrotated]), n_outputs)
            if not len(rotation.members):
                raise ValueError("a rotation has no members")

    def _views(self, matrix: Floats) -> Iterator[tuple[slice, Iterator[tuple[Members, Floats]]]]:
        """For each block of rows, each rotation's members with the rows as they see them."""
        widest = len(self.unrotated) + max(len(self.design), *(len(rotation.axes) for rotation in self.rotations))
        for rows in row_blocks(max(len(matrix), 1), widest):
            points, unrotated = self.design.columns(matrix[rows]), matrix[rows, self.unrotated]
            yield rows, ((rotation.members, rotation.axes.rotate(points, unrotated)) for rotation in self.rotations)
