"""The seam between an algorithm, which picks each member's rows and columns, and the kind of member that it makes."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock
from typing import Any, Generic, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from tallywood.arrays import Floats, Integers
from tallywood.engine.nodes import LEAF, Grown
from tallywood.ensemble.members.base import Members
from tallywood.ensemble.members.trees import Trees
from tallywood.learners.algorithm import tree_notes
from tallywood.learners.base.tree import TrainingSet, TreeParams, unit_weights
from tallywood.tables.preparing.examples import Examples

Piece = TypeVar("Piece")

ROWS_PER_BATCH = 30_000
"""On a small table a tree grows in less time than Python takes to ask for it, so several grow in one call."""
MOST_PER_BATCH = 17


class Trainer(ABC, Generic[Piece]):
    """Examples made ready once, for any number of members."""

    batch_size = 1
    """How many members are worth fitting in one call."""

    def __init__(self, examples: Examples) -> None:
        self.examples = examples
        self.weights = unit_weights(examples.weights)

    @abstractmethod
    def fit(self, weights: Floats, random: np.random.Generator, features: Integers | None = None) -> Piece:
        """One member on the rows that have weight, and on all features or the given ones."""

    def fit_each(self, weights: Floats, seeds: Integers, features: Integers) -> list[Piece]:
        """A member for each seed, with that row of the weights and of the counts of features drawn."""
        members = zip(weights, map(np.random.default_rng, seeds), map(np.flatnonzero, features), strict=True)
        return [self.fit(*member) for member in members]

    @abstractmethod
    def join(self, pieces: Sequence[Piece]) -> Members: ...

    def notes(self, pieces: Sequence[Piece]) -> dict[str, Any]:
        return {}

    def answers(self, piece: Piece) -> np.ndarray:
        """The member's class or value for every training row."""
        scores = self.join([piece]).scores(self.examples.matrix)[:, 0]
        return self._decided(scores)

    def _decided(self, scores: Floats) -> np.ndarray:
        return scores.argmax(axis=1) if self.examples.n_classes else scores[:, 0]


class TreeTrainer(Trainer[Grown]):
    def __init__(self, examples: Examples, params: TreeParams, threads: int = 1) -> None:
        super().__init__(examples)
        self.data, self.params = TrainingSet.of(examples, threads), params
        self.batch_size = min(max(ROWS_PER_BATCH // len(examples), 1), MOST_PER_BATCH)

    def fit(self, weights: Floats, random: np.random.Generator, features: Integers | None = None) -> Grown:
        return self.data.grow(weights, self.params, random, features)

    def fit_each(self, weights: Floats, seeds: Integers, features: Integers) -> list[Grown]:
        return self.data.grow_each(weights, self.params, seeds, features)

    def join(self, pieces: Sequence[Grown]) -> Trees:
        return Trees.join(self.data.bins, pieces, self.examples.n_outputs)

    def notes(self, pieces: Sequence[Grown]) -> dict[str, Any]:
        return tree_notes(pieces)

    def answers(self, piece: Grown) -> np.ndarray:
        tree = self.join([piece])
        leaves = np.flatnonzero(tree.feature == LEAF)
        answers = np.zeros(len(tree.feature))
        answers[leaves] = self._decided(tree.node_scores(leaves))
        return answers.take(self.training_leaves(tree))

    def training_leaves(self, tree: Trees) -> Integers:
        return tree.leaves_of_codes(self.data.columns, len(self.examples))[:, 0]


_lock = Lock()
_settings = ExitStack()
_users = 0


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Also hides scikit-learn's warnings, which a weak member's rough fit does not merit.

    Both settings belong to the whole process, so the first thread in makes them and the last one out undoes them.
    """
    global _users
    with _lock:
        if not _users:
            _settings.enter_context(_controller().limit(limits=1, user_api="blas"))
            _settings.enter_context(warnings.catch_warnings())
            warnings.filterwarnings("ignore", module="sklearn")
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _settings.close()


@cache
def _controller() -> ThreadpoolController:
    # It controls only the libraries that are loaded by now, and SciPy brings a BLAS of its own.
    import scipy.linalg  # noqa: F401

    return ThreadpoolController()
