"""Keeps the storage in step with the database, whenever a process may die.

A folder is listed as loose in the transaction that disowns it, or before it is written. Sweeping goes
by that list and never by what looks unused, so a wrong or empty database cannot wipe the storage.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from app.db import now
from app.models import LooseFolderRow
from app.problems import StorageFull, Unavailable
from app.services.backend import Backend, new_id

TIME_TO_ADOPT = timedelta(hours=1)


def discard(session: Session, folder: str | None) -> None:
    if folder is not None:
        session.merge(LooseFolderRow(folder=folder, remove_at=now(session)))


@contextmanager
def provisional(backend: Backend) -> Iterator[str]:
    """The name for a new folder, which is removed again unless it is adopted within the block."""
    folder = new_id()
    with backend.database.write() as session:
        session.add(LooseFolderRow(folder=folder, remove_at=now(session) + TIME_TO_ADOPT))
    try:
        yield folder
    finally:
        with suppress(Unavailable, StorageFull):  # Then it goes when its time is up.
            with backend.database.read() as session:
                is_loose = session.get(LooseFolderRow, folder) is not None
            if is_loose:
                _remove(backend, folder)


def adopt(session: Session, folder: str) -> None:
    loose = session.get(LooseFolderRow, folder)
    if loose is None or loose.remove_at <= now(session):
        raise Unavailable("Storing the file took over an hour. Try again.", "storage_unavailable")
    session.delete(loose)


def sweep(backend: Backend) -> None:
    """Remove the loose folders that are due. What cannot go now stays listed for the next sweep."""
    backend.artifacts.clear_abandoned_scratch()
    with suppress(Unavailable, StorageFull):
        with backend.database.read() as session:
            due = select(LooseFolderRow.folder).where(LooseFolderRow.remove_at <= now(session))
            folders = session.scalars(due).all()
        for folder in folders:
            _remove(backend, folder)


def _remove(backend: Backend, folder: str) -> None:
    backend.artifacts.remove(folder)
    with backend.database.write() as session:
        session.execute(delete(LooseFolderRow).where(LooseFolderRow.folder == folder))
