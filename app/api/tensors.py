"""The Open Inference Protocol's tensors, in JSON and in Triton's binary extension."""

import math
import struct
from typing import Annotated, Any

import msgspec
import numpy as np

from app.problems import Invalid
from tallywood.tables.messages import quote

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
    shape: Annotated[list[Annotated[int, msgspec.Meta(ge=1)]], msgspec.Meta(min_length=1, max_length=2)]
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


def write_tensor(name: str, array: np.ndarray, is_binary: bool) -> tuple[dict[str, Any], bytes]:
    """The output's JSON, and the bytes that follow all JSON."""
    output = {"name": name, "datatype": NAMES[array.dtype], "shape": array.shape}
    if not is_binary:
        return output | {"data": array.ravel().tolist()}, b""
    if array.dtype == object:
        content = b"".join(LENGTH.pack(len(text)) + text for text in map(str.encode, array.tolist()))
    else:
        content = array.tobytes()
    return output | {"parameters": {BINARY_SIZE: len(content)}}, content


def _bad(tensor: Input, problem: str) -> Invalid:
    return Invalid(f"The input {quote(tensor.name)} {problem}.", "invalid_tensor")
