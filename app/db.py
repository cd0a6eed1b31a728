"""Transactions and migrations, on SQLite or Postgres."""

import fcntl
import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec
from alembic import command
from alembic.config import Config
from sqlalchemy import URL, Engine, create_engine, event, exc, func, inspect, make_url, select, text
from sqlalchemy.orm import Session

from .config import Settings
from .models import LooseFolderRow, Row
from .problems import Conflict, StorageFull, Unavailable

WRITE_LOCK = 0x7A11
POSTGRES_DISK_FULL = "53100"
HOST_LIST = re.compile(r"postgres(ql)?://([^/@]*@)?[^/?@]*,[^/?@]*([/?]|$)")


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
            _require_own_tables(session)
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


def _require_own_tables(session: Session) -> None:
    """Alembic would take another program's revision for one of ours, and migrate that program's tables."""
    tables = set(inspect(session.connection()).get_table_names())
    taken = tables & {"alembic_version", *Row.metadata.tables}
    if taken and LooseFolderRow.__tablename__ not in tables:  # Every release has had that table.
        raise Conflict(
            f"The database holds another program's tables ({', '.join(sorted(taken))}). "
            "Give Tallywood a database or a schema of its own.",
            "foreign_database",
        )


def _url(settings: Settings) -> URL:
    if settings.database_url is None:
        return URL.create("sqlite", database=str(settings.data_dir.resolve() / "tallywood.db"))
    written = settings.database_url.get_secret_value()
    url = _read_host_list(written) if HOST_LIST.match(written) else make_url(written)
    return url.set(drivername="postgresql+psycopg") if url.drivername in ("postgres", "postgresql") else url


def _read_host_list(written: str) -> URL:
    """Postgres's own `one:5432,two:5432`, which SQLAlchemy cannot parse."""
    from psycopg import ProgrammingError
    from psycopg.conninfo import conninfo_to_dict

    try:
        options = {name: str(value) for name, value in conninfo_to_dict(written).items()}
    except ProgrammingError:  # Its text may quote the password.
        raise ValueError("Postgres cannot read the URL. Check its options, and percent-encode the password.") from None
    return URL.create("postgresql", password=options.pop("password", None), query=options)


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
    defaults = {"connect_timeout": "3", "tcp_user_timeout": "10000"}
    if "," in ",".join(url.normalized_query.get("host", ())):
        # Postgres's default is the first host that answers, even if that is a read-only replica.
        defaults["target_session_attrs"] = "read-write"
    return create_engine(
        url.set(query={**defaults, **url.query}),
        # Behind a pooler each transaction may get another connection, which lacks what this one prepared.
        connect_args={"prepare_threshold": None},
        # Whatever the server's default: a writer must see all that was committed while it waited for the lock.
        isolation_level="READ COMMITTED",
        pool_pre_ping=True,
        json_serializer=_to_json,
        hide_parameters=True,
    )
