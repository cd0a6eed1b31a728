"""The models that this process holds in memory."""

import asyncio
from collections import OrderedDict
from typing import NamedTuple

from app.problems import Conflict, NotFound, Unavailable
from app.services.backend import Backend
from app.services.directory import Directory, Snapshot, locate, ready_folder
from app.storage import MODEL_FILE
from tallywood.ensemble.model import Model


class Served(NamedTuple):
    name: str
    version: int
    model: Model


class ModelCache:
    """Loads on first use and drops the least recently used past a budget of memory.

    Entries go by their folder, whose content never changes, so none can be stale. Only the event loop
    touches them, so there are no locks.
    """

    def __init__(self, backend: Backend, directory: Directory) -> None:
        self._backend = backend
        self._directory = directory
        self._loaded: OrderedDict[str, Model] = OrderedDict()
        self._sizes: dict[str, int] = {}
        self._loading: dict[str, asyncio.Task[Model]] = {}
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
        folder = ready_folder(version)
        if (model := self._loaded.get(folder)) is not None:
            self._loaded.move_to_end(folder)
        else:
            if folder not in self._loading:
                self._loading[folder] = asyncio.create_task(self._admit(folder))
            model = await asyncio.shield(self._loading[folder])
        return Served(name, version.number, model)

    async def _admit(self, folder: str) -> Model:
        try:
            model = await asyncio.to_thread(self._load, folder)
        finally:
            del self._loading[folder]
        self._loaded[folder], self._sizes[folder] = model, model.nbytes
        while len(self._loaded) > 1 and sum(self._sizes.values()) > self._backend.settings.model_cache_bytes:
            self._drop(next(iter(self._loaded)))
        return model

    def _load(self, folder: str) -> Model:
        model = Model.load(self._backend.artifacts.read(folder, MODEL_FILE))
        model.warm()
        return model

    def _drop_deleted(self, snapshot: Snapshot) -> None:
        self._tidied_for = snapshot
        living = {version.folder for model in snapshot.models.values() for version in model.by_reference.values()}
        for folder in [folder for folder in self._loaded if folder not in living]:
            self._drop(folder)

    def _drop(self, folder: str) -> None:
        del self._loaded[folder], self._sizes[folder]
