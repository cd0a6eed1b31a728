"""From a request's tensors to rows, and from predictions to tensors, in JSON and in Triton's binary extension."""

import math
import struct
from collections.abc import Callable, Iterator
from typing import Annotated, Any

import msgspec
import numpy as np
from pydantic_core import from_json

from tallywood.arrays import Floats
from tallywood.ensemble.answers import PredictOptions, chosen_rule
from tallywood.ensemble.model import Model
from tallywood.tables.encoding.readers import ModelColumn
from tallywood.tables.messages import listed, quote

from ...config import Settings
from ...problems import Invalid, Oversized
from ...services.monitoring.traffic import Answered
from ...services.serving import Cost, Served
from ..bodies import count_bytes
from ..middleware.access import require_no_rows_shown
from ..receipts import ID, LOG_IS_OFF, Keeper, as_records
from ..workload import ENCODER, Answer, Part, Reply, json_items, open_list

BINARY_SIZE = "binary_data_size"
DATATYPES = {
    "BOOL": np.dtype(np.bool_),
    **{f"INT{bits}": np.dtype(f"<i{bits // 8}") for bits in (8, 16, 32, 64)},
    **{f"UINT{bits}": np.dtype(f"<u{bits // 8}") for bits in (8, 16, 32, 64)},
    **{f"FP{bits}": np.dtype(f"<f{bits // 8}") for bits in (16, 32, 64)},
    "BYTES": np.dtype(object),
}
NAMES = {dtype: name for name, dtype in DATATYPES.items()}
LENGTH = struct.Struct("<I")
"""Comes before each element of a binary BYTES tensor."""


class InputParameters(msgspec.Struct, gc=False):
    binary_data_size: Annotated[int, msgspec.Meta(ge=0)] | None = None


class Input(msgspec.Struct, gc=False):
    name: str
    shape: Annotated[list[Annotated[int, msgspec.Meta(ge=0)]], msgspec.Meta(min_length=1, max_length=2)]
    datatype: str
    data: list[Any] | None = None
    parameters: InputParameters | None = None


def read_tensors(inputs: list[Input], binary: memoryview) -> dict[str, np.ndarray]:
    """By name. `binary` is what follows the JSON: the binary tensors, in the order of the inputs."""
    arrays, start = {}, 0
    for tensor in inputs:
        size = tensor.parameters.binary_data_size if tensor.parameters else None
        if tensor.name in arrays:
            raise _bad(tensor, "comes twice. Send it once")
        if tensor.datatype not in DATATYPES:
            raise _bad(tensor, f"has the datatype {quote(tensor.datatype)}. Use one of: {', '.join(DATATYPES)}")
        if (size is None) == (tensor.data is None):
            raise _bad(tensor, f"needs either `data` or the parameter `{BINARY_SIZE}`. Send one of them")
        try:
            array = _from_json(tensor) if size is None else _from_binary(tensor, binary[start : start + size])
            arrays[tensor.name] = array.reshape(tensor.shape)
        except (ValueError, TypeError, OverflowError, struct.error):
            content = f"{math.prod(tensor.shape):,} {tensor.datatype} values"
            raise _bad(tensor, f"does not hold the {content} of its shape. Mend its data, shape or datatype") from None
        start += size or 0
    if start != len(binary):
        raise Invalid(
            f"The inputs declare {start:,} bytes of binary data, and {len(binary):,} follow the JSON. "
            f"Mend `{BINARY_SIZE}` or Inference-Header-Content-Length.",
            "invalid_tensor",
        )
    return arrays


def _from_json(tensor: Input) -> np.ndarray:
    """JSON's numbers keep all their digits, whatever the width of the datatype. Null is a missing value."""
    if DATATYPES[tensor.datatype].kind == "f":
        return np.array(tensor.data, np.float64)
    return np.array(tensor.data, None if set(map(type, tensor.data or ())) == {int} else object)


def _from_binary(tensor: Input, content: memoryview) -> np.ndarray:
    if tensor.datatype == "BOOL":
        return np.frombuffer(content, np.uint8) != 0
    if tensor.datatype != "BYTES":
        return np.frombuffer(content, DATATYPES[tensor.datatype])
    texts, end = [], 0
    for _ in range(math.prod(tensor.shape)):
        start = end + LENGTH.size
        end = start + LENGTH.unpack_from(content, end)[0]
        texts.append(str(content[start:end], "utf-8"))
    if end != len(content):
        raise ValueError
    return np.array(texts, object)


def _to_binary(array: np.ndarray) -> bytes:
    if array.dtype != object:
        return array.tobytes()
    return b"".join(LENGTH.pack(len(text)) + text for text in map(str.encode, array.ravel().tolist()))


def _bad(tensor: Input, problem: str) -> Invalid:
    return Invalid(f"The input {quote(tensor.name)} {problem}.", "invalid_tensor")


CONTAINERS_PER_INPUT = 8
IDS = "ids"
"""An input that holds the caller's own ids, for the log."""
JSON_LENGTH_HEADER = b"inference-header-content-length"


