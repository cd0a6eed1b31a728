"""Bins for rows that keep coming. Edges are added and never moved, so every split keeps its threshold."""

import math

import numpy as np

from tallywood.arrays import Floats, Integers
from tallywood.engine.binning import MAX_BINS, Bins
from tallywood.engine.nodes import FIRST_SUBSET, TEST_BYTES
from tallywood.tables.examples import Examples

FIRST_EDGES = 96
"""The first rows get this many. The rest are kept for values that turn up later."""
CROWD = 8
"""A bin is cut again if it holds one in this many of a batch's distinct values, and at least this many.

A batch may take one in this many of the edges that are left.
"""


def widened(bins: Bins | None, examples: Examples) -> Bins:
    """The bins, with more edges where the new rows need them."""
    known = np.split(bins.edges, bins.starts[1:-1]) if bins else [np.empty(0)] * examples.n_features
    edges = [
        np.empty(0) if n_categories else _with_new_edges(old, column)
        for old, column, n_categories in zip(known, examples.matrix.T, examples.categories, strict=True)
    ]
    starts = np.cumsum([0, *map(len, edges)], dtype=np.int64)
    return Bins(np.concatenate(edges), starts, examples.categories.astype(np.int32))


def _with_new_edges(edges: Floats, column: Floats) -> Floats:
    values = np.sort(column[np.isfinite(column)])
    distinct = np.unique(values)
    # Half by rows and half by distinct values, so that a value in most rows cannot use up the edges.
    wanted = np.setdiff1d([*_spread(values, FIRST_EDGES // 2), *_spread(distinct, FIRST_EDGES // 2)], edges)
    if len(distinct) > 1:
        wanted = wanted[wanted < distinct[-1]]
    quota = max(FIRST_EDGES - len(edges), math.ceil((MAX_BINS - 1 - len(edges)) / CROWD))
    if len(edges) < FIRST_EDGES:
        return np.union1d(edges, _spread(wanted, quota))
    counts = np.bincount(edges.searchsorted(distinct), minlength=len(edges) + 1)
    crowded = counts[edges.searchsorted(wanted)] >= max(len(distinct) / CROWD, CROWD)
    reach = edges[-1] / CROWD - edges[0] / CROWD
    outside = (wanted - reach > edges[-1]) | (wanted + reach < edges[0])
    return np.union1d(edges, _spread(wanted[crowded | outside], quota))


def _spread(ordered: Floats, count: int) -> Floats:
    """At most this many, evenly spaced."""
    return ordered if len(ordered) <= count else ordered[(2 * np.arange(count) + 1) * len(ordered) // (2 * count)]


class Recoding:
    """Turns tests on the codes of earlier bins into the same tests on widened ones."""

    def __init__(self, old: Bins, new: Bins) -> None:
        self.keeps_kinds = np.array_equal(old.categorical, new.categorical)
        """False where a column that was empty has its first categories."""
        self._cuts = np.zeros((len(new.categories), MAX_BINS + 1), np.int64)
        pairs = zip(np.split(old.edges, old.starts[1:-1]), np.split(new.edges, new.starts[1:-1]), strict=True)
        for cuts, (before, after) in zip(self._cuts, pairs, strict=True):
            cuts[1 : len(before) + 1] = after.searchsorted(before) + 1

    def __call__(self, features: Integers, tests: Integers) -> Integers:
        cuts = np.where(tests < FIRST_SUBSET, tests // (2 * TEST_BYTES), 0)
        return tests + (self._cuts[features, cuts] - cuts) * 2 * TEST_BYTES
