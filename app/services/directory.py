"""Each API process's copy of the versions, aliases and keys, so that a prediction needs no database."""

import asyncio
import logging
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.models import AliasRow, KeyRow, RevisionRow, VersionRow
from app.problems import Conflict, NotFound, Problem, as_problem
from app.services import keys
from app.services.backend import Backend

log = logging.getLogger(__name__)

POLL_SECONDS = 0.25
DEFAULT_ALIAS = "default"


@dataclass(frozen=True, slots=True)
class Located:
    """A version, and the folder of its files once it is ready."""

    model: str
    number: int
    folder: str | None


@dataclass
class Versions:
    """One model's versions, under everything that a caller may call them."""

    by_reference: dict[str | None, Located] = field(default_factory=dict)

    def add(self, version: Located) -> None:
        """Add versions in rising order, then aliases."""
        self.by_reference[str(version.number)] = version
        if version.folder is not None or None not in self.by_reference:
            self.by_reference[None] = version

    def add_alias(self, alias: str, number: int) -> None:
        self.by_reference[alias] = self.by_reference[str(number)]
        if alias == DEFAULT_ALIAS:
            self.by_reference[None] = self.by_reference[alias]


def read_versions(session: Session, only: str | None = None) -> dict[str, Versions]:
    numbers = select(VersionRow.model, VersionRow.number, VersionRow.folder).order_by(VersionRow.number)
    aliases = select(AliasRow.model, AliasRow.name, AliasRow.version)
    if only is not None:
        numbers, aliases = numbers.where(VersionRow.model == only), aliases.where(AliasRow.model == only)
    models: dict[str, Versions] = defaultdict(Versions)
    for model, number, folder in session.execute(numbers):
        models[model].add(Located(model, number, folder))
    for model, alias, number in session.execute(aliases):
        models[model].add_alias(alias, number)
    return dict(models)


def locate(models: dict[str, Versions], name: str, reference: str | None) -> Located:
    """The version that a number or an alias means. With neither, the one that is served."""
    if (versions := models.get(name)) is None:
        raise NotFound(f'No model is named "{name}". GET /api/v1/models lists the models.', "model_not_found")
    version = versions.by_reference.get(None if reference == DEFAULT_ALIAS else reference)
    if version is None:
        raise NotFound(
            f'Model "{name}" has no version or alias "{reference}". GET /api/v1/models/{name} lists them.',
            "version_not_found",
        )
    return version


def ready_folder(version: Located) -> str:
    if version.folder is None:
        raise Conflict(
            f'Version {version.number} of "{version.model}" is still being trained. Wait for its job to end.',
            "model_not_ready",
        )
    return version.folder


@dataclass(frozen=True)
class Snapshot:
    revision: str
    models: dict[str, Versions]
    key_scopes: dict[str, str]
    """By the key's hash."""
    needs_key: bool


class Directory:
    """Follows the database. While that is away, the last snapshot stands."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._wanted = asyncio.Event()
        self._next_read = asyncio.Event()
        self.outage: Problem | None = None
        with backend.database.read() as session:
            self.snapshot = self._take_snapshot(session)

    async def follow(self) -> None:
        # A thread of its own: in the shared ones, slow loads of models would hold up a revoked key.
        reader = ThreadPoolExecutor(1)
        while True:
            this_read, self._next_read = self._next_read, asyncio.Event()
            self._wanted.clear()
            await asyncio.wrap_future(reader.submit(self._refresh))
            this_read.set()
            await _wait(self._wanted, POLL_SECONDS)

    async def catch_up(self) -> None:
        """Wait for a read that starts after this call. However many callers wait, they share one query."""
        self._wanted.set()
        await _wait(self._next_read, 1)

    def _refresh(self) -> None:
        try:
            with self._backend.database.read() as session:
                if session.scalar(select(RevisionRow.token)) != self.snapshot.revision:
                    self.snapshot = self._take_snapshot(session)
            self.outage = None
        except Exception as error:
            if self.outage is None:
                log.warning("Serving from memory until the database is back: %s", error.__cause__ or error)
            self.outage = as_problem(error)

    def _take_snapshot(self, session: Session) -> Snapshot:
        stored = session.scalars(select(KeyRow)).all()
        scopes = {key.sha256: key.scope for key in stored if key.revoked_at is None}
        if configured := self._backend.settings.api_key:
            scopes[keys.digest(configured.get_secret_value().encode())] = keys.KeyScope.ADMIN
        revision = session.execute(select(RevisionRow.token)).scalar_one()
        return Snapshot(revision, read_versions(session), scopes, needs_key=bool(stored or configured))


async def _wait(event: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
