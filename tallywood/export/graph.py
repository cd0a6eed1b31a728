"""Writing an ONNX graph the way one writes NumPy."""

from collections.abc import Collection, Sequence
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tallywood.errors import InvalidInput

ML = "ai.onnx.ml"
OPSETS = [helper.make_opsetid("", 17), helper.make_opsetid(ML, 3)]

Tensor = str
"""A value in the graph, by its name."""


def inexpressible(cause: str, remedy: str) -> InvalidInput:
    return InvalidInput(
        f"ONNX cannot express this model exactly: {cause}. {remedy}, or use the Tallywood model file.",
        "onnx_unavailable",
    )


class Graph:
    def __init__(self, reserved: Collection[str]) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self._names = (name for number in count() if (name := f"_{number}") not in reserved)

    def add(self, operator: str, *inputs: Any, output: str | None = None, **attributes: Any) -> Tensor:
        """An input that is no tensor's name becomes a constant, of the type that NumPy gives it."""
        output = output or next(self._names)
        names = [each if isinstance(each, Tensor) else self.constant(each) for each in inputs]
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def constant(self, value: Any) -> Tensor:
        self.constants.append(numpy_helper.from_array(np.asarray(value), next(self._names)))
        return self.constants[-1].name

    def cast(self, tensor: Tensor, dtype: type) -> Tensor:
        return self.add("Cast", tensor, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def columns(self, matrix: Tensor, numbers: Any) -> Tensor:
        return self.add("Gather", matrix, np.asarray(numbers, np.int64), axis=1)

    def side_by_side(self, tensors: Sequence[Tensor]) -> Tensor:
        return self.add("Concat", *tensors, axis=1)

    def is_equal(self, tensor: Tensor, value: Any) -> Tensor:
        """1 where it holds and 0 where not, as doubles."""
        return self.cast(self.add("Equal", tensor, value), np.float64)

    def attach_lists(self, **arrays: np.ndarray) -> None:
        """Give the last node long attributes. `make_node` would check the type of each item in Python."""
        for name, array in arrays.items():
            field = {"i": "ints", "f": "floats", "O": "strings"}[array.dtype.kind]
            self.nodes[-1].attribute.add(name=name, type=field.upper(), **{field: array.tolist()})
