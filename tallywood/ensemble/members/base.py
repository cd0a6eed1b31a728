"""What an ensemble needs from its members, whatever they are."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallywood.arrays import Floats, Integers, row_blocks

VOTES_PER_BLOCK = 2**14


class Members(ABC):
    """A group of members that score rows together. Each kind is a frozen dataclass of arrays."""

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

    def check(self, categories: Integers, n_outputs: int) -> None:
        self.members.check(categories, n_outputs)


def check_array(name: str, array: NDArray[Any], dtype: type, *shape: int | None) -> None:
    """None in the shape stands for any length. Floats must be finite."""
    fits = array.ndim == len(shape) and all(want in (None, got) for want, got in zip(shape, array.shape, strict=True))
    if array.dtype != dtype or not fits:
        raise ValueError(f"{name} have the wrong type or shape")
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise ValueError(f"{name} are not finite")
