"""A whole model as an ONNX file: one input per column, and the outputs that the service gives."""

import json
from importlib.metadata import version

import numpy as np
from onnx import TensorProto, ValueInfoProto, helper

from tallywood.ensemble.decision import TIE
from tallywood.ensemble.graph import Graph, Tensor, inexpressible
from tallywood.ensemble.model import Model
from tallywood.interop.onnx_graph import ML, OPSETS, OnnxGraph
from tallywood.tables.encoding.readers import CategoryReader, ModelColumn
from tallywood.tables.encoding.schema import Encoding, Schema, label_key
from tallywood.tables.messages import quote
from tallywood.tables.values.dates import PARTS, calendar_part

DAY = 86_400.0
DAYS_IN_400_YEARS = 146_097
"""After which the calendar repeats."""
MEANINGS = {
    "number": "A number; NaN if missing.",
    "exposure": "The exposure: a number above 0.",
    "duration": "Seconds, from midnight for a time of day; NaN if missing.",
    "local time": "Seconds since 1970 as the clock shows them, without any offset; NaN if missing.",
    "datetime": "Seconds since 1970 in UTC; NaN if missing.",
    "category": "A category; an empty or unknown one counts as missing.",
}


def describe_input(column: ModelColumn) -> ValueInfoProto:
    kind = TensorProto.STRING if column.type == "category" else TensorProto.DOUBLE
    meaning = "local time" if column.spelling.local_time else "duration" if column.spelling.duration else column.type
    return helper.make_tensor_value_info(
        column.name, kind, ["rows", 1], MEANINGS["exposure" if column.is_exposure else meaning]
    )


def features(graph: Graph, schema: Schema) -> Tensor:
    """Rows × features, as `Schema.encode_rows` gives them."""
    makers = {"number": _number, "category": _category, "datetime": _date, "text": _text}
    encodings, parts = {each.column: each for each in schema.encodings}, []
    for index, column in enumerate(schema.columns):
        parts.append(makers[column.type](graph, column))
        if encoding := encodings.get(index):
            parts.append(_looked_up(graph, parts[-1], encoding, len(column.categories)))
    return graph.side_by_side(parts)


def _looked_up(graph: Graph, codes: Tensor, encoding: Encoding, n_categories: int) -> Tensor:
    table = encoding.encode(np.array([*range(n_categories), np.nan]), ())
    rows = graph.cast(graph.add("Where", graph.add("IsNaN", codes), float(n_categories), codes), np.int64)
    return graph.add("Gather", table, graph.add("Squeeze", rows, [1]))


def _text(graph: Graph, column: ModelColumn) -> Tensor:
    raise inexpressible(f"the column {quote(column.name)} is text", "Train with that column in `ignore`")


def _number(graph: Graph, column: ModelColumn) -> Tensor:
    if column.origin:
        raise inexpressible(
            f"the column {quote(column.name)} holds integers past 2^53, which a double cannot tell apart",
            "Train without that column",
        )
    values = column.name
    for marker in column.spelling.missing_numbers():
        values = graph.add("Where", graph.add("Equal", values, float(marker)), np.nan, values)
    return values


def _category(graph: Graph, column: ModelColumn) -> Tensor:
    reader = CategoryReader(column.categories, column.spelling)
    texts = list(dict.fromkeys(["", *map(label_key, column.categories), *map(str, column.categories)]))
    numbers = graph.add(
        "LabelEncoder",
        column.name,
        domain=ML,
        keys_strings=texts,
        values_int64s=list(range(len(texts))),
        default_int64=len(texts),
    )
    return graph.add("Gather", [*reader.texts(texts), np.nan], numbers)


def _date(graph: Graph, column: ModelColumn) -> Tensor:
    """The calendar repeats, so each part is looked up in a table that `calendar_part` fills."""
    seconds = column.name
    missing = graph.add("IsNaN", graph.add("Mul", seconds, 0.0))
    known = graph.add("Where", missing, 0.0, seconds)
    periods = {"hour": (3_600.0, 24), "weekday": (DAY, 7)}
    parts = [seconds]
    for part in PARTS[1:]:
        step, length = periods.get(part, (DAY, DAYS_IN_400_YEARS))
        table = calendar_part(np.arange(0, length * step, step, dtype=np.float64), part).astype(np.uint8)
        steps = graph.cast(graph.add("Floor", graph.add("Div", known, step)), np.int64)
        values = graph.cast(graph.add("Gather", table, graph.add("Mod", steps, length)), np.float64)
        parts.append(graph.add("Where", missing, np.nan, values))
    return graph.side_by_side(parts)


def to_onnx(model: Model) -> bytes:
    """Raises InvalidInput for a model that ONNX cannot express exactly."""
    names = set(model.schema.encoder.names)
    graph = OnnxGraph(reserved=names)
    predicted = model.ensemble.onnx_predict(graph, features(graph, model.schema))
    merits = predicted if model.decision_rule is None else model.decision_rule.onnx_merits(graph, predicted)
    outputs = _label(graph, model.labels.typed, predicted, merits) if model.labels else _value(graph, predicted)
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


def _label(graph: Graph, classes: np.ndarray, predicted: Tensor, merits: Tensor) -> list[ValueInfoProto]:
    """The class of most merit. Of several that all but tie, the first wins, as it does in an exact tie."""
    top = graph.add("ReduceMax", merits, axes=[1])
    is_top = graph.cast(graph.add("Greater", merits, graph.add("Sub", top, TIE)), np.float32)
    graph.add("Gather", classes, graph.add("ArgMax", is_top, axis=1, keepdims=0), output="label")
    graph.add("Identity", predicted, output="probabilities")
    return [
        helper.make_tensor_value_info("label", helper.np_dtype_to_tensor_dtype(classes.dtype), ["rows"]),
        helper.make_tensor_value_info("probabilities", TensorProto.DOUBLE, ["rows", len(classes)]),
    ]
