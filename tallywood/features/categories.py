"""A column of many categories as each category's mean target, and its share of the rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tallywood.arrays import Floats, Integers
from tallywood.splits.splitter import Fold
from tallywood.tables.encoding.readers import ModelColumn
from tallywood.tables.encoding.schema import Encoding, FeaturePart

LEAST_SMOOTHING, MOST_SMOOTHING = 0.1, 100.0
"""In rows."""
FEWEST_NEW_ROWS = 30
"""From fewer rows that are new to their fold, trees would give every new category those rows' own targets."""


@dataclass(frozen=True, eq=False)
class CategoryMeans(Encoding):
    table: Floats
    """A row for each category, then one for a missing value: the means, then the share."""

    @cached_property
    def parts(self) -> list[FeaturePart]:
        return [*self.per_target("mean"), FeaturePart("frequency")]

    def encode(self, values: Floats, texts: Sequence[str]) -> Floats:
        # fmin also sends NaN to the last row, where a category that an update added goes too.
        return self.table[np.fmin(values, len(self.table) - 1).astype(np.intp)]

    def check(self, column: ModelColumn) -> None:
        fits = column.type == "category" and len(self.table) and self.table.shape[1] == len(self.parts)
        if not fits or not np.isfinite(self.table).all():
            raise ValueError("a column's means do not fit it")


@dataclass(frozen=True, eq=False)
class CategorySource:
    """Learns `CategoryMeans`. A row is known by its category's code, and a missing one by the code after the last."""

    column: int
    classes: tuple[str, ...]
    n_categories: int

    def fit(self, codes: Integers, targets: Floats, weights: Floats, folds: list[Fold]) -> tuple[Encoding, Floats]:
        """The encoding from all rows, and each row's features from the rows that its fold learns from."""
        smoothing = _smoothing(codes, targets, weights)
        encoding = CategoryMeans(self.column, self.classes, self._table(codes, targets, weights, smoothing))
        features = np.full((len(codes), len(encoding.parts)), np.nan)
        is_new = np.zeros(len(codes), bool)
        for fold in folds:
            table = self._table(codes[fold.train], targets[fold.train], weights[fold.train], smoothing)
            # The overall mean falls as a fold's own rises, which would tell trees about the fold's targets.
            table[:, :-1] += _mean(targets, weights) - _mean(targets[fold.train], weights[fold.train])
            features[fold.test] = table[codes[fold.test]]
            is_new[fold.test] = np.bincount(codes[fold.train], minlength=len(table))[codes[fold.test]] == 0
        if is_new.sum() < FEWEST_NEW_ROWS:
            features[is_new] = np.nan
        return encoding, features

    def encode(self, encoding: Encoding, codes: Integers) -> Floats:
        return encoding.encode(codes.astype(np.float64), ())

    def _table(self, codes: Integers, targets: Floats, weights: Floats, smoothing: float) -> Floats:
        prior = _mean(targets, weights)
        covers, sums = _totals(codes, targets - prior, weights, self.n_categories + 1)
        table = np.column_stack([prior + sums / (covers + smoothing)[:, None], covers / covers.sum()])
        if not covers[-1]:
            # With a share of 0, a missing value would be answered as the few rarest categories were.
            table[-1, -1] = (table[:, -1] ** 2).sum()
        table[covers == 0] = table[-1]  # As at prediction, a category that was never seen counts as missing.
        return table


def _mean(targets: Floats, weights: Floats) -> Floats:
    return np.einsum("r,rt->t", weights, targets) / weights.sum()


def _totals(codes: Integers, targets: Floats, weights: Floats, size: int = 0) -> tuple[np.ndarray, Floats]:
    sums = [np.bincount(codes, weights * target, size) for target in targets.T]
    return np.bincount(codes, weights, size), np.column_stack(sums)


def _smoothing(codes: Integers, targets: Floats, weights: Floats) -> float:
    """How many rows the overall mean counts for: the variance within categories over that between them."""
    offsets = targets - _mean(targets, weights)
    offsets /= np.abs(offsets).max() or 1.0
    covers, sums = _totals(codes, offsets, weights)
    seen = covers > 0
    explained = float((sums[seen] ** 2 / covers[seen, None]).sum())
    within = (float(np.einsum("r,rt,rt", weights, offsets, offsets)) - explained) / max(len(codes) - seen.sum(), 1)
    between = (explained - within * (seen.sum() - 1)) / max(covers.sum() - (covers**2).sum() / covers.sum(), 1)
    return float(np.clip(within / between, LEAST_SMOOTHING, MOST_SMOOTHING)) if between > 0 else MOST_SMOOTHING
