"""Labelled rows as numbers: what every learner takes."""

from dataclasses import dataclass, replace
from typing import Protocol, Self

from tallywood.arrays import Floats, Integers
from tallywood.metrics import Metric, choose_metric
from tallywood.tables.formats.frames import array_name


class Encodings(Protocol):
    """The columns behind the features that were learnt from the target."""

    def take(self, rows: Integers) -> "Encodings": ...

    def divide(self, examples: "Examples", train: Integers, test: Integers) -> tuple["Examples", "Examples"]: ...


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
    number_columns: tuple[str | None, ...] = ()
    """Per feature, its column's name if that holds numbers. Without them, features are named x0, x1 and so on."""
    directions: Integers | None = None
    """Per feature, its monotonic direction, once a learner has read that from its parameters."""
    groups: Integers | None = None
    """Rows that share a number here belong together, and no split may part them."""
    times: Floats | None = None
    """Each row's place on the table's time line, if it has one; NaN where missing."""
    copies: Integers | None = None
    """Rows that share a number here are copies of one record. None until a splitter has looked for them."""
    chosen_metric: Metric | None = None
    encoded: Encodings | None = None
    exposure_feature: int | None = None

    def __len__(self) -> int:
        return len(self.target)

    @property
    def n_features(self) -> int:
        return len(self.categories)

    @property
    def n_outputs(self) -> int:
        return max(self.n_classes, 1)

    @property
    def exposure(self) -> Floats | None:
        return None if self.exposure_feature is None else self.matrix[:, self.exposure_feature]

    def labels_of(self, rows: Integers) -> tuple[Floats, Floats, Floats | None]:
        """What a baseline is fitted to: those rows' targets, weights and exposures."""
        return self.target[rows], self.weights[rows], None if self.exposure is None else self.exposure[rows]

    def number_names(self) -> list[str | None]:
        names = self.number_columns or map(array_name, range(self.n_features))
        return [None if size else name for name, size in zip(names, self.categories, strict=True)]

    @property
    def metric(self) -> Metric:
        """What a model of these rows is judged by."""
        return self.chosen_metric or choose_metric(None, self.n_classes)

    def take(self, rows: Integers) -> Self:
        return replace(
            self,
            matrix=self.matrix[rows],
            target=self.target[rows],
            weights=self.weights[rows],
            groups=None if self.groups is None else self.groups[rows],
            times=None if self.times is None else self.times[rows],
            copies=None if self.copies is None else self.copies[rows],
            encoded=None if self.encoded is None else self.encoded.take(rows),
        )

    def divide(self, train: Integers, test: Integers) -> tuple["Examples", "Examples"]:
        """Rows to learn from and rows to test on, with features that know nothing of the latter's targets."""
        return self.encoded.divide(self, train, test) if self.encoded else (self.take(train), self.take(test))
