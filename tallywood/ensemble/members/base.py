"""What an ensemble needs from its members. Nothing outside this folder asks what kind they are."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tallywood.arrays import Floats, Integers, row_blocks
from tallywood.ensemble.graph import Graph, Tensor, inexpressible
from tallywood.errors import InvalidInput

if TYPE_CHECKING:
    from tallywood.ensemble.ensemble import Ensemble
    from tallywood.ensemble.members.online import OnlineTrees
    from tallywood.ensemble.members.trees import Trees

VOTES_PER_BLOCK = 2**14


class MemberVotes(NamedTuple):
    leaves: Integers | None
    scores: Floats
    """Rows × members × as many outputs as a member scores."""
    outputs: Integers
    """The output that each member's first score is for."""


class Members(ABC):
    """A group of members that score rows together. Each kind is a frozen dataclass of arrays.

    Three methods make a kind that predicts and votes. Paths, contributions and ONNX are refused until it adds them.
    """

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def scores(self, matrix: Floats) -> Floats:
        """Rows × members × outputs: class probabilities, a value, or a boosted tree's step."""

    @abstractmethod
    def check(self, categories: Integers, n_outputs: int) -> None:
        """Raise ValueError unless it is safe to predict with these arrays, which may come from anyone's file."""

    def total(self, matrix: Floats, weights: Floats) -> Floats:
        """Σ weight × scores, as rows × outputs. `weights` is rows × members, or one row for all."""
        weights = np.broadcast_to(weights, (len(matrix), len(self)))
        blocks = row_blocks(max(len(matrix), 1), len(self), VOTES_PER_BLOCK)
        return np.concatenate([(self.scores(matrix[rows]) * weights[rows, :, None]).sum(axis=1) for rows in blocks])

    def predictions(self, matrix: Floats) -> Floats:
        """What each member answers alone: its scores, unless a combiner is folded into those."""
        return self.scores(matrix)

    def leaves(self, matrix: Floats) -> Integers | None:
        """Rows × members: the node that each row ends in. None for members that have no leaves."""
        return None

    def kinds(self) -> list[str | None]:
        """What each member is; None for a tree."""
        return [None] * len(self)

    def hardened(self) -> "Members":
        """The same members, each putting all of its score on its top class."""
        return Hardened(self)

    def top_classes(self, matrix: Floats, n_classes: int) -> Integers:
        """Rows × members: the class that each votes for."""
        chosen = np.empty((len(matrix), len(self)), np.int64)
        for rows in row_blocks(len(matrix), len(self) * n_classes):
            chosen[rows] = self.scores(matrix[rows]).argmax(axis=2)
        return chosen

    def can_be_negative(self) -> bool:
        """Whether some row might get a score below 0."""
        trees = self.plain_trees() or self.online_trees()
        return trees is None or bool((trees.values < 0).any())

    # Votes and paths

    def votes(self, matrix: Floats) -> MemberVotes:
        return MemberVotes(self.leaves(matrix), self.scores(matrix), np.zeros(len(self), np.int64))

    def has_votes(self) -> bool:
        """Whether, as one model among others, these members' votes say more than the model's own."""
        return True

    def path_trees(self) -> "Trees":
        """The trees that `leaves` are nodes of, if their splits are on the original columns."""
        raise InvalidInput(
            "This model has trees that split on rotated columns, which have no names. Leave out paths.",
            "paths_unavailable",
        )

    # Contributions

    def explained_nodes(self) -> int:
        """How many nodes explaining a row visits."""
        raise cannot_explain()

    def contributions(self, matrix: Floats, weights: Floats, outputs: Integers) -> Floats:
        """Rows × (features, then the baseline), adding up to each row's given output of `total`."""
        raise cannot_explain()

    def additive(self, matrix: Floats) -> "Members":
        """The same members as a term of a larger sum, with contributions that start from these training rows."""
        return self

    def scores_log_odds(self) -> bool:
        """Whether the members score just one class of two, as in boosting."""
        return False

    # ONNX

    def onnx_scores(self, graph: Graph, matrix: Tensor, n_outputs: int) -> Tensor:
        raise inexpressible(f"the export has no form of {type(self).__name__} members", "Train another algorithm")

    def onnx_total(self, graph: Graph, matrix: Tensor, weights: Tensor, n_outputs: int) -> Tensor:
        terms = graph.add("MatMul", graph.add("Unsqueeze", weights, [1]), self.onnx_scores(graph, matrix, n_outputs))
        return graph.add("Squeeze", terms, [1])

    # What the members are made of

    def plain_trees(self) -> "Trees | None":
        """The members, if they are trees on the original columns with scores in their leaves."""
        return None

    def online_trees(self) -> "OnlineTrees | None":
        """The members, if they can learn more rows."""
        return None

    def map_trees(self, change: Callable[["Trees"], "Trees"]) -> "Members":
        """The same members with their plain or rotated trees changed."""
        return self

    def submodels(self) -> Sequence["Ensemble"]:
        """The members, if each is a whole model."""
        return ()

    def best_submodel(self) -> "Ensemble | None":
        """The one that a stack has to beat."""
        return None


def cannot_explain() -> InvalidInput:
    return InvalidInput(
        "Contributions need a weighted sum of plain trees on the original columns, and this model has rotated trees, "
        "other base learners, or a softmax or majority between its members and their blend. Leave out explain and read "
        "the permutation importance in its report, or train flt without rotate, random_forest, extra_trees, "
        "gradient_boosting or online_forest; adaboost, bagging and random_subspace explain too when their estimator "
        "is tree.",
        "explain_unavailable",
    )


@dataclass(frozen=True, eq=False)
class Hardened(Members):
    members: Members

    def __len__(self) -> int:
        return len(self.members)

    def leaves(self, matrix: Floats) -> Integers | None:
        return self.members.leaves(matrix)

    def kinds(self) -> list[str | None]:
        return self.members.kinds()

    def scores(self, matrix: Floats) -> Floats:
        scores = self.members.scores(matrix)
        return (scores.argmax(axis=2, keepdims=True) == np.arange(scores.shape[2])).astype(np.float64)

    def onnx_scores(self, graph: Graph, matrix: Tensor, n_outputs: int) -> Tensor:
        top = graph.add("ArgMax", self.members.onnx_scores(graph, matrix, n_outputs), axis=2)
        return graph.is_equal(top, np.arange(n_outputs))

    def check(self, categories: Integers, n_outputs: int) -> None:
        self.members.check(categories, n_outputs)


def check_array(name: str, array: NDArray[Any], dtype: type, *shape: int | None) -> None:
    """None in the shape stands for any length. Floats must be finite."""
    fits = array.ndim == len(shape) and all(want in (None, got) for want, got in zip(shape, array.shape, strict=True))
    if array.dtype != dtype or not fits:
        raise ValueError(f"{name} have the wrong type or shape")
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise ValueError(f"{name} are not finite")
