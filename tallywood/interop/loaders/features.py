"""Splits on doubles and on any number of categories, as tests on byte codes.

The edges of a column's bins are the very thresholds that its splits use, so no row changes sides. Where they do not
fit in a byte, the column gets several features, and each split reads the one that holds its own threshold or subset.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tallywood.arrays import Bytes, Flags, Floats, Integers
from tallywood.engine.binning import MAX_BINS, Bins
from tallywood.engine.nodes import FIRST_SUBSET, LEAF, TEST_BYTES
from tallywood.errors import TooLarge

MAX_EDGES = MAX_BINS - 1
MOST_CATEGORY_CODES = 2**28


class Splits(NamedTuple):
    column: Integers
    threshold: Floats
    """−inf where only missing values go left."""
    missing_left: Flags
    subsets: Mapping[int, Integers]
    """For each split of a category column, the places in its list of the categories that go left."""


class CodedSplits(NamedTuple):
    bins: Bins
    feature: Integers
    test: Integers
    subsets: Bytes


def code_splits(splits: Splits, categories: Integers) -> CodedSplits:
    """`categories` is how many each column has; 0 for a number."""
    feature, test = np.empty((2, len(splits.column)), np.int64)
    sources: list[int] = []
    edges, tables, bitsets = [], [np.empty(0, np.uint8)], [np.empty(0, np.uint8)]
    next_test, room = FIRST_SUBSET, MOST_CATEGORY_CODES
    by_column = np.split(
        np.argsort(splits.column, kind="stable"), np.bincount(splits.column, minlength=len(categories)).cumsum()
    )
    for column, (n_categories, own) in enumerate(zip(categories.tolist(), by_column, strict=False)):
        missing_right = ~splits.missing_left[own]
        if n_categories:
            subsets = [splits.subsets[split] for split in own.tolist()]
            codes, chosen = _category_codes(subsets, n_categories, room)
            bits = _bitsets(subsets, codes, chosen, missing_right)
            test[own] = next_test + bits.shape[1] * np.arange(len(own))
            next_test, room = next_test + bits.size, room - codes.size
            tables.append(codes.ravel())
            bitsets.append(bits.ravel())
            new_edges = [np.empty(0)] * len(codes)
        else:
            new_edges, chosen, last_left = _edges(splits.threshold[own])
            test[own] = (2 * last_left + missing_right) * TEST_BYTES
        feature[own] = len(sources) + chosen
        sources += [column] * len(new_edges)
        edges += new_edges
    if len(sources) >= LEAF:
        raise _too_fine(f"over {LEAF * MAX_EDGES:,} different thresholds")
    starts = np.cumsum([0, *map(len, edges)], dtype=np.int64)
    counts = categories[sources].astype(np.int32)
    bins = Bins(np.concatenate(edges), starts, counts, np.array(sources, np.int32), np.concatenate(tables))
    return CodedSplits(bins, feature, test, np.concatenate(bitsets))


def _edges(thresholds: Floats) -> tuple[list[Floats], Integers, Integers]:
    """Each feature's edges; and for each split, its feature and the last code that goes left."""
    is_edge = thresholds > -np.inf
    edges, ranks = np.unique(thresholds[is_edge], return_inverse=True)
    chosen, last_left = np.zeros((2, len(thresholds)), np.int64)
    chosen[is_edge], last_left[is_edge] = ranks // MAX_EDGES, ranks % MAX_EDGES + 1
    return np.split(edges, range(MAX_EDGES, len(edges), MAX_EDGES)), chosen, last_left


def _category_codes(subsets: list[Integers], n_categories: int, room: int) -> tuple[Bytes, Integers]:
    """Features × categories of codes, and each split's feature.

    Categories share a code as long as none of the feature's splits parts them. Each split divides the codes further,
    and the one that would need too many starts the next feature.
    """
    chosen = np.zeros(len(subsets), np.int64)
    if n_categories <= MAX_BINS:
        return np.arange(1, n_categories + 1, dtype=np.uint8)[None], chosen
    features, sizes = [np.ones(n_categories, np.uint8)], np.array([0, n_categories])
    for split, subset in enumerate(subsets):
        while True:
            codes = features[-1]
            going = np.bincount(codes[subset], minlength=len(sizes))
            parted = np.flatnonzero((going > 0) & (going < sizes))
            if len(sizes) + len(parted) <= MAX_BINS + 1:
                break
            if len(features) * n_categories > room:
                raise _too_fine(f"so many splits on a column of {n_categories:,} categories")
            features.append(np.ones(n_categories, np.uint8))
            sizes = np.array([0, n_categories])
        recoded = np.arange(len(sizes))
        recoded[parted] = len(sizes) + np.arange(len(parted))
        codes[subset] = recoded[codes[subset]]
        sizes[parted] -= going[parted]
        sizes, chosen[split] = np.concatenate([sizes, going[parted]]), len(features) - 1
    return np.array(features), chosen


def _bitsets(subsets: list[Integers], codes: Bytes, chosen: Integers, missing_right: Flags) -> Bytes:
    """Splits × bytes, with a bit set for each code that goes right."""
    right = np.ones((len(subsets), min(codes.shape[1], MAX_BINS) + 1), bool)
    owners = np.repeat(np.arange(len(subsets)), list(map(len, subsets)))
    right[owners, codes[chosen[owners], np.concatenate([np.empty(0, np.int64), *subsets])]] = False
    right[:, 0] = missing_right
    return np.packbits(right, axis=1, bitorder="little")


def _too_fine(what: str) -> TooLarge:
    return TooLarge(f"The model has {what}, which is more than Tallywood can hold. Train fewer or smaller trees.")
