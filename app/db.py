"""Transactions and migrations, on SQLite or Postgres."""

import fcntl
import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec
from alembic import command
from alembic.config import Config
from sqlalchemy import URL, Engine, create_engine, event, exc, func, make_url, select, text
from sqlalchemy.orm import Session

from .config import Settings
from .models import Row
from .problems import StorageFull, Unavailable

WRITE_LOCK = 0x7A11
POSTGRES_DISK_FULL = "53100"


class Database:
    def __init__(self, settings: Settings) -> None:
        self.url = _url(settings)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        self.engine = _sqlite_engine(self.url) if self.is_sqlite else _postgres_engine(self.url)

    @contextmanager
    def read(self) -> Iterator[Session]:
        """A consistent view that waits for no writer."""
        with self._transaction() as session:
            begin = "BEGIN" if self.is_sqlite else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
            session.execute(text(begin))
            yield session

    @contextmanager
    def write(self) -> Iterator[Session]:
        """A transaction that runs alone, across all processes.

        Writes are few and take milliseconds, so one lock costs little, and what a transaction has
        checked stays true until it commits: no job is claimed twice, no number given out twice.
        """
        with self._transaction() as session:
            if self.is_sqlite:
                session.execute(text("BEGIN IMMEDIATE"))
            else:
                # A process that freezes while it holds the lock must not stop the others.
                session.execute(text("SET LOCAL idle_in_transaction_session_timeout = '10s'"))
                session.execute(select(func.pg_advisory_xact_lock(WRITE_LOCK)))
            yield session

    def migrate(self) -> None:
        """Bring the tables up to date. Any number of processes may do this at once."""
        if self.is_sqlite:
            self._use_write_ahead_log()
        with self.write() as session:
            command.upgrade(alembic_config(session), "head")

    @contextmanager
    def _transaction(self) -> Iterator[Session]:
        try:
            with Session(self.engine, expire_on_commit=False) as session, session.begin():
                yield session
        except (exc.OperationalError, exc.InterfaceError, exc.InternalError, exc.TimeoutError) as error:
            cause = getattr(error, "orig", None)
            if (
                getattr(cause, "sqlite_errorcode", None) in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_SHMSIZE)
                or getattr(cause, "sqlstate", None) == POSTGRES_DISK_FULL
            ):
                raise StorageFull.create() from error
            raise Unavailable(
                "The database cannot be reached. Try again shortly; loaded models keep answering.",
                "database_unavailable",
            ) from error

    def _use_write_ahead_log(self) -> None:
        # SQLite does not wait for its own lock when it changes the journal mode.
        folder = os.open(Path(self.url.database or "").parent, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            with self._transaction() as session:
                session.execute(text("PRAGMA journal_mode = WAL"))
        finally:
            os.close(folder)


def now(session: Session) -> datetime:
    """The database's clock, so that machines whose own clocks differ agree on leases."""
    if session.get_bind().dialect.name == "sqlite":
        return datetime.now(UTC)
    return session.execute(select(func.clock_timestamp())).scalar_one().astimezone(UTC)


def alembic_config(session: Session) -> Config:
    config = Config(attributes={"connection": session.connection(), "target_metadata": Row.metadata})
    config.set_main_option("script_location", "tallywood_migrations:.")
    return config


def _url(settings: Settings) -> URL:
    if settings.database_url is None:
        return URL.create("sqlite", database=str(settings.data_dir.resolve() / "tallywood.db"))
    url = make_url(settings.database_url.get_secret_value())
    return url.set(drivername="postgresql+psycopg") if url.drivername in ("postgres", "postgresql") else url


def _to_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _sqlite_engine(url: URL) -> Engine:
    # With no isolation level the driver starts no transaction, so `read` and `write` choose the kind.
    engine = create_engine(
        url,
        connect_args={"timeout": 30, "isolation_level": None},
        max_overflow=-1,
        json_serializer=_to_json,
        hide_parameters=True,
    )

    @event.listens_for(engine, "connect")
    def enforce_foreign_keys(connection: sqlite3.Connection, record: Any) -> None:
        connection.execute("PRAGMA foreign_keys = ON")

    return engine


def _postgres_engine(url: URL) -> Engine:
    patience = {"connect_timeout": "3", "tcp_user_timeout": "10000"}
    return create_engine(
        url.set(query={**patience, **url.query}),
        # Whatever the server's default: a writer must see all that was committed while it waited for the lock.
        isolation_level="READ COMMITTED",
        pool_pre_ping=True,
        json_serializer=_to_json,
        hide_parameters=True,
    )
