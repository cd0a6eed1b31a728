"""Trees as flat arrays: the members of nearly every ensemble."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tallywood.arrays import Bytes, Flags, Floats, Integers
from tallywood.engine.binning import Bins
from tallywood.engine.nodes import FIRST_SUBSET, LEAF, TEST_BYTES, THRESHOLD_TESTS, Grown, last_left_code, shift_tests
from tallywood.engine.predictor import Routes, find_leaves, plan_routes, sum_scores
from tallywood.engine.shap import QUADRATURES, Scoring, shapley_values
from tallywood.ensemble.graph import Graph, Tensor
from tallywood.ensemble.members.base import Members, MemberVotes, check_array


@dataclass(frozen=True, eq=False)
class Trees(Members):
    """Each tree's nodes lie breadth first, so the children of its k-th split are its nodes 2k + 1 and 2k + 2."""

    bins: Bins
    starts: NDArray[np.int64]
    """Each tree's first node, then the number of nodes."""
    feature: NDArray[np.uint16]
    test: NDArray[np.uint32]
    """A split's place in the bitsets (see engine.nodes). A leaf's class if it has one, else its row of `values`."""
    cover: NDArray[np.float32]
    """The training weight that reached each node."""
    subsets: Bytes
    values: Floats
    outputs: NDArray[np.int32]
    """Where a tree scores a single output, as in boosting, which one; else 0."""
    n_outputs: int

    @classmethod
    def join(cls, bins: Bins, grown: Sequence[Grown], n_outputs: int, outputs: Sequence[int] | None = None) -> Self:
        sizes = [len(tree.feature) for tree in grown]
        feature = np.concatenate([tree.feature for tree in grown])
        test = np.concatenate([tree.test for tree in grown])
        values = np.concatenate([tree.scores for tree in grown])
        starts = np.cumsum([0, *sizes], dtype=np.int64)
        shift_tests(
            feature,
            test,
            starts,
            np.cumsum([0, *(len(tree.subsets) for tree in grown)], dtype=np.int64),
            np.cumsum([0, *(len(tree.scores) for tree in grown)], dtype=np.int64),
            _pure_tests(values),
        )
        return cls(
            bins,
            starts,
            feature,
            test,
            np.concatenate([tree.cover for tree in grown]),
            np.concatenate([tree.subsets for tree in grown]),
            values,
            np.zeros(len(grown), np.int32) if outputs is None else np.array(outputs, np.int32),
            n_outputs,
        )

    def __len__(self) -> int:
        return len(self.outputs)

    @property
    def width(self) -> int:
        """How many outputs a leaf scores."""
        return self.values.shape[1]

    @cached_property
    def routes(self) -> Routes:
        bitsets = np.concatenate([THRESHOLD_TESTS, self.subsets])
        return plan_routes(self.feature, self.test, self.cover, self.starts, bitsets, self.bins.sizes)

    @cached_property
    def _parts(self) -> tuple:
        return tuple(self.bins.edge_index), tuple(self.routes)

    @cached_property
    def _scores(self) -> Floats:
        return np.concatenate([np.eye(2), self.values]) if self.width == 2 else self.values

    def tree(self, index: int) -> "Tree":
        return Tree(self, range(len(self))[index])

    @cached_property
    def parents(self) -> NDArray[np.int32]:
        """With nodes numbered through all trees; −1 for a root."""
        parents, is_child = np.full(len(self.feature), -1, np.int32), np.ones(len(self.feature), bool)
        is_child[self.starts[:-1]] = False
        parents[is_child] = np.flatnonzero(self.feature != LEAF).repeat(2)
        return parents

    def split(self, feature: int, test: int) -> "Split":
        bins, bitsets = self.bins, self.routes.bitsets
        source, missing_left = int(bins.edge_index.sources[feature]), not bitsets[test] & 1
        if bins.categorical[feature]:
            left = np.unpackbits(bitsets[test : test + TEST_BYTES], bitorder="little") == 0
            codes = bins.codes_of_categories(feature)
            return Split(feature=source, threshold=None, left_categories=left[codes], missing_left=missing_left)
        code = last_left_code(test)
        threshold = float(bins.edges[bins.starts[feature] + code - 1]) if code else -np.inf
        return Split(feature=source, threshold=threshold, left_categories=None, missing_left=missing_left)

    def leaves(self, matrix: Floats) -> Integers:
        """Rows × trees: the node that each row ends in."""
        return self.leaves_of_codes(self.bins.columns(matrix), len(matrix))

    def leaves_of_codes(self, columns: Bytes, n_rows: int) -> Integers:
        leaves = np.empty((n_rows, len(self)), np.uint32)
        if n_rows:
            find_leaves(self.routes, columns, leaves)
        return leaves

    def leaf_scores(self, leaves: Integers) -> Floats:
        """Rows × trees × width."""
        return self.node_scores(leaves + self.starts[:-1])

    def node_scores(self, nodes: Integers) -> Floats:
        """The scores of leaves that are numbered through all trees, along a new last axis."""
        tests = self.test[nodes]
        if self.width == 1:
            return self.values[tests]
        scores = (tests[..., None] == np.arange(self.width)).astype(np.float64)
        mixed = tests >= self.width
        scores[mixed] = self.values[tests[mixed] - self.width]
        return scores

    def scores(self, matrix: Floats) -> Floats:
        scores = self.leaf_scores(self.leaves(matrix))
        return scores if self.width == self.n_outputs else scores * (self.outputs[:, None] == np.arange(self.n_outputs))

    def total(self, matrix: Floats, weights: Floats) -> Floats:
        totals = np.zeros((len(matrix), self.n_outputs))
        if len(matrix):
            by_tree = np.ascontiguousarray(weights.T)
            sum_scores(matrix, self._parts, self.test, self._scores, self.outputs, by_tree, totals)
        return totals

    def hardened(self) -> "Trees":
        return self._hardened

    @cached_property
    def _hardened(self) -> "Trees":
        test = self.test.copy()
        mixed = (self.feature == LEAF) & (test >= self.width)
        test[mixed] = self.values.argmax(axis=1)[test[mixed] - self.width]
        hardened = replace(self, test=test, values=np.empty((0, self.width)))
        if "routes" in vars(self):
            vars(hardened)["routes"] = self.routes
        return hardened

    def top_classes(self, matrix: Floats, n_classes: int) -> Integers:
        return self.hardened().test[self.leaves(matrix) + self.starts[:-1]]

    def votes(self, matrix: Floats) -> MemberVotes:
        leaves = self.leaves(matrix)
        return MemberVotes(leaves, self.leaf_scores(leaves), self.outputs)

    def path_trees(self) -> Self:
        return self

    def explained_nodes(self) -> int:
        return len(self.feature)

    def contributions(self, matrix: Floats, weights: Floats, outputs: Integers) -> Floats:
        scoring = Scoring(
            starts=self.starts,
            test=self.test,
            cover=self.cover,
            values=self.values,
            outputs=self.outputs,
            sources=self.bins.edge_index.sources,
            n_sources=matrix.shape[1],
        )
        codes, weights = self.bins.columns(matrix), np.array(weights, np.float64, order="C")
        return shapley_values(self.routes, scoring, codes, weights, outputs.astype(np.int64), QUADRATURES)

    def scores_log_odds(self) -> bool:
        return self.width == 1 and self.n_outputs == 2

    def onnx_scores(self, graph: Graph, matrix: Tensor, n_outputs: int) -> Tensor:
        if self.width != n_outputs:
            return super().onnx_scores(graph, matrix, n_outputs)
        table = np.vstack([np.eye(n_outputs), self.values]) if n_outputs > 1 else self.values
        return graph.add("Gather", table, graph.leaf_tests(self, matrix))

    def onnx_total(self, graph: Graph, matrix: Tensor, weights: Tensor, n_outputs: int) -> Tensor:
        if self.width > 1:
            return super().onnx_total(graph, matrix, weights, n_outputs)
        # Each tree scores one output: a cell for every tree and class would be mostly zeros.
        steps = graph.add("Gather", self.values[:, 0], graph.leaf_tests(self, matrix))
        return graph.add("MatMul", graph.add("Mul", steps, weights), np.eye(n_outputs)[self.outputs])

    def plain_trees(self) -> Self:
        return self

    def map_trees(self, change: Callable[["Trees"], "Trees"]) -> "Trees":
        return change(self)

    def check(self, categories: Integers, n_outputs: int) -> None:
        self.bins.check(categories)
        check_array("the trees' outputs", self.outputs, np.int32, None)
        check_array("the trees' starts", self.starts, np.int64, len(self) + 1)
        n_nodes = int(self.starts[-1])
        check_array("the trees' features", self.feature, np.uint16, n_nodes)
        check_array("the trees' tests", self.test, np.uint32, n_nodes)
        check_array("the trees' covers", self.cover, np.float32, n_nodes)
        check_array("the trees' subsets", self.subsets, np.uint8, None)
        check_array("the trees' values", self.values, np.float64, None, None)
        last_output = self.outputs.astype(np.int64) + self.width
        if self.n_outputs != n_outputs or self.width not in (1, n_outputs):
            raise ValueError("the trees do not match the model's outputs")
        if np.any((self.outputs < 0) | (last_output > n_outputs)) or np.any(self.cover <= 0):
            raise ValueError("a tree's output or cover is out of range")
        self._check_shapes()
        self._check_tests()

    def _check_shapes(self) -> None:
        if self.starts[0] != 0 or np.any(self.starts[1:] <= self.starts[:-1]):
            raise ValueError("the trees' starts are out of order")
        # Read in order, each split promises two nodes and each node keeps one promise: a tree ends when none is left.
        owed = np.cumsum(1 - 2 * (self.feature == LEAF))
        owed += 1 + np.repeat(np.arange(len(self)), np.diff(self.starts))
        if not np.array_equal(np.flatnonzero(owed <= 0), self.starts[1:] - 1):
            raise ValueError("a tree's children do not follow their parents")

    def _check_tests(self) -> None:
        splits, leaves = np.flatnonzero(self.feature != LEAF), np.flatnonzero(self.feature == LEAF)
        feature, test = self.feature[splits].astype(np.intp), self.test[splits].astype(np.int64)
        if np.any(feature >= len(self.bins.sizes)):
            raise ValueError("a split names a feature that does not exist")
        sizes = self.bins.sizes[feature]
        subset_fits = (test >= FIRST_SUBSET) & (test + (sizes + 7) // 8 <= FIRST_SUBSET + len(self.subsets))
        threshold_fits = (test % TEST_BYTES == 0) & (test // (2 * TEST_BYTES) < sizes - 1)
        if not np.where(self.bins.categorical[feature], subset_fits, threshold_fits).all():
            raise ValueError("a split's test is out of range")
        if np.any(self.test[leaves] >= _pure_tests(self.values) + len(self.values)):
            raise ValueError("a leaf names scores that do not exist")


def _pure_tests(values: Floats) -> int:
    """How many leaf tests stand for a single class, before those that name a row of values."""
    return values.shape[1] if values.shape[1] > 1 else 0


class Split(NamedTuple):
    feature: int
    """The column of the matrix."""
    threshold: float | None
    """Numbers up to this go left; −inf where only missing values do."""
    left_categories: Flags | None
    missing_left: bool


class Tree:
    """One of the trees, to read node by node."""

    def __init__(self, trees: Trees, index: int) -> None:
        self._trees = trees
        self._root = int(trees.starts[index])
        nodes = slice(self._root, trees.starts[index + 1])
        self.feature = trees.feature[nodes]
        self.cover = trees.cover[nodes]
        splits = self.feature != LEAF
        self.left = (2 * np.cumsum(splits) - 1) * splits

    def __len__(self) -> int:
        return len(self.feature)

    def scores(self, node: int) -> Floats:
        return self._trees.node_scores(np.array([self._root + node]))[0]

    def split(self, node: int) -> Split:
        return self._trees.split(int(self.feature[node]), int(self._trees.test[self._root + node]))
