"""The two long-running processes: the server and the worker."""

import ctypes
import gc
import logging
import multiprocessing
import os
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path

import uvicorn
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.supervisors import Multiprocess

from tallywood.client.discovery import advertising

from .api.connections import LimitedConnection, allow_many_connections
from .children import die_with_parent
from .config import Settings
from .logs import configure_logging
from .services import keys
from .services.backend import Backend
from .worker.worker import Worker, keeping_up

log = logging.getLogger(__name__)

GRACE_SECONDS = 5
"""How long a stopping server lets open requests finish."""


def serve(
    backend: Backend, host: str, port: int, processes: int, with_worker: bool, on_bound: Callable[[str], None]
) -> None:
    """Serve until told to stop. `on_bound` is given the server's address before it answers."""
    allow_many_connections()
    worker_is_warm = multiprocessing.RawValue(ctypes.c_bool, not with_worker)
    config = uvicorn.Config(
        partial(_application, backend.settings, worker_is_warm),
        factory=True,
        host=host,
        port=port,
        workers=processes,
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        lifespan="on",
        http=partial(LimitedConnection, settings=backend.settings),  # type: ignore[arg-type]
        ws="none",
        timeout_keep_alive=backend.settings.keep_alive_seconds,
        timeout_graceful_shutdown=GRACE_SECONDS,
        timeout_worker_healthcheck=20,
    )
    listener = config.bind_socket()
    listener.listen(config.backlog)  # Callers that come while the application loads wait, and are not refused.
    url = _local_url(host, listener.getsockname()[1])
    log.info("Listening on %s (the console); the API is described at %s/docs", url, url)
    on_bound(url)
    with ExitStack() as stack:
        _run_until_signalled(stack, backend)
        if with_worker:
            stack.enter_context(Worker(backend, partial(setattr, worker_is_warm, "value", True)).running())
        if processes == 1:
            uvicorn.Server(config).run([listener])
        else:
            _pool_metrics(stack)
            Multiprocess(config, [listener]).run()


def work(backend: Backend) -> None:
    """Run jobs until told to stop."""
    warm = threading.Event()
    with ExitStack() as stack:
        _run_until_signalled(stack, backend)
        stack.enter_context(Worker(backend, warm.set).running())
        warm.wait()
        log.info("The worker is ready")
        threading.Event().wait()


@contextmanager
def sharing_admin_key(backend: Backend) -> Iterator[Path | None]:
    """For as long as a server runs, its user's own clients find the key in this file."""
    file = keys.admin_key_file(backend)
    if file:
        log.info("The admin key is in %s", file)
    if backend.settings.auth == "local" and keys.any_exist(backend):
        log.warning("TALLYWOOD_AUTH=local has no effect, as this service has had a key: every caller needs one")
    with advertising(file) if file else nullcontext():
        yield file


class _Standalone:
    """What `serve` runs, for an ASGI server that someone else starts: `uvicorn app.main:app`."""

    _api: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan":
            await self._api(scope, receive, send)
            return
        with ExitStack() as stack:
            try:
                self._api = self._start(stack)
            except Exception as error:
                # Unless told, the server would take the error to mean that there is nothing to start.
                await send({"type": "lifespan.startup.failed", "message": str(error)})
                raise
            await self._api(scope, receive, send)

    def _start(self, stack: ExitStack) -> ASGIApp:
        settings = Settings()
        configure_logging(settings)
        backend = Backend.connect(settings)
        backend.database.migrate()
        stack.enter_context(sharing_admin_key(backend))
        stack.enter_context(keeping_up(backend))
        worker_is_warm = ctypes.c_bool(False)
        stack.enter_context(Worker(backend, partial(setattr, worker_is_warm, "value", True)).running())
        return _application(settings, worker_is_warm)


app = _Standalone()


def _run_until_signalled(stack: ExitStack, backend: Backend) -> None:
    """Make Ctrl-C and SIGTERM unwind the stack, which hands running jobs back."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    stack.enter_context(suppress(KeyboardInterrupt))
    stack.enter_context(keeping_up(backend))


def _pool_metrics(stack: ExitStack) -> None:
    """Give the processes a folder to count in, so that whichever is asked can answer for all."""
    # In memory where possible: on a full disk, a write to a mapped file kills the writer.
    memory = Path("/dev/shm")
    folder = tempfile.TemporaryDirectory(prefix="tallywood-metrics-", dir=memory if memory.is_dir() else None)
    os.environ["PROMETHEUS_MULTIPROC_DIR"] = stack.enter_context(folder)


def _application(settings: Settings, worker_is_warm: ctypes.c_bool) -> ASGIApp:
    gc.disable()  # Imports make millions of objects that never die.
    # Imported here so that a process that only supervises or works never loads the kernels.
    from .api.application import create_application
    from .console import Console
    from .services.runtime import Runtime

    gc.freeze()
    gc.enable()
    die_with_parent()
    configure_logging(settings)
    return Console(create_application(Runtime(Backend.connect(settings), worker_is_warm)))


def _local_url(host: str, port: int) -> str:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
