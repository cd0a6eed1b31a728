"""Writing an ONNX graph the way one writes NumPy. `interop` implements it, so that serving never imports onnx."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tallywood.errors import InvalidInput

if TYPE_CHECKING:
    from tallywood.ensemble.members.trees import Trees

Tensor = str
"""A value in the graph, by its name."""


def inexpressible(cause: str, remedy: str) -> InvalidInput:
    return InvalidInput(
        f"ONNX cannot express this model exactly: {cause}. {remedy}, or use the Tallywood model file.",
        "onnx_unavailable",
    )


class Graph(ABC):
    @abstractmethod
    def add(self, operator: str, *inputs: Any, output: str | None = None, **attributes: Any) -> Tensor:
        """An input that is no tensor's name becomes a constant, of the type that NumPy gives it."""

    @abstractmethod
    def constant(self, value: Any) -> Tensor: ...

    @abstractmethod
    def cast(self, tensor: Tensor, dtype: type) -> Tensor: ...

    @abstractmethod
    def leaf_tests(self, trees: "Trees", matrix: Tensor) -> Tensor:
        """Rows × trees: `Trees.test` of the leaf that each row ends in."""

    def columns(self, matrix: Tensor, numbers: Any) -> Tensor:
        return self.add("Gather", matrix, np.asarray(numbers, np.int64), axis=1)

    def side_by_side(self, tensors: Sequence[Tensor]) -> Tensor:
        return self.add("Concat", *tensors, axis=1)

    def is_equal(self, tensor: Tensor, value: Any) -> Tensor:
        """1 where it holds and 0 where not, as doubles."""
        return self.cast(self.add("Equal", tensor, value), np.float64)
