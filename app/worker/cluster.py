"""Spreads a job's independent pieces over a Dask cluster."""

import hashlib
import io
import itertools
import uuid
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import cached_property
from pickle import PickleBuffer
from time import monotonic, sleep
from typing import Any

import cloudpickle
import dask
import numpy as np
from distributed import Client, Future, KilledWorker

from tallywood.run import Item, Result, Run

from ..config import Settings
from ..problems import Oversized, Unavailable
from .pieces import RELEASE, Block, remote_run, run_batch

BATCHES_PER_THREAD = 4
"""Few enough to hide Dask's cost per task, enough to even out the workers' loads."""
FEWEST_BATCHES = 16
"""So that there are some for workers that join later."""
SHARED_BYTES = 16_384
LOOK_SECONDS = 0.5


class DaskCluster:
    """One attempt's use of the cluster. It connects when the first pieces come, as many jobs have none."""

    def __init__(self, settings: Settings, attempt: str) -> None:
        self._settings = settings
        # Dask takes equal keys for equal tasks: with the attempt in them, none inherits a dead one's work.
        self._attempt = attempt
        self._numbers = itertools.count()
        self._sent: dict[bytes, Future] = {}

    def close(self) -> None:
        if "_client" in vars(self):
            self._client.close()

    def map(self, work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        waiting: deque[Future] = deque()
        # Dask expects tasks of one name to take equally long, and never moves those that it expects to be short.
        name = f"pieces_{uuid.uuid4().hex}"
        try:
            with _explaining_failures():
                count = max(FEWEST_BATCHES, BATCHES_PER_THREAD * self._await_threads())
                sent, size = self._send(work), len(items) // count or 1
                for start in range(0, len(items), size):
                    arguments = RELEASE, sent, self._send(items[start : start + size])
                    waiting.append(self._client.submit(run_batch, *arguments, key=self._key(name), priority=-start))
                while waiting:
                    yield from cloudpickle.loads(self._await_result(waiting[0]).content)
                    waiting.popleft()
        finally:
            for future in waiting:  # A piece has failed, and the job may go on without the others.
                future.release()

    def _await_result(self, future: Future) -> Block:
        """Dask itself would wait for ever on a cluster that has lost all its workers."""
        while True:
            with suppress(TimeoutError):
                return future.result(LOOK_SECONDS)
            self._await_threads(unless=future.done)

    def _send(self, value: object) -> list[Future]:
        """The value's pickle, then each of its large arrays, which go only if they have not gone before."""
        outline, arrays = io.BytesIO(), []

        def stays_inline(buffer: PickleBuffer) -> bool:
            if is_large := buffer.raw().nbytes >= SHARED_BYTES:
                arrays.append(self._share(buffer))
            return not is_large

        _Pickler(outline, protocol=5, buffer_callback=stays_inline).dump(value)
        return [self._upload(outline.getbuffer(), "outline"), *arrays]

    def _share(self, buffer: PickleBuffer) -> Future:
        digest = hashlib.sha256(buffer.raw()).digest()
        if (future := self._sent.get(digest)) is None:
            future = self._sent[digest] = self._upload(buffer.raw(), "array")
            # The cluster keeps an array for as long as this process does.
            weakref.finalize(memoryview(buffer).obj, self._sent.pop, digest, None)
        return future

    def _upload(self, content: memoryview, kind: str) -> Future:
        # A task, not a scatter: the scheduler can make it again when the workers that hold it die.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1PB"}):
            return self._client.submit(Block, np.frombuffer(content, np.uint8), key=self._key(kind))

    def _key(self, kind: str) -> tuple[str, int]:
        return f"{kind}-{self._attempt}", next(self._numbers)

    @cached_property
    def _client(self) -> Client:
        address = self._settings.dask_scheduler
        try:
            return Client(address, timeout=self._settings.dask_wait_seconds, set_as_default=False)
        except Exception as error:  # Dask has no one kind for a bad address, a refusal and wrong TLS settings.
            raise Unavailable(
                f"The Dask scheduler at {address} cannot be reached ({error.__cause__ or error}). "
                "Start it, or check TALLYWOOD_DASK_SCHEDULER and Dask's TLS settings.",
                "cluster_unavailable",
            ) from error

    def _await_threads(self, unless: Callable[[], bool] = lambda: False) -> int:
        """How many threads the workers have, once there is one."""
        patience = self._settings.dask_wait_seconds
        deadline = monotonic() + patience
        while not (threads := sum(self._client.nthreads().values())) and not unless():
            if monotonic() > deadline:
                raise Unavailable(
                    f"The Dask cluster has had no worker for {patience:g} seconds. "
                    "Start one, or raise TALLYWOOD_DASK_WAIT_SECONDS.",
                    "cluster_empty",
                )
            sleep(LOOK_SECONDS)
        return threads


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: object) -> Any:
        # A piece takes its seed along, but not this process's threads and callbacks.
        return (remote_run, (value.seed,)) if isinstance(value, Run) else super().reducer_override(value)


@contextmanager
def _explaining_failures() -> Iterator[None]:
    try:
        yield
    except KilledWorker:
        raise Oversized(
            "One Dask worker after another died on this job, most likely for lack of memory. "
            "Give each enough to hold the table and train on it.",
            "memory_limit",
        ) from None
    except (CancelledError, OSError) as error:
        raise Unavailable("The connection to the Dask scheduler was lost.", "cluster_unavailable") from error
