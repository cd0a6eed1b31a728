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

    def __len__(self) -> int:
        return len(self.target)

    @property
    def n_features(self) -> int:
        return len(self.categories)

    @property
    def n_outputs(self) -> int:
        return max(self.n_classes, 1)

    def take(self, rows: Integers) -> Self:
        return replace(self, matrix=self.matrix[rows], target=self.target[rows], weights=self.weights[rows])
