"""Labelled rows as numbers: what every learner takes."""

from dataclasses import dataclass, replace
from typing import Self

from tallywood.arrays import Floats, Integers


@dataclass(frozen=True, eq=False)
class Examples:
    matrix: Floats
    """Rows × features in C order. NaN is missing; a category is its rank by frequency, from 0."""
    categories: Integers
    """Per feature, how many categories it has; 0 for a number."""
    target: Floats
    """Finite values, or class numbers from 0."""
    n_classes: int
    """0 for regression."""
    weights: Floats
    """Positive and finite."""
    classes: tuple[bool | int | float | str, ...] = ()
    """The labels behind the class numbers, for parameters that name a class. Without them, they name its number."""
    groups: Integers | None = None
    """Rows that share a number here belong together, and no split may part them."""
    times: Floats | None = None
    """Seconds since 1970 in the first date column that is learnt from; NaN where missing."""

    def __len__(self) -> int:
        return len(self.target)

    @property
    def n_features(self) -> int:
        return len(self.categories)

    @property
    def n_outputs(self) -> int:
        return max(self.n_classes, 1)

    def take(self, rows: Integers) -> Self:
        return replace(
            self,
            matrix=self.matrix[rows],
            target=self.target[rows],
            weights=self.weights[rows],
            groups=None if self.groups is None else self.groups[rows],
            times=None if self.times is None else self.times[rows],
        )