class RequestParameters(PredictOptions, frozen=True, kw_only=True):
    binary_data_output: bool = False


class OutputParameters(msgspec.Struct):
    binary_data: bool | None = None
    classification: Annotated[int, msgspec.Meta(ge=0, description="How many of the likeliest classes to name.")] = 0


class RequestedOutput(msgspec.Struct):
    name: str
    parameters: OutputParameters | None = None


class InferRequest(msgspec.Struct):
    """Unknown fields are let through: clients add their own."""

    inputs: Annotated[list[Input], msgspec.Meta(min_length=1)]
    id: str | None = None
    parameters: RequestParameters | None = None
    outputs: Annotated[list[RequestedOutput], msgspec.Meta(max_length=16)] | None = None


class Inference(Answer):
    """One request, read as far as the rows that it asks about."""

    def __init__(
        self,
        served: Served,
        keeper: Keeper | None,
        admin: bool,
        json_length: bytes,
        settings: Settings,
        report: Callable[[Answered], None],
        body: bytes,
    ) -> None:
        self._served, self._threads, self._report = served, settings.threads, report
        self._slices: list[Floats] = []
        self._request, binary = _decode(body, json_length, settings)
        self._parameters = asked = self._request.parameters or RequestParameters()
        if not admin:
            require_no_rows_shown(served.model, asked)
        if asked.shows_members or asked.interval is not None:
            raise Invalid("Votes, explanations and intervals are no tensors. Ask /api/v1 for them.", "invalid_request")
        tensors = read_tensors(self._request.inputs, binary)
        has_ids = IDS in tensors and len(tensors) > 1 and IDS not in served.model.schema.encoder.names
        ids = tensors.pop(IDS).ravel().tolist() if has_ids else None
        rows = _as_rows(served.model, tensors)
        self.matrix, self._warnings = served.model.schema.encode_frame(rows)
        self._warnings += served.fences.warnings(self.matrix)
        self._receipt = None
        if keeper:
            if ids is None and len(self.matrix) == 1 and ID.fullmatch(self._request.id or ""):
                ids = [self._request.id]
            self._receipt = keeper.receipt(ids, len(self.matrix), _as_sent(served.model, rows), len(body))
        elif has_ids:
            self._warnings.append(LOG_IS_OFF)
        self.rule = chosen_rule(served.model, asked)
        seconds, size = served.row_cost(asked)
        self.n_items, self.item_cost = len(self.matrix), Cost(seconds, size * len(self._request.outputs or [None]))

    def encode(self, items: slice) -> Part:
        return self.write(self._served.model.ensemble.predict(self.matrix[items], self.rule, self._threads), items)

    def write(self, predicted: Floats, rows: slice) -> Part:
        """What the predictions for these rows add to each output."""
        self._slices.append(predicted)
        arrays = _outputs(self._served.model, predicted)
        if self._receipt:
            arrays["id"] = np.array(self._receipt.ids[rows], object)
        self._headings, part = [], []
        for output in self._request.outputs or map(RequestedOutput, arrays):
            array, is_binary = self._choose(output, arrays)
            heading = {"name": output.name, "datatype": NAMES[array.dtype], "shape": [self.n_items, *array.shape[1:]]}
            self._headings.append((heading, is_binary))
            part.append(_to_binary(array) if is_binary else json_items(array.ravel().tolist(), rows))
        return part

    def assemble(self, parts: list[Part]) -> Reply:
        predicted = self._slices[0] if len(parts) == 1 else np.concatenate(self._slices)
        self._report(Answered(self._served, self.matrix, predicted, self._receipt))
        reply: dict[str, Any] = {"model_name": self._served.name, "model_version": str(self._served.version)}
        if self._request.id is not None:
            reply["id"] = self._request.id
        if self._warnings:
            reply["parameters"] = {"warnings": " ".join(self._warnings)}
        text, binary = [open_list(reply, "outputs")], list[bytes]()
        for (heading, is_binary), section in zip(self._headings, zip(*parts, strict=True), strict=True):
            if is_binary:
                text += [ENCODER.encode(heading | {"parameters": {BINARY_SIZE: sum(map(len, section))}}), b","]
                binary += section
            else:
                text += [open_list(heading, "data"), *section, b"]}", b","]
        text[-1] = b"]}"
        if not any(binary):
            return Reply(text)
        headers = [(b"content-type", b"application/octet-stream"), (JSON_LENGTH_HEADER, b"%d" % sum(map(len, text)))]
        return Reply(text + binary, headers)

    def _choose(self, output: RequestedOutput, arrays: dict[str, np.ndarray]) -> tuple[np.ndarray, bool]:
        """The output's values, and whether they are wanted in binary."""
        if output.name not in arrays:
            raise Invalid(f"There is no output {quote(output.name)}. Ask for {listed(arrays)}.", "unknown_output")
        asked = output.parameters or OutputParameters()
        is_binary = self._parameters.binary_data_output if asked.binary_data is None else asked.binary_data
        array = arrays[output.name]
        if asked.classification:
            array = self._top_classes(output.name, array, asked.classification)
        return array, is_binary

    def _top_classes(self, name: str, probabilities: np.ndarray, count: int) -> np.ndarray:
        """Triton's classification extension: for each row, `probability:index:class`, the likeliest first."""
        if name != "probabilities":
            raise Invalid(
                f"The output {quote(name)} has no classes to rank. Ask for those of a classifier's `probabilities`.",
                "invalid_request",
            )
        classes = self._served.model.target.classes
        best = np.argsort(-probabilities, axis=1, kind="stable")[:, :count]
        shares = np.take_along_axis(probabilities, best, axis=1)
        pairs = zip(shares.ravel().tolist(), best.ravel().tolist(), strict=True)
        return np.array([f"{share}:{index}:{classes[index]}" for share, index in pairs], object).reshape(best.shape)


