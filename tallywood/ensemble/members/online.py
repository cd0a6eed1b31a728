"""Trees that can go on learning: the usual form, and the statistics of each leaf."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from tallywood.arrays import Flags, Floats, Integers
from tallywood.engine.nodes import FIRST_SUBSET, LEAF, TEST_BYTES
from tallywood.engine.online.grower import SUBSETS
from tallywood.engine.online.state import DRIFT_SIZE, EVER
from tallywood.ensemble.members.base import check_array
from tallywood.ensemble.members.trees import Trees

MOST_ROWS = 2**53


@dataclass(frozen=True, eq=False)
class Memory:
    """What one tree's leaves have summed up, in the order of the leaves. engine.online.state explains the fields."""

    seen: NDArray[np.int64]
    squares: Floats
    tried_features: NDArray[np.uint16]
    tried_tests: NDArray[np.uint16]
    met_missing: Flags
    weights: Floats
    tally_leaves: NDArray[np.int32]
    """In rising order."""
    tally_outputs: NDArray[np.int32]
    sums: Floats
    health: Floats
    gains: Floats

    def check(self, trees: Trees, n_leaves: int, n_tests: int) -> None:
        check_array("the leaves' counts", self.seen, np.int64, n_leaves)
        check_array("the leaves' squares", self.squares, np.float64, n_leaves)
        check_array("the leaves' features", self.tried_features, np.uint16, n_leaves, n_tests)
        check_array("the leaves' tests", self.tried_tests, np.uint16, n_leaves, n_tests)
        check_array("the leaves' flags", self.met_missing, np.bool_, n_leaves, n_tests)
        check_array("the leaves' weights", self.weights, np.float64, n_leaves, n_tests + 2)
        check_array("the tallies' leaves", self.tally_leaves, np.int32, None)
        check_array("the tallies' outputs", self.tally_outputs, np.int32, len(self.tally_leaves))
        check_array("the tallies' sums", self.sums, np.float64, len(self.tally_leaves), n_tests + 2)
        check_array("a tree's errors", self.health, np.float64, DRIFT_SIZE)
        if trees.bins.sources is not None:
            raise ValueError("an online tree has several features for a column")
        check_array("a tree's gains", self.gains, np.float64, len(trees.bins.sizes))
        if np.any((self.seen < 0) | (self.seen > MOST_ROWS) | (self.weights[:, EVER] <= 0)) or self.weights.min() < 0:
            raise ValueError("a leaf's count or weight is out of range")
        self._check_tallies(n_leaves, trees.n_outputs)
        self._check_tests(trees)

    def _check_tallies(self, n_leaves: int, n_outputs: int) -> None:
        in_order = np.all(np.diff(self.tally_leaves.astype(np.int64) * n_outputs + self.tally_outputs) > 0)
        if not (in_order and np.array_equal(np.unique(self.tally_leaves), np.arange(n_leaves))):
            raise ValueError("the tallies do not match the leaves")
        if np.any((self.tally_outputs < 0) | (self.tally_outputs >= n_outputs)):
            raise ValueError("a tally names an output that does not exist")
        by_leaf = np.add.reduceat(self.sums, self.tally_leaves.searchsorted(np.arange(n_leaves)))
        if n_outputs > 1 and (self.sums.min() < 0 or not np.allclose(by_leaf, self.weights, rtol=1e-6, atol=1e-300)):
            raise ValueError("the classes' weights do not add up to their leaf's")

    def _check_tests(self, trees: Trees) -> None:
        features, tests = self.tried_features[self.seen > 0], self.tried_tests[self.seen > 0]
        if np.any(features >= len(trees.bins.sizes)):
            raise ValueError("a leaf tries a feature that does not exist")
        subset_fits = (tests >= FIRST_SUBSET) & (tests < FIRST_SUBSET + len(trees.subsets))
        threshold_fits = tests // (2 * TEST_BYTES) < trees.bins.sizes[features] - 1
        if (
            np.any(tests % TEST_BYTES)
            or not np.where(trees.bins.categorical[features], subset_fits, threshold_fits).all()
        ):
            raise ValueError("a leaf's test is out of range")


@dataclass(frozen=True, eq=False)
class OnlineTrees(Trees):
    memories: tuple[Memory, ...]
    rows_learnt: int

    def online_trees(self) -> Self:
        return self

    def check(self, categories: Integers, n_outputs: int) -> None:
        super().check(categories, n_outputs)
        if len(self.memories) != len(self) or not 0 < self.rows_learnt <= MOST_ROWS:
            raise ValueError("the leaves' statistics do not match the trees")
        if len(self.subsets) != 2 * SUBSETS * TEST_BYTES or np.any(self.test[self.feature != LEAF] % TEST_BYTES):
            raise ValueError("the tests of categories are out of range")
        for memory, n_nodes in zip(self.memories, np.diff(self.starts).tolist(), strict=True):
            memory.check(self, (n_nodes + 1) // 2, max(self.memories[0].tried_tests.shape[1], 1))
