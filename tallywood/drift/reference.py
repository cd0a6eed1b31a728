"""The counts that a model keeps of its training rows, and the warnings for values far outside them."""

from itertools import accumulate
from typing import Annotated, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat, model_validator

from tallywood.arrays import Floats
from tallywood.drift.histogram import Histogram
from tallywood.tables.encoding.schema import Schema
from tallywood.tables.messages import quote

MOST_WARNINGS = 20


class Disagreement(BaseModel):
    """Between the members, on held-out rows."""

    mean: Annotated[FiniteFloat, Field(ge=0)]
    """The share of pairs that vote differently or, for regression, the mean square of a pair's difference."""
    rows: int = Field(gt=0, le=2**53)
    is_squared: bool


class Reference(BaseModel):
    columns: list[Histogram]
    prediction: Histogram | None = None
    is_out_of_sample: bool = False
    """Whether those predictions were of rows that the model had not learnt from."""
    disagreement: Disagreement | None = None

    @model_validator(mode="after")
    def _bins_are_counted(self) -> Self:
        if any(len(each.counts) != each.n_bins or not sum(each.counts) for each in self.histograms):
            raise ValueError("a histogram's counts do not fit its bins")
        return self

    @property
    def histograms(self) -> list[Histogram]:
        return [*self.columns, self.prediction] if self.prediction else self.columns

    def split(self, counts: Floats) -> list[Floats]:
        """From all histograms' counts, end to end, to each one's."""
        return np.split(counts, list(accumulate(each.n_bins for each in self.histograms[:-1])))

    def check(self, schema: Schema) -> None:
        if [(each.name, each.type) for each in self.columns] != [(each.name, each.type) for each in schema.columns]:
            raise ValueError("its training counts are of other columns")


class Tally(NamedTuple):
    """Rows that a model was asked about, in its reference's bins."""

    rows: int
    counts: Floats
    disagreement: Floats
    """Over a sample of the rows: their number, the sum and the sum of squares."""

    def plus(self, other: "Tally | None") -> "Tally":
        if other is None:
            return self
        return Tally(self.rows + other.rows, self.counts + other.counts, self.disagreement + other.disagreement)


class Fences:
    """Checks each request, so an ordinary one costs two comparisons."""

    def __init__(self, schema: Schema, reference: Reference | None) -> None:
        self._by_feature = dict(zip(schema.first_features, reference.columns if reference else [], strict=False))
        self._low, self._high = np.full((2, 1, len(schema.features)), np.nan)
        for feature, column in self._by_feature.items():
            self._low[0, feature], self._high[0, feature] = column.low, column.high

    def warnings(self, matrix: Floats) -> list[str]:
        if not self._by_feature:
            return []
        below, above = matrix < self._low, matrix > self._high
        # For one row, this takes a tenth of the time of `any`.
        if 1 not in below.tobytes() and 1 not in above.tobytes():
            return []
        far = below | above
        features = np.flatnonzero(far.any(axis=0))[:MOST_WARNINGS].tolist()
        return [_far_warning(self._by_feature[at], matrix[far[:, at].argmax(), at]) for at in features]


def _far_warning(column: Histogram, value: float) -> str:
    if column.high is not None and value > column.high:
        usual = f"nearly all well under {column.written(column.high)}"
    elif column.low:
        usual = f"nearly all well over {column.written(column.low)}"
    else:
        usual = f"never under {column.written(0)}"
    return (
        f"Column {quote(column.name)}: {column.written(value)} is far outside the training rows, which were {usual}. "
        "Check its unit, or send null if it is unknown."
    )
