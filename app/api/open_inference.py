"""The Open Inference Protocol at /v2. Plain ASGI, as the prediction route is, and as free of the database."""

import re
from importlib.metadata import version
from typing import Any

import msgspec
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from app.api.bodies import Body, header
from app.api.inference import JSON_LENGTH_HEADER, Inference, Reply, describe_tensors
from app.api.paths import INFERENCE_PATH
from app.problems import NotFound
from app.services.batching import Batcher
from app.services.runtime import Runtime
from app.services.serving import SMALL_BODY_BYTES, Served

MODEL_PATH = re.compile(r"/v2/models/(?P<name>[^/]+)(?:/versions/(?P<version>[^/]+))?(?:/(?P<action>ready|infer))?")


class OpenInference:
    """Answers under /v2, and passes every other request on."""

    def __init__(self, app: ASGIApp, runtime: Runtime) -> None:
        self._app = app
        self._runtime = runtime
        self._settings = runtime.backend.settings
        self._batcher = Batcher(lambda model, matrix: model.ensemble.predict(matrix))
        self._metadata = {"name": "tallywood", "version": version("tallywood"), "extensions": ["binary_tensor_data"]}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not INFERENCE_PATH.fullmatch(scope["path"]):
            return await self._app(scope, receive, send)
        path = scope["path"].removesuffix("/")
        match = MODEL_PATH.fullmatch(path)
        method = "POST" if match and match["action"] == "infer" else "GET"
        if scope["method"] != method:
            raise HTTPException(405, headers={"Allow": method})
        if not match:
            return await _send(send, Reply(msgspec.json.encode(self._about_server(path)), b""))
        served = await self._runtime.served(match["name"], match["version"])
        if method == "POST":
            self._runtime.note_prediction()
            return await _send(send, await self._infer(served, scope, receive))
        about = {"name": served.name, "ready": True} if match["action"] else self._about_model(served)
        return await _send(send, Reply(msgspec.json.encode(about), b""))

    async def _infer(self, served: Served, scope: Scope, receive: Receive) -> Reply:
        settings, json_length = self._settings, header(scope, JSON_LENGTH_HEADER)
        body = await Body(scope, receive, settings.max_prediction_bytes, "MAX_PREDICTION_BYTES").read()
        if len(body) > SMALL_BODY_BYTES:
            return await self._runtime.in_thread(lambda: Inference(served, body, json_length, settings).run())
        inference = Inference(served, body, json_length, settings)
        if not served.is_quick(len(inference.matrix)):
            return await self._runtime.in_thread(inference.run)
        if inference.rule:
            return inference.run()
        return inference.reply(await self._batcher.run(served.model, inference.matrix))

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
        return about | describe_tensors(served.model)


async def _send(send: Send, reply: Reply) -> None:
    content = reply.json + reply.binary
    headers = [(b"content-length", b"%d" % len(content))]
    if reply.binary:
        headers += [(b"content-type", b"application/octet-stream"), (JSON_LENGTH_HEADER, b"%d" % len(reply.json))]
    else:
        headers += [(b"content-type", b"application/json")]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    await send({"type": "http.response.body", "body": content})
