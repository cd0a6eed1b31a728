"""The database's tables. Text that users choose freely goes in JSON columns, which hold any character."""

from datetime import UTC, date, datetime
from enum import StrEnum
from typing import Any, ClassVar

from sqlalchemy import (
    JSON,
    BigInteger,
    DateTime,
    Dialect,
    ForeignKey,
    ForeignKeyConstraint,
    Index,
    MetaData,
    TypeDecorator,
    false,
)
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column


class Instant(TypeDecorator[datetime]):
    """A time in UTC. SQLite drops the zone, so it is put back."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        if value is None:
            return None
        return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)


class Row(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "uq": "uq_%(table_name)s_%(column_0_name)s",
            "ix": "ix_%(table_name)s_%(column_0_name)s",
        }
    )
    type_annotation_map: ClassVar = {datetime: Instant, dict[str, Any]: JSON, list[Any]: JSON}


class DatasetRow(Row):
    __tablename__ = "datasets"

    name: Mapped[str] = mapped_column(primary_key=True)
    folder: Mapped[str]
    sha256: Mapped[str]
    options: Mapped[dict[str, Any]]
    rows: Mapped[int]
    columns: Mapped[list[Any]]
    warnings: Mapped[list[Any]]
    created_at: Mapped[datetime]


class ModelRow(Row):
    """Outlives the model's versions, so that a version number is never used twice."""

    __tablename__ = "models"

    name: Mapped[str] = mapped_column(primary_key=True)
    last_version: Mapped[int]
    revision: Mapped[int] = mapped_column(index=True, server_default="0")
    """Raised above all other models' whenever its versions or aliases change."""


