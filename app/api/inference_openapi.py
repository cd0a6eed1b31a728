"""The Open Inference routes, as OpenAPI describes them."""

from typing import Any

import msgspec

from app.api.examples import FLOWER
from app.api.inference import InferRequest
from app.problems import Conflict, Forbidden, NotFound, Oversized, Unauthorized, Unavailable

TAG = "Open Inference"
EXAMPLE = {"inputs": [{"name": "rows", "datatype": "FP64", "shape": [1, len(FLOWER)], "data": [*FLOWER.values()]}]}
REFUSALS = {
    400: "The request is wrong.",
    **{kind.status: kind.__doc__ for kind in (Unauthorized, Forbidden, NotFound, Conflict, Oversized, Unavailable)},
}


class Tensor(msgspec.Struct):
    name: str
    datatype: str
    shape: list[int]
    data: list[Any] = []
    parameters: dict[str, Any] = {}


class InferResponse(msgspec.Struct):
    model_name: str
    model_version: str
    outputs: list[Tensor]
    id: str | None = None
    parameters: dict[str, str] = {}


class ModelMetadata(msgspec.Struct):
    name: str
    versions: list[str]
    platform: str
    inputs: list[Tensor]
    outputs: list[Tensor]


class InferError(msgspec.Struct):
    error: str


def inference_paths(schemas: dict[str, Any], template: str) -> dict[str, Any]:
    """Adds the schemas that they refer to, named by the template."""
    kinds = [InferRequest, InferResponse, ModelMetadata, InferError]
    references, definitions = msgspec.json.schema_components(kinds, ref_template=template)
    schemas.update(definitions)
    request, response, metadata, error = ({"application/json": {"schema": each}} for each in references)
    refusals = {str(status): {"description": text, "content": error} for status, text in REFUSALS.items()}

    def operation(summary: str, parameters: dict[str, str], content: dict[str, Any]) -> dict[str, Any]:
        in_path = {"in": "path", "required": True, "schema": {"type": "string"}}
        return {
            "tags": [TAG],
            "summary": summary,
            "parameters": [{"name": name, "example": example, **in_path} for name, example in parameters.items()],
            "responses": {"200": {"description": "The answer.", "content": content}, **refusals},
        }

    request["application/json"]["example"] = EXAMPLE
    body = {"requestBody": {"required": True, "content": request}}
    json_or_binary = {**response, "application/octet-stream": {}}
    paths = {}
    for path, parameters in [
        ("/v2/models/{name}", {"name": "iris"}),
        ("/v2/models/{name}/versions/{version}", {"name": "iris", "version": "1"}),
    ]:
        paths[path] = {"get": operation("Describe Tensors", parameters, metadata)}
        paths[f"{path}/infer"] = {"post": operation("Infer", parameters, json_or_binary) | body}
    return paths
