"""Members that are whole models of different kinds: side by side, or under a stack's coefficients."""

from dataclasses import dataclass

import numpy as np

from tallywood.arrays import Floats, Integers
from tallywood.ensemble.ensemble import Ensemble
from tallywood.ensemble.members.base import Members, check_array

LEAST_PROBABILITY = 1e-3


@dataclass(frozen=True, eq=False)
class Panel(Members):
    names: tuple[str, ...]
    """Each member's algorithm."""
    ensembles: tuple[Ensemble, ...]

    def __len__(self) -> int:
        return len(self.ensembles)

    def kinds(self) -> list[str | None]:
        return list(self.names)

    def scores(self, matrix: Floats) -> Floats:
        return self.predictions(matrix)

    def predictions(self, matrix: Floats) -> Floats:
        return np.stack([ensemble.predict(matrix) for ensemble in self.ensembles], axis=1)

    def check(self, categories: Integers, n_outputs: int) -> None:
        if len(self.names) != len(self) or any(not name.isidentifier() or len(name) > 50 for name in self.names):
            raise ValueError("the members' names do not fit them")
        for ensemble in self.ensembles:
            ensemble.check(categories, n_outputs)


@dataclass(frozen=True, eq=False)
class Stack(Panel):
    coefficients: Floats
    best: int
    """The member that did best alone on the rows that the coefficients were fitted to."""

    def scores(self, matrix: Floats) -> Floats:
        return evidence(self.predictions(matrix)) * self.coefficients[:, None]

    def check(self, categories: Integers, n_outputs: int) -> None:
        super().check(categories, n_outputs)
        check_array("the stack's coefficients", self.coefficients, np.float64, len(self))
        if not 0 <= self.best < len(self):
            raise ValueError("the stack's best member does not exist")


def evidence(predictions: Floats) -> Floats:
    """What a stack weighs: a value, or the logarithm of a probability, shifted so that "never" is 0 and not −∞."""
    return np.log1p(predictions / LEAST_PROBABILITY) if predictions.shape[-1] > 1 else predictions
