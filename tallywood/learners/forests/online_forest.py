"""Online random forest (Saffari et al. 2009): trees that learn each row once, and can take more rows later."""

from collections.abc import Callable
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field

from tallywood.arrays import Bytes, Flags, Integers
from tallywood.engine.binning import Bins
from tallywood.engine.nodes import THRESHOLD_TESTS
from tallywood.engine.numerics import random_state
from tallywood.engine.online.grower import random_subsets
from tallywood.engine.online.state import GrowerState, Stream, TreeParams
from tallywood.ensemble.ensemble import Ensemble
from tallywood.ensemble.members.online import OnlineTrees
from tallywood.errors import InvalidInput
from tallywood.learners.algorithm import Fitted
from tallywood.learners.base.online_tree import Recoding, StoredTree, join, learn, new_tree, resume, widened
from tallywood.learners.base.tree import UNLIMITED, Count, LeafCount
from tallywood.learners.voting_rule import VotingParams, with_voting_rule
from tallywood.run import Run
from tallywood.tables.preparing.examples import Examples

REPEATS, TESTS = range(2)
"""A tree's two streams of random numbers for a batch."""
LARGEST = 1e90
"""Of a weight or a target: sums of weight × target² must stay finite however many rows are to come."""


class OnlineForestParams(VotingParams):
    n_estimators: Count = 100
    """How many trees."""
    n_tests: Annotated[int, Field(ge=1, le=256)] = 12
    """Random tests that each leaf keeps statistics for."""
    min_samples_split: Count = 20
    """A leaf splits once it has seen more rows than this (the paper's α)."""
    min_gain: Annotated[float, Field(ge=0, lt=1)] = 0.05
    """The share of a leaf's impurity that its best test must remove (the paper's β)."""
    max_depth: Count | None = None
    """By default any depth."""
    max_leaf_nodes: LeafCount = 2_000
    """Bounds the model's size. A full tree's leaves go on learning their classes or values."""
    replant: bool = False
    """Start a tree anew when its out-of-bag error rises: for streams whose labels drift."""
    shuffle: bool | None = None
    """Learn each batch in a random order. By default yes, unless trees are replanted."""
    voting: Literal["soft", "majority", "weighted", "veto", "trusted_veto"] = "soft"
    """How the trees' votes are weighed. The dynamic rules would need earlier rows."""

    def resolved(self, n_features: int, n_classes: int) -> Self:
        return VotingParams.resolved(self.with_defaults(shuffle=not self.replant), n_features, n_classes)

    def tree_count(self, n_classes: int) -> int:
        return self.n_estimators

    def leaves_rows_out(self, n_rows: int) -> bool:
        return True

    def tree_params(self) -> TreeParams:
        depth = self.max_depth or UNLIMITED
        return TreeParams(
            min_split_rows=self.min_samples_split,
            min_gain=float(self.min_gain),
            max_depth=depth,
            max_leaves=self.max_leaf_nodes,
            replant=self.replant,
        )


@with_voting_rule
def fit(examples: Examples, params: OnlineForestParams, run: Run) -> Fitted:
    def start(index: int) -> GrowerState:
        return new_tree(examples.n_features, params.n_tests)

    return _learn_batch(examples, params, run, widened(None, examples), random_subsets(run.random()), start, 0)


def fit_more(trees: OnlineTrees, outputs: Integers, examples: Examples, params: OnlineForestParams, run: Run) -> Fitted:
    """Go on from these trees, which stay as they are. `outputs` is the number that each of their classes has now."""
    bins = widened(trees.bins, examples)
    recode = Recoding(trees.bins, bins)

    def resumed(index: int) -> GrowerState:
        return resume(trees, index, recode, outputs)

    params = params.model_copy(update={"n_estimators": len(trees)})
    return _learn_batch(examples, params, run, bins, trees.subsets, resumed, trees.rows_learnt)


def _learn_batch(
    examples: Examples,
    params: OnlineForestParams,
    run: Run,
    bins: Bins,
    subsets: Bytes,
    state_of: Callable[[int], GrowerState],
    earlier_rows: int,
) -> Fitted:
    params, n_rows = params.resolved(examples.n_features, examples.n_classes), len(examples)
    order = run.random(earlier_rows).permutation(n_rows) if params.shuffle else np.arange(n_rows)
    stream = _stream(examples, order, bins, subsets, run.threads)

    def first_row(index: int) -> int:
        # The first rows decide a tree's top splits, so trees differ more if each starts elsewhere.
        return index * n_rows // params.n_estimators if params.shuffle else 0

    def repeats(index: int) -> Bytes:
        counts = run.random(earlier_rows, index, REPEATS).poisson(1, n_rows).astype(np.uint8)
        # A new tree that skipped every row would have no answer.
        counts[0] = max(counts[0], earlier_rows == 0)
        return counts

    def online_tree(index: int) -> StoredTree:
        random = random_state(run.random(earlier_rows, index, TESTS))
        return learn(
            state_of(index), stream._replace(first=first_row(index)), repeats(index), params.tree_params(), random
        )

    def out_of_bag(index: int) -> Flags:
        skipped = np.empty(n_rows, np.bool_)
        skipped[np.roll(order, -first_row(index))] = repeats(index) == 0
        return skipped

    stored = run.map(online_tree, range(params.n_estimators))
    trees = join(bins, subsets, stored, examples.n_outputs, earlier_rows + n_rows)
    weights, base = np.full(len(trees), 1 / len(trees)), np.zeros(examples.n_outputs)
    notes = {"impurity_decrease": np.sum([memory.gains for memory in trees.memories], axis=0).tolist()}
    return Fitted(Ensemble(trees, weights, base, "identity", params.voting), notes, out_of_bag)


def _stream(examples: Examples, order: Integers, bins: Bins, subsets: Bytes, threads: int) -> Stream:
    n_rows, target = len(examples), examples.target[order]
    outputs, amounts = (target, np.ones(n_rows)) if examples.n_classes else (np.zeros(n_rows), target)
    if examples.weights.max() > LARGEST or np.abs(amounts).max() > LARGEST:
        raise InvalidInput(f"An online forest takes weights and targets up to {LARGEST:g}. Give them in a larger unit.")
    return Stream(
        codes=np.ascontiguousarray(bins.columns(examples.matrix, threads).T[order]),
        outputs=outputs.astype(np.int32),
        amounts=amounts.astype(np.float64),
        weights=examples.weights[order].astype(np.float64),
        sizes=bins.sizes,
        categorical=bins.categorical,
        bitsets=np.concatenate([THRESHOLD_TESTS, subsets]),
        n_classes=int(examples.n_classes),
    )
