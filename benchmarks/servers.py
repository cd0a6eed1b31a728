"""Tallywood and MLServer as real processes, on free local ports."""

import json
import os
import socket
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
import joblib
import polars as pl
import psutil

from benchmarks.wrk import pinned

HOST = "127.0.0.1"
BATCHING = {"max_batch_size": 32, "max_batch_time": 0.01}


@dataclass(frozen=True)
class Server:
    process: psutil.Process
    client: httpx.Client
    start_seconds: float

    def url(self, path: str) -> str:
        return str(self.client.base_url.join(path))

    def call(self, method: str, path: str, **request: Any) -> Any:
        response = self.client.request(method, path, **request)
        if not response.is_success:
            raise RuntimeError(f"{method} {path} gave {response.status_code}: {response.text:.500}")
        return response.json() if response.content else None


class Service(Server):
    """Tallywood's API."""

    def upload(self, name: str, file: Path | pl.DataFrame) -> None:
        content = file.read_bytes() if isinstance(file, Path) else file.write_csv().encode()
        self.call("POST", "/api/v1/datasets", files={"file": (f"{name}.csv", content)})

    def submit(self, name: str, target: str, **spec: Any) -> Any:
        """Start training a model on the dataset of the same name."""
        return self.call("POST", "/api/v1/models", json={"name": name, "dataset": name, "target": target, **spec})

    def finish(self, job: Any) -> int:
        """The version that the job made."""
        while job["state"] in ("queued", "running"):
            job = self.call("GET", f"/api/v1/jobs/{job['id']}?wait=30")
        if job["state"] != "succeeded":
            raise RuntimeError(f"A job ended as {job['state']}: {job['error']}")
        return job["version"]


def predict_path(model: str) -> str:
    return f"/api/v1/models/{model}/predict"


@contextmanager
def tallywood(folder: Path, core: int | None = None) -> Iterator[Service]:
    port = free_port()
    command = [Path(sys.executable).with_name("tallywood"), "serve", "--port", port]
    with running(pinned(command, core), folder, port, "/health") as server:
        yield Service(**vars(server))


@contextmanager
def mlserver(environment: Path, model: Any, folder: Path, core: int) -> Iterator[Server]:
    """Serves the model as `plain` and `batched`, inside the server's own process, which is fastest on one core."""
    port = free_port()
    settings = {"host": HOST, "http_port": port, "grpc_port": free_port(), "metrics_endpoint": None}
    folder.mkdir()
    (folder / "settings.json").write_text(json.dumps(settings | {"debug": False, "parallel_workers": 0}))
    joblib.dump(model, folder / "model.joblib")
    for name, batching in {"plain": {}, "batched": BATCHING}.items():
        described = {"implementation": "mlserver_sklearn.SKLearnModel", "parameters": {"uri": "../model.joblib"}}
        (folder / name).mkdir()
        (folder / name / "model-settings.json").write_text(json.dumps({"name": name, **described, **batching}))
    command = pinned([environment.absolute() / "bin" / "mlserver", "start", folder], core)
    with running(command, folder, port, "/v2/models/plain/ready", "/v2/models/batched/ready") as server:
        yield server


@contextmanager
def running(command: Sequence[str], folder: Path, port: int, *ready_paths: str) -> Iterator[Server]:
    # Without the caller's settings, which could name a real database or bucket.
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("TALLYWOOD", "MLSERVER"))}
    log, start = folder / "server.log", time.perf_counter()
    with (
        log.open("w") as output,
        psutil.Popen(command, cwd=folder, env=environment, stdout=output, stderr=output) as process,
        httpx.Client(base_url=f"http://{HOST}:{port}", timeout=600, trust_env=False) as client,
    ):
        try:
            while not all(answers(client, path) for path in ready_paths):
                if process.poll() is not None or time.perf_counter() - start > 900:
                    raise RuntimeError(f"The server did not start:\n{log.read_text()[-2000:]}")
                time.sleep(0.02)
            yield Server(process, client, time.perf_counter() - start)
        finally:
            with suppress(psutil.NoSuchProcess):
                process.terminate()


def answers(client: httpx.Client, path: str) -> bool:
    try:
        return client.get(path).is_success
    except httpx.TransportError:
        return False


def free_port() -> int:
    with socket.create_server((HOST, 0)) as listener:
        return listener.getsockname()[1]
