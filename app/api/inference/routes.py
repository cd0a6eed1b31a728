"""The routes at /v2 and their OpenAPI description. Plain ASGI and free of the database, like the prediction route."""

import re
from functools import partial
from importlib.metadata import version
from typing import Any

import msgspec
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from ...problems import Conflict, Forbidden, NotFound, Oversized, Unauthorized, Unavailable
from ...services.runtime import Runtime
from ...services.serving import Batcher, Served
from .. import INFERENCE_PATH
from ..bodies import Body, header
from ..examples import FLOWER
from ..middleware.access import is_admin
from ..receipts import Keeper, assign
from ..workload import QUICK_SECONDS, SMALL_BODY_BYTES, Workload, send_whole
from .tensors import JSON_LENGTH_HEADER, Inference, InferRequest, describe_tensors

EXTENSIONS = ["binary_tensor_data", "classification"]
MODEL_PATH = re.compile(r"/v2/models/(?P<name>[^/]+)(?:/versions/(?P<version>[^/]+))?(?:/(?P<action>ready|infer))?")


class OpenInference:
    """Answers under /v2, and passes every other request on."""

    def __init__(self, app: ASGIApp, runtime: Runtime, workload: Workload) -> None:
        self._app = app
        self._runtime = runtime
        self._workload = workload
        self._settings = runtime.backend.settings
        self._batcher = Batcher(lambda model, matrix: (model.ensemble.predict(matrix),))
        self._metadata = {"name": "tallywood", "version": version("tallywood"), "extensions": EXTENSIONS}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not INFERENCE_PATH.fullmatch(scope["path"]):
            return await self._app(scope, receive, send)
        path = scope["path"].removesuffix("/")
        match = MODEL_PATH.fullmatch(path)
        method = "POST" if match and match["action"] == "infer" else "GET"
        if scope["method"] != method:
            raise HTTPException(405, headers={"Allow": method})
        if not match:
            return await send_whole(send, msgspec.json.encode(self._about_server(path)))
        if method == "POST":
            served, keeper = await assign(self._runtime, scope, match["name"], match["version"])
            return await self._infer(served, keeper, scope, receive, send)
        served = await self._runtime.served(match["name"], match["version"])
        about = {"name": served.name, "ready": True} if match["action"] else self._about_model(served)
        return await send_whole(send, msgspec.json.encode(about))

    async def _infer(self, served: Served, keeper: Keeper | None, scope: Scope, receive: Receive, send: Send) -> None:
        json_length, report = header(scope, JSON_LENGTH_HEADER), self._runtime.traffic.report
        read = partial(Inference, served, keeper, is_admin(scope), json_length, self._settings, report)
        body = Body(scope, receive, self._settings.max_prediction_bytes, "MAX_PREDICTION_BYTES")
        start = await body.read(SMALL_BODY_BYTES + 1)
        if len(start) > SMALL_BODY_BYTES:
            return await self._workload.read_and_answer(read, start, body, receive, send)
        inference = read(start)
        if inference.rule or not inference.takes_at_most(QUICK_SECONDS):
            return await self._workload.answer(inference, receive, send)
        (predicted,) = await self._batcher.run(served.model, inference.matrix)
        reply = inference.assemble([inference.write(predicted, slice(None))])
        return await send_whole(send, b"".join(reply.pieces), reply.headers)

    def _about_server(self, path: str) -> dict[str, Any]:
        if path == "/v2":
            return self._metadata
        if path == "/v2/health/live":
            return {"live": True}
        if path == "/v2/health/ready":
            self._runtime.require_warm()
            # The specification names the first field, and KServe's client reads the second.
            return {"live": True, "ready": True}
        raise NotFound("/v2 has no such call. It offers health, metadata, ready and infer.", "not_found")

    def _about_model(self, served: Served) -> dict[str, Any]:
        versions = self._runtime.directory.snapshot.models.get(served.name)
        ready = {each.number for each in versions.by_reference.values() if each.folder} if versions else set()
        about = {"name": served.name, "versions": list(map(str, sorted(ready))), "platform": "tallywood"}
        return about | describe_tensors(served.model, has_ids=bool(versions and versions.log))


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

    def operation(identifier: str, summary: str, parameters: dict[str, str], content: dict[str, Any]) -> dict[str, Any]:
        in_path = {"in": "path", "required": True, "schema": {"type": "string"}}
        return {
            "tags": [TAG],
            "summary": summary,
            "operationId": identifier + ("_of_version" if "version" in parameters else ""),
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
        paths[path] = {"get": operation("describe_tensors", "Describe Tensors", parameters, metadata)}
        paths[f"{path}/infer"] = {"post": operation("infer", "Infer", parameters, json_or_binary) | body}
    return paths
