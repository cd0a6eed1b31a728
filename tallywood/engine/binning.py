"""Each cell as one byte: 0 is missing, then a number's bin or a category, the rarest sharing 255."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tallywood.arrays import Bytes, Flags, Floats, Integers
from tallywood.engine.jit import Array, inline, kernel, unsigned
from tallywood.engine.simd import bit_mask, count_bits, load
from tallywood.run import in_threads

MAX_BINS = 255
GAP_EDGES = 8
EDGE_ROWS = 100_000
ROW_PADDING = 128
"""Traversal reads this many rows of a column at once, so a column has room past its last row."""
CELLS_PER_TASK = 1 << 16


@dataclass(frozen=True, eq=False)
class Bins:
    edges: Floats
    """Every number feature's edges, end to end. A value on an edge belongs to the bin below."""
    starts: NDArray[np.int64]
    """Where each feature's edges start, then where the last one's end."""
    categories: NDArray[np.int32]
    sources: NDArray[np.int32] | None = None
    """The matrix column that each feature reads, where some have several: another library's trees may tell more
    values of a column apart than a byte can."""
    category_codes: Bytes | None = None
    """With `sources`, every category feature's code for each of its categories, end to end."""

    @classmethod
    def fit(cls, matrix: Floats, categories: Integers, threads: int = 1) -> Self:
        sample = sample_for_edges(matrix)

        def edges_of(feature: int) -> Floats:
            if categories[feature]:
                return np.empty(0)
            column = sample[:, feature].copy()
            column.sort()
            return choose_edges(column)

        worth_threads = len(matrix) >= 5_000
        edges = in_threads(edges_of, range(len(categories)), threads if worth_threads else 1)
        starts = np.cumsum([0, *map(len, edges)], dtype=np.int64)
        return cls(np.concatenate(edges), starts, categories.astype(np.int32))

    @cached_property
    def categorical(self) -> Flags:
        return self.categories > 0

    @cached_property
    def sizes(self) -> Integers:
        """How many codes each feature has, with the one for missing."""
        bins = np.where(self.categorical, np.minimum(self.categories, MAX_BINS), np.diff(self.starts) + 1)
        return (bins + 1).astype(np.int32)

    @cached_property
    def edge_index(self) -> "EdgeIndex":
        sources = np.arange(len(self.categories), dtype=np.int32) if self.sources is None else self.sources
        code_starts = np.concatenate([[0], np.cumsum(self.categories, dtype=np.int64)])
        codes = self.category_codes
        if codes is None:
            ranks = np.arange(code_starts[-1]) - np.repeat(code_starts[:-1], self.categories)
            codes = np.minimum(ranks + 1, MAX_BINS).astype(np.uint8)
        return index_edges(self.edges, self.starts, sources, code_starts, codes)

    def codes_of_categories(self, feature: int) -> Bytes:
        start, end = self.edge_index.code_starts[feature : feature + 2]
        return self.edge_index.category_codes[start:end]

    def columns(self, matrix: Floats, threads: int = 1) -> Bytes:
        """The codes, features × rows, with padding after the last row."""
        codes = np.zeros((len(self.categories), len(matrix) + ROW_PADDING), np.uint8)
        if threads == 1:
            fill_codes(matrix, self.edge_index, codes, 0)
            return codes
        step = max(256, CELLS_PER_TASK // matrix.shape[1], -(-len(matrix) // (4 * threads)))

        def fill(start: int) -> None:
            fill_codes(matrix[start : start + step], self.edge_index, codes, start)

        in_threads(fill, range(0, len(matrix), step), threads)
        return codes

    def check(self, categories: Integers) -> None:
        if (self.edges.dtype, self.starts.dtype, self.categories.dtype) != (np.float64, np.int64, np.int32):
            raise ValueError("the bins have arrays of the wrong type")
        if self.sources is not None:
            if np.any((self.sources < 0) | (self.sources >= len(categories))) or not len(self.sources):
                raise ValueError("a feature reads a column that does not exist")
            categories = categories[self.sources]
        if not np.array_equal(self.categories, categories) or self.starts.shape != (len(categories) + 1,):
            raise ValueError("the bins do not match the model's columns")
        counts = np.diff(self.starts)
        in_range = (self.starts >= 0) & (self.starts <= self.edges.size)
        if self.edges.ndim != 1 or not in_range.all() or np.any((counts < 0) | (counts >= MAX_BINS)):
            raise ValueError("the bins' edges are out of range")
        if self.sources is not None or self.category_codes is not None:
            codes = self.category_codes
            if codes is None or len(codes) != categories.sum() or np.any(codes >= np.repeat(self.sizes, categories)):
                raise ValueError("the categories' codes are out of range")


def sample_for_edges(matrix: Floats) -> Floats:
    """Of a long table, a sample and each column's extremes, so that the rarest flag still gets its bin."""
    if len(matrix) <= 2 * EDGE_ROWS:
        return matrix
    rows = np.sort(np.random.default_rng(0).integers(len(matrix), size=EDGE_ROWS))
    return np.vstack([matrix[rows], np.fmin.reduce(matrix), np.fmax.reduce(matrix)])


@kernel
def choose_edges(ordered: Array) -> Array:
    """Edges for a sorted column, which is overwritten: one bin per value where they fit."""
    rows_through = np.empty(len(ordered), np.int64)
    count = 0
    for row in range(len(ordered)):
        value = ordered[row]
        if np.isnan(value):
            break
        count += count == 0 or value != ordered[unsigned(count - 1)]
        ordered[unsigned(count - 1)] = value
        rows_through[unsigned(count - 1)] = row + 1
    values = ordered[:count]
    cut_after = np.full(max(count - 1, 0), count <= MAX_BINS)
    if count > MAX_BINS:
        cut_widest_gaps(values, cut_after, np.zeros(GAP_EDGES), np.zeros(GAP_EDGES, np.int64))
        cut_by_rank(rows_through[:count], cut_after)
    edges = np.empty(MAX_BINS)
    n_edges = 0
    for index in range(count - 1):
        if cut_after[index]:
            edges[n_edges] = between(values[index], values[index + 1])
            n_edges += 1
    return edges[:n_edges]


@inline
def cut_widest_gaps(values: Array, cut_after: Array, widths: Array, places: Array) -> None:
    """Outliers and separate clusters get bins of their own, however few rows they have."""
    narrowest = 0
    for index in range(len(cut_after)):
        width = values[index + 1] - values[index]
        if width > widths[narrowest]:
            widths[narrowest] = width
            places[narrowest] = index
            for other in range(GAP_EDGES):
                if widths[other] < widths[narrowest]:
                    narrowest = other
    for place in places:
        cut_after[place] = True


@inline
def cut_by_rank(rows_through: Array, cut_after: Array) -> None:
    """Quantiles, finer toward both ends, where rare classes live.

    Rank counts half by rows and half by distinct values, so that a value in most rows cannot use up the bins.
    """
    n_cuts = MAX_BINS - 1 - GAP_EDGES
    per_row, per_value = 0.5 / rows_through[-1], 0.5 / len(rows_through)
    made = 0
    wanted = 0.0
    for index in range(len(cut_after)):
        rank = rows_through[index] * per_row + (index + 1) * per_value
        if rank >= wanted or len(cut_after) - index <= n_cuts - made:
            cut_after[index] = True
            made += 1
            if made == n_cuts:
                return
            # The cuts that are left share the rest evenly, on the arcsine scale.
            angle = np.arccos(1 - 2 * rank)
            wanted = (1 - np.cos(angle + (np.pi - angle) / (n_cuts - made + 1))) / 2


@inline
def between(low: float, high: float) -> float:
    """An edge with `low` on or below it and `high` above it."""
    if low == -np.inf:
        return np.nextafter(high, low)
    middle = low / 2 + high / 2
    return middle if low <= middle < high else low


class EdgeIndex(NamedTuple):
    """Edges in blocks of 16, padded with infinity: a value finds its block with one wide comparison, then its edge."""

    block_tops: Array
    first_block: Array
    blocks: Array
    sources: Array
    code_starts: Array
    category_codes: Array


@kernel
def index_edges(edges: Array, starts: Array, sources: Array, code_starts: Array, category_codes: Array) -> EdgeIndex:
    n_features = len(sources)
    edge_index = EdgeIndex(
        block_tops=np.full((n_features, 16), np.inf),
        first_block=np.zeros(n_features + 1, np.int64),
        blocks=np.full((len(edges) // 16 + n_features, 16), np.inf),
        sources=sources,
        code_starts=code_starts,
        category_codes=category_codes,
    )
    for feature in range(n_features):
        first, count = edge_index.first_block[feature], starts[feature + 1] - starts[feature]
        for index in range(count):
            edge_index.blocks[first + index // 16, index % 16] = edges[starts[feature] + index]
        for block in range(count // 16):
            edge_index.block_tops[feature, block] = edge_index.blocks[first + block, 15]
        edge_index.first_block[feature + 1] = first + count // 16 + 1
    return edge_index


@kernel
def fill_codes(matrix: Array, edge_index: EdgeIndex, codes: Array, first_row: int) -> None:
    for start in range(0, len(matrix), 128):
        code_rows(matrix[start : start + 128], edge_index, codes, first_row + start)


@inline
def code_rows(rows: Array, edge_index: EdgeIndex, codes: Array, first_row: int) -> None:
    for feature in range(len(edge_index.sources)):
        column, source = codes[feature, first_row:], unsigned(edge_index.sources[feature])
        first_code = edge_index.code_starts[feature]
        n_categories = edge_index.code_starts[feature + 1] - first_code
        tops, first_block = load(edge_index.block_tops, 16 * feature, 16), edge_index.first_block[feature]
        has_blocks = edge_index.first_block[feature + 1] - first_block > 1
        for row in range(len(rows)):
            value = rows[row, source]
            if n_categories:
                is_known = 0 <= value < n_categories
                column[row] = edge_index.category_codes[unsigned(first_code + int(value))] if is_known else 0
            else:
                block = count_bits(bit_mask(tops < value)) if has_blocks else 0
                below = 16 * block + count_bits(
                    bit_mask(load(edge_index.blocks, 16 * (first_block + block), 16) < value)
                )
                column[row] = below + (not np.isnan(value))


@kernel
def transposed(columns: Array, n_rows: int, n_spare: int) -> Array:
    """Rows × features, so that a row's codes share a cache line; then some spare rows."""
    codes = np.empty((n_rows + n_spare, len(columns)), np.uint8)
    for start in range(0, n_rows, 256):
        block = codes[start : min(start + 256, n_rows)]
        for feature in range(len(columns)):
            column = columns[feature, start:]
            for row in range(len(block)):
                block[row, feature] = column[row]
    return codes
