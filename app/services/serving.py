"""The models that this process holds in memory, and the batches in which small requests go through them."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tallywood.arrays import Floats
from tallywood.ensemble.model import Model

from ..problems import Conflict, NotFound, Unavailable
from ..storage import MODEL_FILE
from .backend import Backend
from .directory import Directory, Located, Snapshot, locate, ready_folder

# Below these, a request takes about a millisecond at most, and a thread would only add to that.
SMALL_BODY_BYTES = 16_384
SMALL_TREE_WALKS = 10_000


class Served(NamedTuple):
    name: str
    version: int
    model: Model

    def is_quick(self, walks_per_tree: int) -> bool:
        return walks_per_tree * len(self.model.ensemble.weights) <= SMALL_TREE_WALKS


class ModelCache:
    """Loads on first use and drops the least recently used past a budget of memory.

    A ready version's files never change, so no entry can be stale. Only the event loop touches them,
    so there are no locks.
    """

    def __init__(self, backend: Backend, directory: Directory) -> None:
        self._backend = backend
        self._directory = directory
        self._loaded: OrderedDict[Located, Model] = OrderedDict()
        self._sizes: dict[Located, int] = {}
        self._loading: dict[Located, asyncio.Task[Model]] = {}
        self._tidied_for: Snapshot = directory.snapshot

    async def get(self, name: str, reference: str | None) -> Served:
        try:
            return await self._get(name, reference)
        except (NotFound, Conflict):
            # Another process may have published or deleted a version a moment ago.
            await self._directory.catch_up()
        if outage := self._directory.outage:
            raise Unavailable(outage.detail, outage.code)
        return await self._get(name, reference)

    async def _get(self, name: str, reference: str | None) -> Served:
        snapshot = self._directory.snapshot
        if snapshot is not self._tidied_for:
            self._drop_deleted(snapshot)
        version = locate(snapshot.models, name, reference)
        if (model := self._loaded.get(version)) is not None:
            self._loaded.move_to_end(version)
        else:
            if version not in self._loading:
                self._loading[version] = asyncio.create_task(self._admit(version))
            model = await asyncio.shield(self._loading[version])
        return Served(name, version.number, model)

    async def _admit(self, version: Located) -> Model:
        try:
            model = await asyncio.to_thread(self._load, ready_folder(version))
        finally:
            del self._loading[version]
        self._loaded[version], self._sizes[version] = model, model.nbytes
        while len(self._loaded) > 1 and sum(self._sizes.values()) > self._backend.settings.model_cache_bytes:
            self._drop(next(iter(self._loaded)))
        return model

    def _load(self, folder: str) -> Model:
        model = Model.load(self._backend.artifacts.read(folder, MODEL_FILE))
        model.warm()
        return model

    def _drop_deleted(self, snapshot: Snapshot) -> None:
        self._tidied_for = snapshot
        for version in [version for version in self._loaded if not snapshot.has(version)]:
            self._drop(version)

    def _drop(self, version: Located) -> None:
        del self._loaded[version], self._sizes[version]


LONE_CALLS = 30
"""Gathering costs a lone caller a fifth of its time. After a batch of one, this many calls go straight through."""

Work = Callable[[Model, Floats], Any]
"""Gives a list or an array with an item for each row, whatever other rows come with it."""


class Batcher:
    """A batch is what one turn of the event loop brings, so no request waits for others to arrive."""

    def __init__(self, work: Work) -> None:
        self._work = work
        self._waiting: dict[Model, dict[asyncio.Future[Any], Floats]] = {}
        self._lone_calls_left = 0

    async def run(self, model: Model, matrix: Floats) -> Any:
        if self._lone_calls_left:
            self._lone_calls_left -= 1
            return self._work(model, matrix)
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._run_waiting)
        future = loop.create_future()
        self._waiting.setdefault(model, {})[future] = matrix
        return await future

    def _run_waiting(self) -> None:
        waiting, self._waiting = self._waiting, {}
        self._lone_calls_left = LONE_CALLS if max(map(len, waiting.values())) == 1 else 0
        for model, batch in waiting.items():
            self._run_batch(model, {future: matrix for future, matrix in batch.items() if not future.cancelled()})

    def _run_batch(self, model: Model, batch: dict[asyncio.Future[Any], Floats]) -> None:
        try:
            results = self._work(model, np.concatenate(list(batch.values())))
        except Exception as error:
            for future in batch:
                future.set_exception(error)
            return
        start = 0
        for future, matrix in batch.items():
            future.set_result(results[start : start + len(matrix)])
            start += len(matrix)
