"""From probabilities to a label, where some mistakes cost more than others."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from tallywood.arrays import Floats, Integers
from tallywood.ensemble.graph import Graph, Tensor
from tallywood.errors import InvalidInput
from tallywood.tables.encoding.schema import label_key

TIE = 1e-13
"""Probabilities this close differ only by the order of a sum."""


def _with_text_keys(given: Any) -> Any:
    if not isinstance(given, Mapping):
        return given
    return {label_key(key.item() if isinstance(key, np.generic) else key): value for key, value in given.items()}


BY_CLASS = BeforeValidator(_with_text_keys)
"""For a mapping by class: Python callers may name one by its value, and JSON only by its text."""

Costs = Annotated[dict[str, Annotated[dict[str, Annotated[float, Field(ge=0, le=1e100)]], BY_CLASS]], BY_CLASS]
Thresholds = Annotated[dict[str, Annotated[float, Field(ge=0, le=1)]], BY_CLASS]
ClassNumber = Callable[[str, str], int]
"""From a class's name and the option that names it. Raises InvalidInput if there is no such class."""


class LeastCost(NamedTuple):
    costs: Floats
    """Actual × answered."""

    def choose(self, probabilities: Floats) -> Integers:
        merits = probabilities @ self._gains()
        return (merits > merits.max(axis=1, keepdims=True) - TIE).argmax(axis=1)

    def onnx_merits(self, graph: Graph, probabilities: Tensor) -> Tensor:
        return graph.add("MatMul", probabilities, self._gains())

    def _gains(self) -> Floats:
        """On the scale of probabilities, so that TIE means the same in any currency."""
        return self.costs / -(self.costs.max() or 1)


class Threshold(NamedTuple):
    label: int
    probability: float
    n_classes: int

    def choose(self, probabilities: Floats) -> Integers:
        merits = probabilities.copy()
        merits[:, self.label] = np.where(probabilities[:, self.label] >= self.probability - TIE, 2, -1)
        return merits.argmax(axis=1)

    def onnx_merits(self, graph: Graph, probabilities: Tensor) -> Tensor:
        reached = graph.add("GreaterOrEqual", probabilities, self.probability - TIE)
        is_own = np.arange(self.n_classes) == self.label
        return graph.add("Where", is_own, graph.add("Where", reached, 2.0, -1.0), probabilities)


class Decision(BaseModel):
    """How the label follows from the probabilities, which it does not change. Give `costs` or `threshold`."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    costs: Costs | None = Field(
        default=None,
        description="cost[actual][answered]: the label is the one of least expected cost. "
        "A cost left out is 0 for the right answer and 1 for a wrong one.",
    )
    threshold: Thresholds | None = Field(
        default=None,
        description="One class, which is answered from this probability up. Below it, the likeliest other is.",
    )

    @model_validator(mode="after")
    def _is_one_rule(self) -> Self:
        if (self.costs is None) == (self.threshold is None):
            raise ValueError("give either `costs` or `threshold`")
        if self.threshold is not None and len(self.threshold) != 1:
            raise ValueError('`threshold` takes one class, as in {"bad": 0.1}; for several, give `costs`')
        return self

    def as_given(self) -> dict[str, Any]:
        return self.model_dump(exclude_none=True)

    def rule(self, number: ClassNumber, n_classes: int) -> LeastCost | Threshold:
        if self.threshold is None:
            return LeastCost(cost_matrix(self.costs or {}, number, n_classes))
        [(label, probability)] = self.threshold.items()
        return Threshold(number(label, "The threshold's class"), probability, n_classes)


def parse_decision(given: Decision | Mapping[str, Any] | None) -> Decision | None:
    try:
        return None if given is None else Decision.model_validate(given)
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(["decision", *map(str, fault["loc"])])
        raise InvalidInput(f"{place}: {fault['msg']}.", "invalid_decision") from None


def cost_matrix(costs: Costs, number: ClassNumber, n_classes: int) -> Floats:
    matrix = 1 - np.eye(n_classes)
    for actual, by_answer in costs.items():
        row = number(actual, "The costs' class")
        for answered, cost in by_answer.items():
            matrix[row, number(answered, "The costs' class")] = cost
    return matrix
