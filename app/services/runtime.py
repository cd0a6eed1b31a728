"""What an API process keeps between requests."""

import asyncio
import ctypes
import gc
import logging
import signal
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from types import FrameType

from anyio import CapacityLimiter

from tallywood.ensemble import model

from ..problems import Unavailable
from .backend import Backend
from .directory import Directory, wait_at_most
from .monitoring.drift_counter import DriftCounter
from .monitoring.recorder import Recorder
from .monitoring.traffic import Traffic
from .parsing import Parsers
from .serving import ModelCache, Served
from .transfer import Transfers

log = logging.getLogger(__name__)

KERNEL_WAIT_SECONDS = 30


class Runtime:
    def __init__(self, backend: Backend, worker_is_warm: ctypes.c_bool) -> None:
        """`worker_is_warm` is in memory shared with the process that holds this server's worker."""
        self.backend = backend
        self.directory = Directory(backend)
        self._models = ModelCache(backend, self.directory)
        self.recorder = Recorder(backend)
        self.drift_counter = DriftCounter(backend)
        self.traffic = Traffic([self.recorder, self.drift_counter])
        self.parsers = Parsers(backend.settings)
        self.transfers = Transfers(backend)
        # Each kind of slow request has its own threads, so that none can starve another.
        self.upload_threads = CapacityLimiter(backend.settings.concurrent_uploads)
        self.transfer_thread = CapacityLimiter(1)
        self.log_threads = CapacityLimiter(2)
        self.is_stopping = False
        self._worker_is_warm = worker_is_warm
        self._kernels_loaded = asyncio.Event()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        for number in (signal.SIGINT, signal.SIGTERM):
            self._notice(number)
        # A daemon, so that Ctrl-C need not wait for a first compile.
        threading.Thread(target=self._warm_up, args=[asyncio.get_running_loop()], daemon=True).start()
        following = asyncio.create_task(self.directory.follow())
        async with self.traffic.flushing():
            yield
        following.cancel()

    async def served(self, name: str, reference: str | None) -> Served:
        if not self._kernels_loaded.is_set():
            # Another process on the same port may have reported health already.
            await wait_at_most(KERNEL_WAIT_SECONDS, self._kernels_loaded)
            if not self._kernels_loaded.is_set():
                raise _starting()
        return await self._models.get(name, reference)

    def require_warm(self) -> None:
        if not (self._kernels_loaded.is_set() and self._worker_is_warm.value):
            raise _starting()

    def _notice(self, number: signal.Signals) -> None:
        """The server tells an application that it is stopping only after the last request: too late for long polls."""
        stop_server = signal.getsignal(number)

        def handle(received: int, frame: FrameType | None) -> None:
            self.is_stopping = True
            if callable(stop_server):
                stop_server(received, frame)

        signal.signal(number, handle)

    def _warm_up(self, loop: asyncio.AbstractEventLoop) -> None:
        parser = threading.Thread(target=self.parsers.warm_up, daemon=True)
        parser.start()
        try:
            model.warm_up()
        except Exception:
            log.exception("The prediction kernels could not be loaded")
            signal.raise_signal(signal.SIGTERM)
            return
        parser.join()
        # Loading made many objects that never die; collections during requests should skip them.
        gc.collect()
        gc.freeze()
        with suppress(RuntimeError):  # The server has stopped meanwhile.
            loop.call_soon_threadsafe(self._kernels_loaded.set)


def _starting() -> Unavailable:
    return Unavailable(
        "The service is starting; the first start compiles its kernels. Try again when /health answers 200.",
        "starting",
    )
