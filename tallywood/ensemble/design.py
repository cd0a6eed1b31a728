"""Rows as plain numbers, for the members that can take neither categories nor missing values."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from tallywood.arrays import Flags, Floats, Integers
from tallywood.ensemble.locality import MISSING_CATEGORY, UnitSpace
from tallywood.ensemble.members import check_array

MOST_LEVELS = 512
"""One-hot columns over all features. The commonest categories get them."""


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

    def check(self, categories: Integers) -> None:
        self.space.check(categories)
        check_array("the columns' features", self.features, np.uint32, None)
        check_array("the columns' categories", self.levels, np.float32, len(self))
        if np.any(self.features >= len(categories)):
            raise ValueError("a column names a feature that does not exist")