def _decode(body: bytes, json_length: bytes, settings: Settings) -> tuple[InferRequest, memoryview]:
    """The request, and the binary tensors that follow it."""
    if json_length and not (json_length.isdigit() and len(json_length) < 20 and int(json_length) <= len(body)):
        raise Invalid("Inference-Header-Content-Length must be the JSON's length in bytes.", "invalid_request")
    text = body[: int(json_length)] if json_length else body
    # Decoded, `[],` takes twenty times its size, so millions of them are refused while still bytes.
    most = CONTAINERS_PER_INPUT * settings.max_columns + max(16 * settings.max_prediction_rows, len(text) // 16)
    if len(text) > most and count_bytes(text, b"[{") > most:
        raise Oversized("The request has too many nested lists. Send each tensor's data flat.", "too_many_rows")
    try:
        # Unlike msgspec's, this parser takes the NaN that clients write for a missing number.
        request = msgspec.convert(from_json(text, allow_inf_nan=True), InferRequest)
    except (ValueError, msgspec.ValidationError) as error:
        raise Invalid(f"This is no inference request: {str(error)[:300]}.", "invalid_request") from None
    if max(math.prod(tensor.shape) for tensor in request.inputs) > len(body):
        raise Invalid("An input's shape has more values than the request holds. Mend its shape.", "invalid_tensor")
    if max(tensor.shape[0] for tensor in request.inputs) > settings.max_prediction_rows:
        raise Oversized(
            f"The request has more than {settings.max_prediction_rows:,} rows. Send fewer at a time.", "too_many_rows"
        )
    return request, memoryview(body)[len(text) :]


def describe_tensors(model: Model, has_ids: bool) -> dict[str, Any]:
    """The `inputs` and `outputs` of a model's metadata."""
    columns, no_rows = model.schema.columns, np.empty((0, len(model.ensemble.base)))
    outputs: list[dict[str, Any]] = [
        {"name": name, "datatype": NAMES[array.dtype], "shape": [-1, *array.shape[1:]]}
        for name, array in _outputs(model, no_rows).items()
    ]
    if model.labels:
        outputs[-1]["parameters"] = {"classes": model.target.classes}
    if has_ids:
        outputs.append({"name": "id", "datatype": "BYTES", "shape": [-1]})
    inputs = [{"name": column.name, "datatype": _datatype(column), "shape": [-1, 1]} for column in columns]
    return {"inputs": inputs, "outputs": outputs}


def _datatype(column: ModelColumn) -> str:
    return "BYTES" if column.type != "number" else "INT64" if column.origin else "FP64"


def _as_rows(model: Model, arrays: dict[str, np.ndarray]) -> np.ndarray | dict[str, np.ndarray]:
    """A lone matrix, whatever its name, has the columns in training order. Otherwise each tensor is a column."""
    names = model.schema.encoder.names
    (first_name, first), *others = arrays.items()
    if not others and first_name not in names:
        return first if first.ndim == 2 else first.reshape(-1, 1) if len(names) == 1 else first[None]
    if not others and first.shape[1:] == (len(names),):
        return first
    for name, array in arrays.items():
        if array.size != len(array):
            raise Invalid(f"The input {quote(name)} is one column. Give it the shape [n, 1] or [n].", "invalid_tensor")
    return {name: array.ravel() for name, array in arrays.items()}


def _as_sent(model: Model, rows: np.ndarray | dict[str, np.ndarray]) -> Iterator[dict[str, Any]]:
    """For the log, whose JSON can hold an infinity only as text."""
    columns = rows if isinstance(rows, dict) else dict(zip(model.schema.encoder.names, rows.T, strict=True))
    for row in as_records({name: column.tolist() for name, column in columns.items()}):
        yield {name: str(cell) if cell in (math.inf, -math.inf) else cell for name, cell in row.items()}


def _outputs(model: Model, predicted: np.ndarray) -> dict[str, np.ndarray]:
    if not model.labels:
        return {"value": predicted[:, 0]}
    return {"label": model.labels.typed[model.decide(predicted)], "probabilities": predicted}
