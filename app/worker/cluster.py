"""Spreads a job's independent pieces over a Dask cluster."""

import hashlib
import io
import itertools
import weakref
from collections import Counter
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
from distributed import Client, Future, KilledWorker, wait

from tallywood.run import Item, Result, Run

from ..config import Settings
from ..problems import Oversized, Unavailable
from .pieces import RELEASE, Block, remote_run, run_batch

BATCH_SECONDS = 0.5
"""Long enough to hide Dask's cost per task, short enough that a lost batch is cheap."""
BATCHES_PER_THREAD = 2
"""One runs while the next is on its way."""
SHARED_BYTES = 16_384
LOOK_SECONDS = 0.5

Batches = dict[Future, tuple[int, str]]
"""Each batch's first item, and the worker that it was meant for."""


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
        running: Batches = {}
        try:
            with _explaining_failures():
                yield from self._in_batches(self._send(work), items, running)
        finally:
            for future in running:  # A piece has failed, and the job may go on without the others.
                future.release()

    def _in_batches(self, work: list[Future], items: Sequence[Any], running: Batches) -> Iterator[Any]:
        finished: dict[int, list[Any]] = {}
        sent = given = 0
        size = 1
        while given < len(items):
            threads = self._await_workers()
            for address in _free_places(threads, Counter(address for _, address in running.values())):
                fair_share = -(-(len(items) - sent) // sum(threads.values()))
                if batch := items[sent : sent + min(size, fair_share)]:
                    running[self._submit(work, batch, address)] = sent, address
                    sent += len(batch)
            for future in self._first_done(list(running)):
                block, seconds = future.result()
                results = finished[running.pop(future)[0]] = cloudpickle.loads(block.content)
                size = max(1, int(BATCH_SECONDS * len(results) / seconds))
            while given in finished:
                results = finished.pop(given)
                given += len(results)
                yield from results

    def _submit(self, work: list[Future], batch: Sequence[Any], address: str) -> Future:
        # Left to itself, Dask keeps short tasks on the one worker that has their data.
        place = {"workers": [address], "allow_other_workers": True}
        return self._client.submit(run_batch, RELEASE, work, self._send(batch), key=self._key("pieces"), **place)

    def _first_done(self, futures: list[Future]) -> list[Future]:
        with suppress(TimeoutError), self._client.as_current():
            wait(futures, LOOK_SECONDS, "FIRST_COMPLETED")
        return [future for future in futures if future.done()]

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

    def _await_workers(self) -> dict[str, int]:
        """Each worker's threads, by its address."""
        patience = self._settings.dask_wait_seconds
        deadline = monotonic() + patience
        while not (threads := self._client.nthreads()):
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


def _free_places(threads: dict[str, int], taken: Counter[str]) -> list[str]:
    """A worker's address for each batch that it has room for, the least busy first."""
    places = [
        (place / count, address)
        for address, count in threads.items()
        for place in range(taken[address], count * BATCHES_PER_THREAD)
    ]
    return [address for _, address in sorted(places)]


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
