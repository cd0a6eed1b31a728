"""Rows as plain numbers: for distances, and for members that take neither categories nor missing values."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from tallywood.arrays import Flags, Floats, Integers
from tallywood.engine.distances import FARTHEST, pairwise_distances, place_rows
from tallywood.ensemble.graph import Graph, Tensor
from tallywood.ensemble.members.base import check_array

MISSING_CATEGORY = -1.0
MOST_LEVELS = 512
"""One-hot columns over all features. The commonest categories get them."""


@dataclass(frozen=True, eq=False)
class UnitSpace:
    """Numbers scaled to 0..1 by the training range, and categories as one-hot, with missing as one more."""

    low: Floats
    high: Floats
    mean: Floats
    categorical: Flags

    @classmethod
    def fit(cls, matrix: Floats, categories: Integers) -> Self:
        finite = np.isfinite(matrix)
        counts = finite.sum(axis=0)
        low = np.where(counts, matrix.min(axis=0, where=finite, initial=np.inf), 0.0)
        high = np.where(counts, matrix.max(axis=0, where=finite, initial=-np.inf), 0.0)
        with np.errstate(over="ignore", invalid="ignore"):
            mean = np.clip(np.nan_to_num(matrix.sum(axis=0, where=finite) / counts), low, high)
        return cls(low, high, np.where(categories > 0, MISSING_CATEGORY, mean), categories > 0)

    def place(self, matrix: Floats) -> np.ndarray:
        """The rows as points: features × rows."""
        return place_rows(matrix, self.low, self.high, self.mean, self.categorical)

    def onnx_place(self, graph: Graph, matrix: Tensor) -> Tensor:
        """Rows × features, in the same steps and precision as the kernel, so that the bits agree."""
        values = graph.add("Where", graph.add("IsNaN", matrix), self.mean, matrix)
        for infinity, end in ((np.inf, self.high), (-np.inf, self.low)):
            values = graph.add("Where", graph.add("Equal", values, infinity), end, values)
        span = self.high / 2 - self.low / 2
        offsets = graph.add("Sub", graph.add("Div", values, 2.0), self.low / 2)
        scaled = graph.add("Clip", graph.add("Div", offsets, np.where(span > 0, span, np.inf)), -FARTHEST, FARTHEST)
        return graph.cast(graph.add("Where", self.categorical, values, scaled), np.float32)

    def distances(self, points: np.ndarray, others: np.ndarray) -> np.ndarray:
        return pairwise_distances(np.ascontiguousarray(points), others, self.categorical)

    def check(self, categories: Integers) -> None:
        for bound in (self.low, self.high, self.mean):
            check_array("the columns' ranges", bound, np.float64, len(categories))
        check_array("the columns' kinds", self.categorical, np.bool_, len(categories))


@dataclass(frozen=True, eq=False)
class Design:
    """Each column is a number from the unit space, or 1 where a feature has one category."""

    space: UnitSpace
    features: NDArray[np.uint32]
    levels: NDArray[np.float32]
    """The category of a one-hot column."""

    @classmethod
    def fit(cls, matrix: Floats, categories: Integers, skipped: Flags | bool = False) -> Self:
        space = UnitSpace.fit(matrix, categories)
        levels = []
        for feature in np.flatnonzero(space.categorical & np.logical_not(skipped)).tolist():
            found, counts = np.unique(np.nan_to_num(matrix[:, feature], nan=MISSING_CATEGORY), return_counts=True)
            if len(found) > 1:
                levels += [(-count, feature, level) for level, count in zip(found, counts, strict=True)]
        numbers = [(feature, 0) for feature in np.flatnonzero(~space.categorical & (space.low < space.high))]
        terms = sorted(numbers + [term[1:] for term in sorted(levels)[:MOST_LEVELS]])
        # Where nothing varies, one idle column spares every member the case of having none.
        features, found = np.array(terms or [(0, -2)]).T
        return cls(space, features.astype(np.uint32), found.astype(np.float32))

    def __len__(self) -> int:
        return len(self.features)

    @cached_property
    def one_hot(self) -> Flags:
        return self.space.categorical[self.features]

    def columns(self, matrix: Floats) -> NDArray[np.float32]:
        """Rows × columns."""
        points = self.space.place(matrix).T.take(self.features, axis=1)
        np.copyto(points, points == self.levels, where=self.one_hot)
        return points

    def onnx_columns(self, graph: Graph, matrix: Tensor) -> Tensor:
        """Rows × columns."""
        points = graph.columns(self.space.onnx_place(graph, matrix), self.features)
        return graph.add("Where", self.one_hot, graph.is_equal(points, self.levels), graph.cast(points, np.float64))

    def check(self, categories: Integers) -> None:
        self.space.check(categories)
        check_array("the columns' features", self.features, np.uint32, None)
        check_array("the columns' categories", self.levels, np.float32, len(self))
        if np.any(self.features >= len(categories)):
            raise ValueError("a column names a feature that does not exist")
