"""Who changed what. An event is written in the transaction of its change, so neither exists without the other."""

from contextvars import ContextVar
from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field
from sqlalchemy import select
from sqlalchemy.orm import Session

from ..db import now
from ..models import EventRow, JobRow, KeyRow
from .backend import Backend, Name, Page, Window, page

CONFIGURED_KEY = "TALLYWOOD_API_KEY"

CALLER: ContextVar[str | None] = ContextVar("caller", default=None)
"""The hash of the key that admitted the request in hand."""


class Event(BaseModel):
    id: int = Field(description="Rises with time.")
    created_at: datetime
    action: str = Field(examples=["promoted"])
    model: str | None = Field(examples=["iris"])
    version: int | None = Field(examples=[2])
    subject: str | None = Field(description="The alias or the dataset, if the event is about one.")
    old: Any = Field(description="The value before; null if there was none.", examples=[1])
    new: Any = Field(description="The value after; null if there is none.", examples=[2])
    key: str | None = Field(description=f"The id of the key that asked, or `{CONFIGURED_KEY}`; null if none did.")
    key_name: str | None = None
    job: str | None = Field(description="The job that made the change, on behalf of that key.")


class EventFilter(Window):
    model: Name | None = Field(None, description="Only this model's events. It may have been deleted.")


def record(
    session: Session,
    action: str,
    model: str | None,
    version: int | None = None,
    *,
    subject: str | None = None,
    old: object = None,
    new: object = None,
) -> None:
    """Note a change that this transaction makes. `old` and `new` are anything that JSON can hold."""
    job: JobRow | None = session.info.get("job")
    who = {"key": job.key, "job": job.id} if job else {"key": calling_key(session)}
    what = {"action": action, "model": model, "version": version, "subject": subject, "old": old, "new": new}
    session.add(EventRow(created_at=now(session), **who, **what))


def on_behalf_of(session: Session, job: JobRow) -> None:
    """What this transaction records is the doing of whoever asked for the job."""
    session.info["job"] = job


def calling_key(session: Session) -> str | None:
    return None if (digest := CALLER.get()) is None else key_id(session, digest)


def key_id(session: Session, digest: str) -> str:
    return session.scalar(select(KeyRow.id).filter_by(sha256=digest)) or CONFIGURED_KEY


def list_page(backend: Backend, wanted: EventFilter) -> Page[Event]:
    query = select(EventRow).order_by(EventRow.id.desc())
    with backend.database.read() as session:
        names = dict(session.execute(select(KeyRow.id, KeyRow.name)).all())

        def view(row: EventRow) -> Event:
            event = Event.model_validate(row, from_attributes=True)
            return event.model_copy(update={"key_name": names.get(row.key or "", row.key)})

        return page(session, query.filter_by(model=wanted.model) if wanted.model else query, wanted, view)
