"""Each API process's copy of the versions, aliases and keys, so that a prediction needs no database."""

import asyncio
import logging
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from ..models import AliasRow, KeyRow, LogRow, ModelRow, RevisionRow, VersionRow
from ..problems import Conflict, NotFound, Problem, as_problem
from ..scopes import KeyScope
from . import keys
from .backend import Backend, descends_from

log = logging.getLogger(__name__)

POLL_SECONDS = 0.25
CATCH_UP_SECONDS = 10
DEFAULT_ALIAS = "default"


class Located(NamedTuple):
    """A version, and the folder of its files once it is ready."""

    model: str
    number: int
    folder: str | None
    reference_job: str | None
    """When this changes, the version is loaded again, with the training counts from that job."""


class Trial(NamedTuple):
    """An alias that sends a share of its requests to a challenger."""

    alias: str
    champion: int
    challenger: int
    share: float

    def __str__(self) -> str:
        """Its name in the log, which a change of the share leaves as it is."""
        return f"{self.alias} {self.champion} {self.challenger}"

    @staticmethod
    def parse(name: str) -> tuple[str, int, int]:
        alias, champion, challenger = name.split()
        return alias, int(champion), int(challenger)


class Log(NamedTuple):
    """A prediction log that is on."""

    id: str
    keeps_rows: bool


@dataclass
class Versions:
    """One model's versions, under everything that a caller may call them."""

    by_reference: dict[str | None, Located] = field(default_factory=dict)
    aliases: dict[str, int] = field(default_factory=dict)
    trials: dict[str, Trial] = field(default_factory=dict)
    """By alias."""
    log: Log | None = None

    @property
    def served_number(self) -> int | None:
        served = self.by_reference.get(None)
        return served.number if served and served.folder else None

    def add(self, version: Located, needs_promotion: bool) -> None:
        """Add versions in rising order, then aliases."""
        self.by_reference[str(version.number)] = version
        if not needs_promotion and (version.folder is not None or None not in self.by_reference):
            self.by_reference[None] = version

    def add_alias(self, alias: str, number: int) -> None:
        self.aliases[alias] = number
        self.by_reference[alias] = self.by_reference[str(number)]
        if alias == DEFAULT_ALIAS:
            self.by_reference[None] = self.by_reference[alias]


def read_versions(session: Session, which: ColumnElement[bool]) -> dict[str, Versions]:
    """Of the models that meet a condition on their table. One with no version left is absent."""
    names = select(ModelRow.name).where(which)
    numbers = select(
        VersionRow.needs_promotion, VersionRow.model, VersionRow.number, VersionRow.folder, VersionRow.reference_job
    )
    numbers = numbers.where(VersionRow.model.in_(names)).order_by(VersionRow.model, VersionRow.number)
    aliases = select(AliasRow).where(AliasRow.model.in_(names)).order_by(AliasRow.model, AliasRow.name)
    logs = select(LogRow).where(LogRow.model.in_(names), LogRow.keep != "nothing")
    models: dict[str, Versions] = defaultdict(Versions)
    for needs_promotion, model, number, folder, reference_job in session.execute(numbers):
        models[model].add(Located(model, number, folder, reference_job), needs_promotion)
    for alias in session.scalars(aliases):
        models[alias.model].add_alias(alias.name, alias.version)
        if alias.challenger is not None:
            trial = Trial(alias.name, alias.version, alias.challenger, alias.challenger_share or 0)
            models[alias.model].trials[alias.name] = trial
    for log_row in session.scalars(logs):
        if log_row.model in models:
            models[log_row.model].log = Log(log_row.id, log_row.keep == "rows")
    return dict(models)


def locate(models: dict[str, Versions], name: str, reference: str | None) -> Located:
    """The version that a number or an alias means. With neither, the one that is served."""
    if (versions := models.get(name)) is None:
        raise no_such_model(name)
    version = versions.by_reference.get(None if reference == DEFAULT_ALIAS else reference)
    if version is None and reference in (None, DEFAULT_ALIAS):
        raise none_promoted(name)
    if version is None:
        raise NotFound(
            f'Model "{name}" has no version or alias "{reference}". GET /api/v1/models/{name} lists them.',
            "version_not_found",
        )
    return version


def no_such_model(name: str) -> NotFound:
    return NotFound(f'No model is named "{name}". GET /api/v1/models lists the models.', "model_not_found")


def none_promoted(name: str) -> Conflict:
    return Conflict(
        f'Every version of "{name}" waits to be promoted. Promote one: PUT /api/v1/models/{name}/aliases/default.',
        "not_promoted",
    )


def ready_folder(version: Located) -> str:
    if version.folder is None:
        raise Conflict(
            f'Version {version.number} of "{version.model}" is still being trained. Wait for its job to end.',
            "model_not_ready",
        )
    return version.folder


@dataclass(frozen=True)
class Snapshot:
    token: str
    revision: int
    """The highest of any model."""
    models: dict[str, Versions]
    key_scopes: dict[str, str]
    """By the key's hash."""
    needs_key: bool

    def has(self, version: Located) -> bool:
        versions = self.models.get(version.model)
        return versions is not None and versions.by_reference.get(str(version.number)) == version


NOTHING_KNOWN = Snapshot(token="", revision=-1, models={}, key_scopes={}, needs_key=True)


class Directory:
    """Follows the database. While that is away, the last snapshot stands."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._wanted = asyncio.Event()
        self._next_read = asyncio.Event()
        self.outage: Problem | None = None
        self.snapshot = NOTHING_KNOWN
        self._read_changes()

    async def follow(self) -> None:
        # A thread of its own: in the shared ones, slow loads of models would hold up a revoked key.
        reader = ThreadPoolExecutor(1)
        while True:
            this_read, self._next_read = self._next_read, asyncio.Event()
            self._wanted.clear()
            await asyncio.wrap_future(reader.submit(self._refresh))
            this_read.set()
            await wait_at_most(POLL_SECONDS, self._wanted)

    async def catch_up(self) -> None:
        """Wait for a read that starts after this call. However many callers wait, they share one query."""
        self._wanted.set()
        await wait_at_most(1 if self.outage else CATCH_UP_SECONDS, self._next_read)

    def _refresh(self) -> None:
        try:
            self._read_changes()
            self.outage = None
        except Exception as error:
            if self.outage is None:
                log.warning("Serving from memory until the database is back: %s", error.__cause__ or error)
            self.outage = as_problem(error)

    def _read_changes(self) -> None:
        with self._backend.database.read() as session:
            token = session.execute(select(RevisionRow.token)).scalar_one()
            if token == self.snapshot.token:
                return
            # A promoted replica or a restored backup lacks the last changes, and may take over with no error seen.
            known = self.snapshot if descends_from(token, self.snapshot.token) else NOTHING_KNOWN
            is_changed = ModelRow.revision > known.revision
            changed = dict(session.execute(select(ModelRow.name, ModelRow.revision).where(is_changed)).all())
            models = {name: versions for name, versions in known.models.items() if name not in changed}
            models |= read_versions(session, is_changed)
            stored = session.scalars(select(KeyRow)).all()
        scopes = {key.sha256: key.scope for key in stored if key.revoked_at is None}
        if configured := self._backend.settings.api_key:
            scopes[keys.digest(configured.get_secret_value().encode())] = KeyScope.ADMIN
        needs_key = self._backend.settings.auth == "key" or bool(stored or configured)
        revision = max(changed.values(), default=known.revision)
        self.snapshot = Snapshot(token, revision, models, scopes, needs_key)


async def wait_at_most(seconds: float, event: asyncio.Event) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
