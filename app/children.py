"""Warm child processes, for work that may be slow, run out of memory or have to be stopped."""

import importlib
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import psutil

from .config import Settings
from .logs import configure_logging
from .problems import Oversized, Problem, Unavailable, as_problem

WATCH_SECONDS = 0.05
IDLE_GROWTH_BYTES = 512 * 2**20
"""Allocators keep what they free, so a child that has grown by this much is replaced."""

Watcher = Callable[[float], None]
"""Told the fraction done, many times a second. It may raise to end the work."""


class ChildDied(Unavailable):
    """The process ended with no answer."""


def _unwatched(progress: float) -> None:
    pass


class Child:
    """Runs a module's `work(request, settings, progress)`, having called `warm_up(settings)` in advance.

    The module goes by its name so that only the child pays for its imports. For one thread at a time.
    """

    def __init__(self, module: str, settings: Settings) -> None:
        self._module = module
        self._settings = settings
        self._process: multiprocessing.process.BaseProcess | None = None
        self._warm_bytes: int | None = None

    def warm_up(self, watch: Watcher = _unwatched) -> None:
        """Return once a live process is ready for work."""
        if self._process is None or not self._process.is_alive():
            self._restart()
        if self._warm_bytes is None:
            self._await_answer(watch)
            self._warm_bytes = self._memory()

    def call(self, request: object, seconds: float, watch: Watcher = _unwatched) -> Any:
        """The work's result. Raises its problem, or the limit that it passed."""
        self.warm_up(watch)
        deadline = time.monotonic() + seconds

        def watch_limits(progress: float) -> None:
            self._check_limits(deadline, seconds)
            watch(progress)

        with suppress(ConnectionError):  # A death is reported below.
            self._pipe.send(request)
        answer = self._await_answer(watch_limits)
        if self._memory() > (self._warm_bytes or 0) + IDLE_GROWTH_BYTES:
            self._restart()
        if isinstance(answer, Problem):
            raise answer
        return answer

    def stop(self) -> None:
        process, self._process, self._warm_bytes = self._process, None, None
        if process is not None:
            process.kill()
            process.join()

    def _restart(self) -> None:
        self.stop()
        context = multiprocessing.get_context("spawn")
        self._pipe, far_end = context.Pipe()
        process = context.Process(target=_serve, args=(far_end, self._module, self._settings), daemon=True)
        process.start()
        far_end.close()
        self._process = process

    def _await_answer(self, watch: Watcher) -> Any:
        progress = 0.0
        try:
            while True:
                if self._pipe.poll(WATCH_SECONDS):
                    finished, content = self._receive()
                    if finished:
                        return content
                    progress = content
                watch(progress)
        except BaseException:
            self.stop()
            raise

    def _receive(self) -> tuple[bool, Any]:
        try:
            return self._pipe.recv()
        except (EOFError, OSError):
            raise ChildDied(
                "The process doing the work was killed or crashed, perhaps for lack of memory.", "process_died"
            ) from None

    def _memory(self) -> int:
        with suppress(psutil.NoSuchProcess):
            if self._process is not None:
                return psutil.Process(self._process.pid).memory_info().rss
        return 0

    def _check_limits(self, deadline: float, seconds: float) -> None:
        if time.monotonic() > deadline:
            raise Oversized(
                f"The work passed its time limit of {seconds:g} seconds. Ask for less, or raise the limit.",
                "time_limit",
            )
        if self._memory() > (allowed := self._settings.max_job_memory_bytes):
            raise Oversized(
                f"The work passed its memory limit of {allowed / 2**20:,.0f} MiB. "
                "Ask for less, or raise TALLYWOOD_MAX_JOB_MEMORY_BYTES.",
                "memory_limit",
            )


def die_with_parent() -> None:
    """End this process as soon as the one that spawned it ends, even by SIGKILL."""
    if (parent := multiprocessing.parent_process()) is None:
        return

    def wait() -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=wait, daemon=True).start()


class _ProgressSender:
    """Passes on the latest progress now and then, from whichever thread reports it."""

    def __init__(self, pipe: Connection) -> None:
        self._pipe = pipe
        self._lock = threading.Lock()
        self._next_at = 0.0

    def __call__(self, fraction: float) -> None:
        with self._lock:
            if time.monotonic() >= self._next_at:
                self._next_at = time.monotonic() + WATCH_SECONDS
                self._pipe.send((False, float(fraction)))


def _give_way(settings: Settings) -> None:
    """Keep to the allowed threads, and be the one that the kernel kills when memory runs out."""
    os.environ.setdefault("POLARS_MAX_THREADS", str(settings.threads))
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


def _serve(pipe: Connection, module_name: str, settings: Settings) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group; the parent decides.
    die_with_parent()
    _give_way(settings)
    configure_logging(settings)
    module = importlib.import_module(module_name)
    module.warm_up(settings)
    answer = None
    with suppress(EOFError, ConnectionError):
        while True:
            pipe.send((True, answer))
            request = pipe.recv()
            try:
                answer = module.work(request, settings, _ProgressSender(pipe))
            except Exception as error:
                answer = as_problem(error).with_traceback(None)
