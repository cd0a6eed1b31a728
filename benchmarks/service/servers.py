"""Servers as real processes on free local ports, and a sender that costs next to nothing."""

import os
import socket
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec
import psutil

from benchmarks.service.wrk import KEY, pinned
from tallywood.client import Client

HOST = "127.0.0.1"
API = "/api/v1"
COMMAND = Path(sys.executable).with_name("tallywood")
BOUNDARY = "a3c1f09e7b5d4862"
PATIENCE = 900
"""Seconds. A first start compiles the kernels."""


@dataclass
class Server:
    process: psutil.Process
    port: int
    start_seconds: float = 0

    def url(self, path: str = "") -> str:
        return f"http://{HOST}:{self.port}{path}"

    def send(self, path: str, *parts: bytes | Path, kind: str = "application/json") -> bytes:
        """POST these parts as they are, or GET if there are none. The kernel copies a file to the socket."""
        with closing(HTTPConnection(HOST, self.port, timeout=PATIENCE)) as connection:
            size = sum(part.stat().st_size if isinstance(part, Path) else len(part) for part in parts)
            headers = {"Content-Type": kind, "Content-Length": str(size), "Authorization": f"Bearer {KEY}"}
            connection.request("POST" if parts else "GET", path, headers=headers)
            for part in parts:
                if isinstance(part, Path):
                    with part.open("rb") as file:
                        connection.sock.sendfile(file)
                else:
                    connection.send(part)
            response = connection.getresponse()
            answer = response.read()
        if response.status >= 300:
            raise RuntimeError(f"{path} gave {response.status}: {answer!r:.500}")
        return answer

    def answers(self, path: str) -> bool:
        with suppress(OSError, RuntimeError):
            self.send(path)
            return True
        return False

    def memory(self) -> int:
        """Resident bytes, with those of its children."""
        total = 0
        for process in [self.process, *self.process.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                total += process.memory_info().rss
        return total


class Service(Server):
    """Tallywood's API."""

    @cached_property
    def client(self) -> Client:
        """For what is not timed, and for timing the client itself."""
        return Client(self.url(), KEY, progress=False)

    def send_file(self, path: str, name: str, file: Path) -> None:
        head = f'--{BOUNDARY}\r\nContent-Disposition: form-data; name="file"; filename="{name}{file.suffix}"\r\n\r\n'
        parts = head.encode(), file, f"\r\n--{BOUNDARY}--\r\n".encode()
        self.send(API + path, *parts, kind=f"multipart/form-data; boundary={BOUNDARY}")

    def upload(self, name: str, file: Path) -> None:
        self.send_file("/datasets", name, file)

    def run_job(self, path: str, **request: Any) -> Any:
        job = msgspec.json.decode(self.send(API + path, msgspec.json.encode(request)))
        while job["state"] in ("queued", "running"):
            job = msgspec.json.decode(self.send(f"{API}/jobs/{job['id']}?wait=30"))
        if job["state"] != "succeeded":
            raise RuntimeError(f"A job ended as {job['state']}: {job['error']}")
        return job


def predict_path(model: str) -> str:
    return f"{API}/models/{model}/predict"


@contextmanager
def scratch() -> Iterator[Path]:
    with TemporaryDirectory() as folder:
        yield Path(folder)


@contextmanager
def tallywood(core: int | None = None) -> Iterator[Service]:
    port = free_port()
    with scratch() as folder, running([COMMAND, "serve", "--port", port], folder, core, port, "/health") as server:
        yield Service(**vars(server))


@contextmanager
def running(command: Sequence[object], folder: Path, core: int | None, port: int, *ready: str) -> Iterator[Server]:
    log, start = folder / "server.log", time.perf_counter()
    with (
        log.open("w") as output,
        psutil.Popen(pinned(command, core), cwd=folder, env=environment(), stdout=output, stderr=output) as process,
    ):
        try:
            server = Server(process, port)
            while not all(map(server.answers, ready)):
                if process.poll() is not None or time.perf_counter() - start > PATIENCE:
                    raise RuntimeError(f"The server did not start:\n{log.read_text()[-2000:]}")
                time.sleep(0.02)
            server.start_seconds = time.perf_counter() - start
            yield server
        finally:
            with suppress(psutil.NoSuchProcess):
                process.terminate()


def environment() -> dict[str, str]:
    """Without the caller's settings, which could name a real database or bucket."""
    settings = ("TALLYWOOD", "MLSERVER", "BENTOML")
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(settings)}
    return inherited | {"TALLYWOOD_API_KEY": KEY}


def free_port() -> int:
    with socket.create_server((HOST, 0)) as listener:
        return listener.getsockname()[1]
