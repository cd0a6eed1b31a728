"""Members that are whole models of different kinds: side by side, or under a stack's coefficients."""

from dataclasses import dataclass

import numpy as np

from tallywood.arrays import Floats, Integers
from tallywood.ensemble.ensemble import Ensemble
from tallywood.ensemble.graph import Graph, Tensor
from tallywood.ensemble.links import LINKS
from tallywood.ensemble.members.base import Members, cannot_explain, check_array

LEAST_PROBABILITY = 1e-3


@dataclass(frozen=True, eq=False)
class Submodels(Members):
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

    def can_be_negative(self) -> bool:
        return any(each.can_be_negative() for each in self.ensembles)

    def explained_nodes(self) -> int:
        if not all(LINKS[each.link].is_linear for each in self.ensembles):
            raise cannot_explain()
        return sum(each.members.explained_nodes() for each in self.ensembles)

    def contributions(self, matrix: Floats, weights: Floats, outputs: Integers) -> Floats:
        shares = np.zeros((len(matrix), matrix.shape[1] + 1))
        for ensemble, its_weights in zip(self.ensembles, weights.T, strict=True):
            shares += its_weights[:, None] * ensemble.output_contributions(matrix, outputs)
        return shares

    def scores_log_odds(self) -> bool:
        return any(each.members.scores_log_odds() for each in self.ensembles)

    def onnx_scores(self, graph: Graph, matrix: Tensor, n_outputs: int) -> Tensor:
        return graph.side_by_side(
            [graph.add("Unsqueeze", each.onnx_predict(graph, matrix), [1]) for each in self.ensembles]
        )

    def submodels(self) -> tuple[Ensemble, ...]:
        return self.ensembles

    def check(self, categories: Integers, n_outputs: int) -> None:
        if len(self.names) != len(self) or any(not name.isidentifier() or len(name) > 50 for name in self.names):
            raise ValueError("the members' names do not fit them")
        for ensemble in self.ensembles:
            ensemble.check(categories, n_outputs)


@dataclass(frozen=True, eq=False)
class Stack(Submodels):
    coefficients: Floats
    best: int
    """The member that did best alone on the rows that the coefficients were fitted to."""

    def scores(self, matrix: Floats) -> Floats:
        return evidence(self.predictions(matrix)) * self.coefficients[:, None]

    def explained_nodes(self) -> int:
        # With classes a stack weighs logarithms, which no sum of contributions survives.
        if len(self.ensembles[0].base) > 1:
            raise cannot_explain()
        return super().explained_nodes()

    def contributions(self, matrix: Floats, weights: Floats, outputs: Integers) -> Floats:
        return super().contributions(matrix, weights * self.coefficients, outputs)

    def onnx_scores(self, graph: Graph, matrix: Tensor, n_outputs: int) -> Tensor:
        values = super().onnx_scores(graph, matrix, n_outputs)
        if n_outputs > 1:
            values = graph.add("Log", graph.add("Add", graph.add("Div", values, LEAST_PROBABILITY), 1.0))
        return graph.add("Mul", values, self.coefficients[:, None])

    def best_submodel(self) -> Ensemble:
        return self.ensembles[self.best]

    def check(self, categories: Integers, n_outputs: int) -> None:
        super().check(categories, n_outputs)
        check_array("the stack's coefficients", self.coefficients, np.float64, len(self))
        if not 0 <= self.best < len(self):
            raise ValueError("the stack's best member does not exist")


def evidence(predictions: Floats) -> Floats:
    """What a stack weighs: a value, or the logarithm of a probability, shifted so that "never" is 0 and not −∞."""
    return np.log1p(predictions / LEAST_PROBABILITY) if predictions.shape[-1] > 1 else predictions
