"""Keeps the storage in step with the database, whenever a process may die.

A folder is listed as loose in the transaction that disowns it, or before it is written. Sweeping goes
by that list and never by what looks unused, so a wrong or empty database cannot wipe the storage.
"""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

from sqlalchemy import select
from sqlalchemy.orm import Session

from ..db import now
from ..models import UNFINISHED, JobRow, LooseFolderRow
from ..problems import Conflict, StorageFull, Unavailable
from ..storage import StorageAway
from .backend import Backend, new_id

TIME_TO_ADOPT = timedelta(hours=1)
TIME_TO_WATCH = timedelta(days=1)


def discard(session: Session, folder: str | None) -> None:
    if folder is not None:
        session.merge(LooseFolderRow(folder=folder, remove_at=now(session), watched_since=None))


def discard_and_watch(session: Session, folder: str) -> None:
    """Remove the folder now and, ever more rarely, again: its writer may live on with nobody to tidy up after it."""
    session.merge(LooseFolderRow(folder=folder, remove_at=now(session), watched_since=now(session)))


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
                loose = session.get(LooseFolderRow, folder)
            if loose:
                _remove(backend, loose)


def adopt(session: Session, folder: str) -> None:
    loose = session.get(LooseFolderRow, folder)
    if loose is None or loose.watched_since or loose.remove_at <= now(session):
        raise Unavailable("Storing the file took over an hour. Try again.", "storage_unavailable")
    session.delete(loose)


def sweep(backend: Backend) -> None:
    """Remove the loose folders that are due. What cannot go now stays listed for the next sweep."""
    with suppress(Unavailable, StorageFull):
        with backend.database.read() as session:
            is_due = LooseFolderRow.remove_at <= now(session)
            due = session.scalars(select(LooseFolderRow).where(is_due).order_by(LooseFolderRow.remove_at)).all()
        for loose in due:
            _remove(backend, loose)


def _postpone(backend: Backend, folder: str) -> None:
    """Try ever more rarely, and after the others, so that a folder that the storage will not give up blocks none."""
    with backend.database.write() as session:
        if loose := session.get(LooseFolderRow, folder):
            loose.watched_since = loose.watched_since or now(session)
            loose.remove_at = now(session) + min(now(session) - loose.watched_since, TIME_TO_WATCH) / 4


def _remove(backend: Backend, seen: LooseFolderRow) -> None:
    try:
        backend.artifacts.remove(seen.folder)
    except StorageAway:
        _postpone(backend, seen.folder)
        raise
    with backend.database.write() as session:
        loose = session.get(LooseFolderRow, seen.folder)
        if loose is None or loose.remove_at != seen.remove_at:
            return  # Listed anew, so perhaps written anew, while it was being removed.
        if loose.watched_since and (watched := now(session) - loose.watched_since) < TIME_TO_WATCH:
            loose.remove_at = now(session) + watched / 4
        else:
            session.delete(loose)


def require_unneeded(session: Session, subject: str, stored_folders: Collection[str | None]) -> None:
    """Refuse to delete what an unfinished job reads."""
    for job_id, inputs in session.execute(select(JobRow.id, JobRow.inputs).where(JobRow.state.in_(UNFINISHED))):
        if any(source["folder"] in stored_folders for source in inputs.values()):
            raise in_use(subject, job_id)


def in_use(subject: str, job_id: str | None) -> Conflict:
    return Conflict(f"Job {job_id} still needs {subject}. Wait for it to end, or cancel it.", "in_use")