class VersionRow(Row):
    __tablename__ = "versions"

    model: Mapped[str] = mapped_column(ForeignKey("models.name"), primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    folder: Mapped[str | None]
    """Null until the job that makes this version has succeeded."""
    needs_promotion: Mapped[bool] = mapped_column(server_default=false())
    """While set, the version answers only those who ask for it, and no update builds on it."""
    job_id: Mapped[str | None] = mapped_column(index=True)
    reference_job: Mapped[str | None]
    """The job that gave it training counts, which are then in its details and not in its model file."""
    summary: Mapped[dict[str, Any]]
    details: Mapped[dict[str, Any]] = mapped_column(deferred=True)
    """What grows with the table, and so is left out of lists."""
    created_at: Mapped[datetime]


class AliasRow(Row):
    __tablename__ = "aliases"
    __table_args__ = (ForeignKeyConstraint(["model", "version"], ["versions.model", "versions.number"]),)

    model: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    version: Mapped[int]
    challenger: Mapped[int | None]
    """Another version, which answers `challenger_share` of the alias's requests."""
    challenger_share: Mapped[float | None]


class DriftDayRow(Row):
    """What a version was sent on one day, counted in the bins of its training rows."""

    __tablename__ = "drift_days"
    __table_args__ = (
        ForeignKeyConstraint(["model", "version"], ["versions.model", "versions.number"], ondelete="CASCADE"),
    )

    model: Mapped[str] = mapped_column(primary_key=True)
    version: Mapped[int] = mapped_column(primary_key=True)
    day: Mapped[date] = mapped_column(primary_key=True, index=True)
    rows: Mapped[int] = mapped_column(BigInteger)
    counts: Mapped[list[Any]]
    disagreement: Mapped[list[Any]]


class LogRow(Row):
    """A model's prediction log. Its id is its own, so that nothing reaches a later model of the same name."""

    __tablename__ = "logs"

    id: Mapped[str] = mapped_column(primary_key=True)
    model: Mapped[str] = mapped_column(ForeignKey("models.name"), unique=True)
    keep: Mapped[str]
    days: Mapped[float]


class SegmentRow(Row):
    """A stored batch of one day's predictions or outcomes. It never changes, and is only ever replaced whole."""

    __tablename__ = "log_segments"

    folder: Mapped[str] = mapped_column(primary_key=True)
    log: Mapped[str] = mapped_column(ForeignKey("logs.id"), index=True)
    kind: Mapped[str]
    first_at: Mapped[datetime]
    last_at: Mapped[datetime]
    entries: Mapped[int]
    kept_rows: Mapped[int]
    fullness: Mapped[float]
    """From 1 up, it is not merged with others."""
    versions: Mapped[dict[str, Any]]
    """How many of the predictions each version made."""
    filter_words: Mapped[int]
    id_filter: Mapped[bytes] = mapped_column(deferred=True)
    """A Bloom filter, so that the database holds no id that would have to be erased."""


class ErasureRow(Row):
    """Stops an erased id's predictions that an API process has yet to store."""

    __tablename__ = "log_erasures"

    digest: Mapped[str] = mapped_column(primary_key=True)
    erased_at: Mapped[datetime]


class JobState(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


UNFINISHED = (JobState.QUEUED, JobState.RUNNING)


class JobRow(Row):
    __tablename__ = "jobs"
    # The queue and lists by state; the counts in /metrics.
    __table_args__ = (Index(None, "state", "created_at"), Index(None, "kind", "state", "lost_attempts"))

    id: Mapped[str] = mapped_column(primary_key=True)
    kind: Mapped[str]
    state: Mapped[str]
    model: Mapped[str | None]
    version: Mapped[int | None]
    spec: Mapped[dict[str, Any]]
    inputs: Mapped[dict[str, Any]]
    """The stored datasets and models that the job reads, by their role in it."""
    idempotency_key: Mapped[str | None] = mapped_column(unique=True)
    request_hash: Mapped[str]
    """Empty for a job from before an upgrade, whose idempotency key alone finds it."""
    key: Mapped[str | None]
    """Who asked for it, as the history will say."""
    attempt: Mapped[int] = mapped_column(default=0)
    """Counts claims. Only the holder of the latest may publish."""
    lost_attempts: Mapped[int] = mapped_column(default=0)
    lease_until: Mapped[datetime | None]
    progress: Mapped[float] = mapped_column(default=0.0)
    warnings: Mapped[list[Any]]
    result: Mapped[dict[str, Any] | None]
    folder: Mapped[str | None]
    """Holds the result's files, unless the job made a version, which then owns them."""
    failure: Mapped[dict[str, Any] | None]
    created_at: Mapped[datetime] = mapped_column(index=True)
    started_at: Mapped[datetime | None]
    finished_at: Mapped[datetime | None] = mapped_column(index=True)


class KeyRow(Row):
    """A revoked key keeps its row: once any key has existed, the service stays closed."""

    __tablename__ = "api_keys"

    id: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str]
    scope: Mapped[str]
    sha256: Mapped[str] = mapped_column(unique=True)
    created_at: Mapped[datetime]
    revoked_at: Mapped[datetime | None]


class EventRow(Row):
    """Never changed or deleted. It has no foreign keys, because it outlives what it tells of."""

    __tablename__ = "events"
    __table_args__ = (Index(None, "model", "id"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    created_at: Mapped[datetime]
    action: Mapped[str]
    model: Mapped[str | None]
    version: Mapped[int | None]
    subject: Mapped[str | None]
    old: Mapped[Any] = mapped_column(JSON, nullable=True)
    new: Mapped[Any] = mapped_column(JSON, nullable=True)
    key: Mapped[str | None]
    job: Mapped[str | None]


class LooseFolderRow(Row):
    """A folder of artifacts that nothing owns. Only folders listed here are ever removed."""

    __tablename__ = "loose_folders"

    folder: Mapped[str] = mapped_column(primary_key=True)
    remove_at: Mapped[datetime]
    watched_since: Mapped[datetime | None]
    """Set while a process that was given up on may still write the folder."""


class RevisionRow(Row):
    """One row, replaced whenever versions, aliases or keys change. API processes watch it."""

    __tablename__ = "revision"

    token: Mapped[str] = mapped_column(primary_key=True)
    """A random id for each of the last few changes, newest first, with spaces between them."""
