"""A whole model as an ONNX file: one input per column, and the outputs that the service gives."""

import json
from importlib.metadata import version

import numpy as np
from onnx import TensorProto, ValueInfoProto, helper

from tallywood.ensemble.model import Model
from tallywood.export.columns import describe_input, features
from tallywood.export.graph import OPSETS, Graph, Tensor, inexpressible
from tallywood.export.members import predict
from tallywood.tables.messages import quote

TIE = 1e-13
"""Probabilities this close differ only by the order of a sum. The first class wins, as it does in an exact tie."""


def to_onnx(model: Model) -> bytes:
    """Raises InvalidInput for a model that ONNX cannot express exactly."""
    names = set(model.schema.encoder.names)
    graph = Graph(reserved=names)
    predicted = predict(graph, model.ensemble, features(graph, model.schema))
    outputs = _label(graph, model.labels.typed, predicted) if model.labels else _value(graph, predicted)
    if taken := names & {"", *(output.name for output in outputs)}:
        raise inexpressible(f"no input may be named {quote(min(taken))}, as a column is", "Rename the column")

    inputs = [describe_input(column) for column in model.schema.columns]
    exported = helper.make_model_gen_version(
        helper.make_graph(graph.nodes, "tallywood", inputs, outputs, graph.constants),
        opset_imports=OPSETS,
        producer_name="tallywood",
        producer_version=version("tallywood"),
    )
    helper.set_model_props(exported, {"target": model.target.name, "classes": json.dumps(model.target.classes)})
    return exported.SerializeToString()


def _value(graph: Graph, predicted: Tensor) -> list[ValueInfoProto]:
    graph.add("Squeeze", predicted, [1], output="value")
    return [helper.make_tensor_value_info("value", TensorProto.DOUBLE, ["rows"])]


def _label(graph: Graph, classes: np.ndarray, predicted: Tensor) -> list[ValueInfoProto]:
    top = graph.add("ReduceMax", predicted, axes=[1])
    is_top = graph.cast(graph.add("Greater", predicted, graph.add("Sub", top, TIE)), np.float32)
    graph.add("Gather", classes, graph.add("ArgMax", is_top, axis=1, keepdims=0), output="label")
    graph.add("Identity", predicted, output="probabilities")
    return [
        helper.make_tensor_value_info("label", helper.np_dtype_to_tensor_dtype(classes.dtype), ["rows"]),
        helper.make_tensor_value_info("probabilities", TensorProto.DOUBLE, ["rows", len(classes)]),
    ]
