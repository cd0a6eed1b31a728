"""One column's bins, fixed at training, and how many training rows fell in each."""

from functools import cached_property
from itertools import pairwise
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat, model_validator

from tallywood.arrays import Floats, Integers
from tallywood.drift.rounding import fences, number_edges, usable
from tallywood.tables.encoding.readers import UNSEEN_NAN, ModelColumn, is_unseen
from tallywood.tables.encoding.schema import Label, label_key
from tallywood.tables.values.dates import MICROSECONDS, iso_text

MOST_CATEGORIES, FEWEST_PER_CATEGORY = 20, 5
FEWEST_AMONG_MANY = 20
"""Among many small categories, the commonest are so by luck, and later rows would seem to lack them."""
MOST_EDGES = 100
FLOAT32_ERROR = 1e-7
CALENDAR_SECONDS = (-62_135_596_800, 253_402_300_799)
"""The years 1 to 9999."""


class Histogram(BaseModel):
    """The bins are those around the edges, then one for unseen values and one for missing ones.

    A category is counted by its code, a date by its instant and a text by its length.
    """

    name: str
    type: Literal["number", "category", "datetime", "text"]
    edges: list[FiniteFloat] = Field(max_length=MOST_EDGES)
    categories: list[Label] = []
    """Those that have a bin each. The rarer ones share the next."""
    origin: int = 0
    low: FiniteFloat | None = None
    high: FiniteFloat | None = None
    """A number past these fences counts as unseen."""
    counts: list[Annotated[int, Field(ge=0, le=2**53)]] = []

    @model_validator(mode="after")
    def _edges_fit(self) -> Self:
        if self.edges != sorted(self.edges) or (self.type == "category" and len(self.categories) != len(self.edges)):
            raise ValueError("a histogram's edges do not rise, or do not fit its categories")
        return self

    @classmethod
    def of_column(cls, column: ModelColumn, values: Floats, sample: Integers) -> Self:
        """Only the sample is counted, but all rows tell what is rare or far out."""
        if column.type == "category":
            return cls._of_categories(column, values, sample)
        low, high = fences(usable(values)) if column.type == "number" else (None, None)
        edges = number_edges(usable(values[sample]))
        empty = cls(name=column.name, type=column.type, edges=edges, origin=column.origin, low=low, high=high)
        return empty.adding(values[sample])

    @classmethod
    def of_labels(cls, name: str, labels: list[Label]) -> Self:
        return cls(name=name, type="category", edges=list(range(1, len(labels) + 1)), categories=labels)

    @classmethod
    def _of_categories(cls, column: ModelColumn, codes: Floats, sample: Integers) -> Self:
        sizes = np.bincount(codes[codes >= 0].astype(np.intp))
        fewest = FEWEST_PER_CATEGORY if len(sizes) <= MOST_CATEGORIES else FEWEST_AMONG_MANY
        n_named = np.flatnonzero(sizes[:MOST_CATEGORIES] >= fewest).max(initial=-1) + 1
        # New rows bring unseen categories about as often as training met one just once (Good and Turing).
        counted = np.where(np.isin(codes[sample], np.flatnonzero(sizes == 1)), UNSEEN_NAN, codes[sample])
        return cls.of_labels(column.name, list(column.categories[:n_named])).adding(counted)

    @property
    def n_bins(self) -> int:
        return len(self.edges) + 3

    def adding(self, values: Floats) -> Self:
        counts = self.count(values) + np.array(self.counts or 0)
        return self.model_copy(update={"counts": counts.tolist()})

    def widened(self, values: Floats) -> Self:
        """A fence that these training values cross gives way to their own."""
        low, high = fences(usable(values))
        crossed = {"low": low} if self.low is not None and (values < self.low).any() else {}
        crossed |= {"high": high} if self.high is not None and (values > self.high).any() else {}
        return self.model_copy(update=crossed)

    def count(self, values: Floats, weights: Floats | None = None) -> np.ndarray:
        bins, unseen = self._cuts.searchsorted(values, "right"), self.n_bins - 2
        bins[np.isnan(values)] = unseen + 1
        if self.type == "category":
            bins[is_unseen(values)] = unseen
        if self.low is not None:
            bins[values < self.low] = unseen
        if self.high is not None:
            bins[values > self.high] = unseen
        return np.bincount(bins, weights, self.n_bins)

    @cached_property
    def _cuts(self) -> Floats:
        """The edges with some slack, so that a value on one stays in its bin when it is sent as a 32-bit float."""
        edges = np.array(self.edges, np.float64)
        slack = np.minimum(np.abs(edges) * FLOAT32_ERROR, np.diff(np.unique(edges)).min(initial=np.inf) / 4)
        closes_a_value = np.diff(edges, prepend=np.nan) == 0
        return np.where(closes_a_value, np.nextafter(edges + slack, np.inf), edges - slack)

    def labels(self) -> list[str]:
        """A few words for each bin."""
        if self.type == "category":
            return [*map(label_key, self.categories), "(rarer)", "(unseen)", "(missing)"]
        edges = list(map(self.written, self.edges))
        inner = [low if low == high else f"{low} to {high}" for low, high in pairwise(edges)]
        ranges = ["(present)"]
        if edges:
            last = f"over {edges[-1]}" if edges[-1] in inner else f"{edges[-1]} and up"
            ranges = [f"under {edges[0]}", *inner, last]
        return [*ranges, "(far outside)", "(missing)"]

    def written(self, value: float) -> str:
        if self.type == "datetime":
            return iso_text(round(np.clip(value, *CALENDAR_SECONDS)) * MICROSECONDS)
        return f"{self.origin + int(value):,}" if self.origin and np.isfinite(value) else f"{value:,.12g}"
