"""The models that this process holds in memory, and the batches in which small requests go through them."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tallywood.arrays import Floats
from tallywood.drift.reference import Fences
from tallywood.ensemble.answers import PredictOptions
from tallywood.ensemble.model import Model
from tallywood.ensemble.votes import count_voters

from ..models import VersionRow
from ..problems import Conflict, NotFound, Unavailable
from ..storage import MODEL_FILE
from .backend import Backend
from .directory import Directory, Located, Snapshot, locate, ready_folder
from .monitoring.drift import reference_of

# Rough costs, on the high side. They choose a request's threads and slices, and never refuse one.
SECONDS_PER_BYTE = 4e-9
WALK_SECONDS, COLUMN_SECONDS, KEPT_VOTE_SECONDS = 50e-9, 100e-9, 1e-9
EXPLAINED_NODE_SECONDS, PATH_SECONDS = 10e-9, 20e-6
NUMBER_BYTES, VOTE_BYTES, CONDITION_BYTES = 24, 100, 80
CONDITIONS_PER_PATH = 16
REASON_SECONDS, REASON_BYTES = 3e-6, 100


class Cost(NamedTuple):
    seconds: float
    """Before anything is encoded."""
    size: float
    """In bytes."""

    @property
    def total_seconds(self) -> float:
        return self.seconds + self.size * SECONDS_PER_BYTE


class Served:
    """A loaded version, and what asking it about a row costs."""

    def __init__(self, name: str, version: int, model: Model) -> None:
        self.name, self.version, self.model = name, version, model
        self.fences = Fences(model.schema, model.reference)
        columns, keys = model.schema.columns, model.labels.keys if model.labels else ["value"]
        self._voters = count_voters(model.ensemble)
        self._scores_size = _size_by_name(keys)
        self._vote_size = VOTE_BYTES + 2 * max(map(len, keys)) + self._scores_size / 4
        self._contributions_size = _size_by_name(column.name for column in columns)
        # A condition lists at most half of a column's categories.
        widest = max(len(column.name) + len(str(column.categories)) / 2 for column in columns)
        self._path_size = CONDITIONS_PER_PATH * (CONDITION_BYTES + widest)
        self.node_cost = Cost(PATH_SECONDS, self._vote_size + CONDITION_BYTES + widest)
        self.row_seconds = self.row_cost(PredictOptions()).total_seconds
        """With no options."""

    def row_cost(self, options: PredictOptions) -> Cost:
        ensemble = self.model.ensemble
        seconds = self._voters * WALK_SECONDS + len(self.model.schema.columns) * COLUMN_SECONDS
        size: float = NUMBER_BYTES + self._scores_size
        if ensemble.neighbours:
            seconds += ensemble.neighbours.merits.size * KEPT_VOTE_SECONDS
        if options.votes or options.paths:
            size += self._scores_size + self._voters * self._vote_size
        if options.paths:
            seconds, size = seconds + self._voters * PATH_SECONDS, size + self._voters * self._path_size
        if options.needs_contributions:
            seconds += ensemble.members.explained_nodes() * EXPLAINED_NODE_SECONDS
            size += self._contributions_size
        if options.reasons:
            n_reasons = min(options.reasons, len(self.model.schema.columns))
            seconds, size = seconds + n_reasons * REASON_SECONDS, size + n_reasons * REASON_BYTES
        return Cost(seconds, size)


def _size_by_name(names: Iterable[str]) -> int:
    """Of a JSON object with a number for each name."""
    return sum(len(name) + NUMBER_BYTES for name in names)


class ModelCache:
    """Loads on first use and drops the least recently used past a budget of memory.

    A ready version's files never change, so no entry can be stale. Only the event loop touches them,
    so there are no locks.
    """

    def __init__(self, backend: Backend, directory: Directory) -> None:
        self._backend = backend
        self._directory = directory
        self._loaded: OrderedDict[Located, Served] = OrderedDict()
        self._sizes: dict[Located, int] = {}
        self._loading: dict[Located, asyncio.Task[Served]] = {}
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
        if (served := self._loaded.get(version)) is not None:
            self._loaded.move_to_end(version)
        else:
            if version not in self._loading:
                self._loading[version] = asyncio.create_task(self._admit(version))
            served = await asyncio.shield(self._loading[version])
        return served

    async def _admit(self, version: Located) -> Served:
        try:
            served = await asyncio.to_thread(self._load, version)
        finally:
            del self._loading[version]
        self._loaded[version], self._sizes[version] = served, served.model.nbytes
        while len(self._loaded) > 1 and sum(self._sizes.values()) > self._backend.settings.model_cache_bytes:
            self._drop(next(iter(self._loaded)))
        return served

    def _load(self, version: Located) -> Served:
        model = Model.load(self._backend.artifacts.read(ready_folder(version), MODEL_FILE))
        if version.reference_job:
            with self._backend.database.read() as session:
                row = session.get(VersionRow, (version.model, version.number))
                model = replace(model, reference=reference_of(row) if row else None)
        model.warm()
        return Served(version.model, version.number, model)

    def _drop_deleted(self, snapshot: Snapshot) -> None:
        self._tidied_for = snapshot
        for version in [version for version in self._loaded if not snapshot.has(version)]:
            self._drop(version)

    def _drop(self, version: Located) -> None:
        del self._loaded[version], self._sizes[version]


LONE_CALLS = 30
"""Gathering costs a lone caller a fifth of its time. After a batch of one, this many calls go straight through."""

Work = Callable[[Model, Floats], tuple[Any, ...]]
"""Gives lists or arrays, each with an item for each row, whatever other rows come with it."""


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
            rows = slice(start, start + len(matrix))
            future.set_result([result[rows] for result in results])
            start = rows.stop
