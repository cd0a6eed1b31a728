"""What an API process keeps between requests."""

import asyncio
import gc
import logging
import signal
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from types import FrameType

from anyio import CapacityLimiter

from app.problems import Unavailable
from app.services.backend import Backend
from app.services.directory import Directory
from app.services.parsing import Parsers
from app.services.serving import ModelCache
from app.services.transfer import Transfers
from tallywood.ensemble import model

log = logging.getLogger(__name__)


class Runtime:
    def __init__(self, backend: Backend, worker_is_warm: Callable[[], bool]) -> None:
        self.backend = backend
        self.directory = Directory(backend)
        self.models = ModelCache(backend, self.directory)
        self.parsers = Parsers(backend.settings)
        self.transfers = Transfers(backend)
        # Each kind of slow request has its own threads, so that none can starve another.
        self.upload_threads = CapacityLimiter(backend.settings.concurrent_uploads)
        self.transfer_thread = CapacityLimiter(1)
        self.prediction_threads = ThreadPoolExecutor(backend.settings.threads)
        self.is_stopping = False
        self._worker_is_warm = worker_is_warm
        self._kernels_loaded = False

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        for number in (signal.SIGINT, signal.SIGTERM):
            self._notice(number)
        # A daemon, so that Ctrl-C need not wait for a first compile.
        threading.Thread(target=self._warm_up, daemon=True).start()
        following = asyncio.create_task(self.directory.follow())
        yield
        following.cancel()

    def require_kernels(self) -> None:
        if not self._kernels_loaded:
            raise _starting()

    def require_warm(self) -> None:
        if not (self._kernels_loaded and self._worker_is_warm()):
            raise _starting()

    def _notice(self, number: signal.Signals) -> None:
        """The server tells an application that it is stopping only after the last request: too late for long polls."""
        stop_server = signal.getsignal(number)

        def handle(received: int, frame: FrameType | None) -> None:
            self.is_stopping = True
            if callable(stop_server):
                stop_server(received, frame)

        signal.signal(number, handle)

    def _warm_up(self) -> None:
        parser = threading.Thread(target=self.parsers.warm_up, daemon=True)
        parser.start()
        try:
            model.warm_up()
        except Exception:
            log.exception("The prediction kernels could not be loaded")
            signal.raise_signal(signal.SIGTERM)
            return
        parser.join()
        # Imports made millions of objects that never die; collections during requests should skip them.
        gc.collect()
        gc.freeze()
        self._kernels_loaded = True


def _starting() -> Unavailable:
    return Unavailable(
        "The service is starting; the first start compiles its kernels. Try again when /health answers 200.",
        "starting",
    )
