"""The one place where the prediction routes tell what they answered, and the flush that stores it."""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import Any, Protocol

import msgspec

from tallywood.arrays import Floats

from ..directory import wait_at_most
from ..serving import Served

log = logging.getLogger(__name__)

FLUSH_SECONDS = 2
"""With the time that a flush takes, this must stay under the five seconds that a crash may lose."""


class Receipt(msgspec.Struct, gc=False):
    """What the prediction log needs of a request."""

    log: str
    nanoseconds: int
    key: str | None
    """The hash of the caller's."""
    trial: str | None
    draw: int | None
    """What chose its side in that trial."""
    ids: list[str]
    rows: Iterable[Any] | None
    """As they were sent, if they are to be kept."""
    body_bytes: int
    reading: str | None
    """As JSON: what the request said about the spelling of its cells."""


class Answered(msgspec.Struct, gc=False):
    """One request, all of whose rows have been answered."""

    served: Served
    matrix: Floats
    """Rows × features."""
    predicted: Floats
    """Rows × outputs: the probabilities, or the value."""
    receipt: Receipt | None = None
    """While the model's log is on."""


class Watcher(Protocol):
    def see(self, answered: Answered) -> None:
        """Called on the event loop for every request, so it may do little more than append. It never raises."""

    def flush(self) -> None:
        """Store what has been seen. Called in a thread, while `see` goes on."""


class Traffic:
    def __init__(self, watchers: list[Watcher]) -> None:
        self._watchers = watchers

    def report(self, answered: Answered) -> None:
        for watcher in self._watchers:
            watcher.see(answered)

    @asynccontextmanager
    async def flushing(self) -> AsyncIterator[None]:
        """Flush every few seconds, and once more at the end."""
        stopping = asyncio.Event()
        tasks = [asyncio.create_task(_keep_flushing(watcher, stopping)) for watcher in self._watchers]
        try:
            yield
        finally:
            stopping.set()
            await asyncio.gather(*tasks)


async def _keep_flushing(watcher: Watcher, stopping: asyncio.Event) -> None:
    # A thread each: a silent bucket must not hold up a watcher that needs only the database.
    with ThreadPoolExecutor(1) as thread:
        is_last = False
        while not is_last:
            await wait_at_most(FLUSH_SECONDS, stopping)
            is_last = stopping.is_set()
            try:
                await asyncio.wrap_future(thread.submit(watcher.flush))
            except Exception as error:
                log.warning("%s could not be flushed: %r", type(watcher).__name__, error)
