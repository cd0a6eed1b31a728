"""A model's prediction log, as its owner sees it: what it keeps, and looking up and erasing an id."""

from datetime import UTC, datetime
from typing import Any, Literal

import msgspec
import polars as pl
from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import select
from sqlalchemy.orm import Session

from ...models import ErasureRow, KeyRow, LogRow, SegmentRow
from ...problems import Conflict, NotFound
from .. import folders, history, registry
from ..backend import Backend, announce_change, new_id
from . import segments
from .recorder import erasure_digest
from .segments import ROWS_FILE, Kind

Keep = Literal["nothing", "answers", "rows"]

DEFAULT_DAYS = 30
MOST_REPEATS = 100


class LoggingChange(BaseModel):
    model_config = ConfigDict(extra="forbid")

    keep: Keep = Field(description="`answers` keeps what was predicted, and `rows` also the cells that were sent.")
    days: float | None = Field(
        None, gt=0, le=36_500, strict=True, description=f"How long entries stay. Default: as before, or {DEFAULT_DAYS}."
    )


class Logging(BaseModel):
    keep: Keep = "nothing"
    days: float = DEFAULT_DAYS


class Entry(BaseModel):
    id: str
    created_at: datetime
    version: int
    key: str | None = Field(description="The id of the key that asked, as in the history.")
    key_name: str | None
    answer: dict[str, Any] = Field(description="The `label` and `probabilities`, or the `value`.")
    row: dict[str, Any] | None = Field(description="The cells as they were sent, if rows were kept.")


class Logged(Entry):
    """The first prediction that had the id."""

    actual: Any = Field(description="The outcome that stands; null if there is none.")
    repeats: list[Entry] = Field(description=f"Later predictions with the same id: the first {MOST_REPEATS}.")


def settings(backend: Backend, name: str) -> Logging:
    with backend.database.read() as session:
        return _settings(find(session, name))


def configure(backend: Backend, name: str, change: LoggingChange) -> Logging:
    with backend.database.write() as session:
        old = _settings(log := find(session, name))
        new = Logging(keep=change.keep, days=change.days or old.days)
        if new != old:
            session.merge(LogRow(id=log.id if log else new_id(), model=name, keep=new.keep, days=new.days))
            history.record(session, "logging_set", name, old=old.model_dump(), new=new.model_dump())
            announce_change(session, name)
    return new


def _settings(log: LogRow | None) -> Logging:
    return Logging.model_validate(log, from_attributes=True) if log else Logging()


def find(session: Session, name: str) -> LogRow | None:
    """None for a model whose log was never turned on."""
    registry.versions_of(session, name)
    return segments.log_of(session, name)


def require(session: Session, name: str) -> LogRow:
    if (log := find(session, name)) is None:
        raise Conflict(
            f'Model "{name}" keeps no log. Turn it on: PUT {{"keep": "rows"}} to /api/v1/models/{name}/logging.',
            "no_log",
        )
    return log


def look_up(backend: Backend, name: str, entry_id: str) -> Logged:
    return segments.retrying(lambda: _look_up(backend, name, entry_id))


def _look_up(backend: Backend, name: str, entry_id: str) -> Logged:
    with backend.database.read() as session:
        if (log := find(session, name)) is None:
            raise _not_logged(name)
        is_wanted = (pl.col("id") == entry_id) & (pl.col("time") >= segments.cutoff(session, log))
        predictions, outcomes = (_holding(session, log, kind, entry_id) for kind in ("predictions", "outcomes"))
        key_names = dict(session.execute(select(KeyRow.id, KeyRow.name)).all())
    entries: list[Entry] = []
    for segment in predictions:
        if len(entries) > MOST_REPEATS and segment.first_at > entries[-1].created_at:
            break
        found = segments.read(backend.artifacts, segment.folder).with_row_index().filter(is_wanted)
        if len(found := found.head(MOST_REPEATS + 1)) and segment.kept_rows:
            found = found.hstack(segments.read(backend.artifacts, segment.folder, ROWS_FILE)[found["index"]])
        entries += (_entry(line, key_names) for line in found.iter_rows(named=True))
        entries = sorted(entries, key=lambda entry: entry.created_at)[: MOST_REPEATS + 1]
    if not entries:
        raise _not_logged(name)
    told = [
        line
        for segment in outcomes
        for line in segments.read(backend.artifacts, segment.folder).filter(is_wanted).select("time", "actual").rows()
    ]
    actual = msgspec.json.decode(max(told)[1]) if told else None
    return Logged(**vars(entries[0]), actual=actual, repeats=entries[1:])


def _entry(line: dict[str, Any], key_names: dict[str, str]) -> Entry:
    return Entry(
        **{name: line[name] for name in ("id", "version", "key")},
        created_at=line["time"],
        key_name=key_names.get(line["key"], line["key"]),
        answer=msgspec.json.decode(line["answer"]),
        row=msgspec.json.decode(line.get("row") or "null"),
    )


def erase(backend: Backend, name: str, entry_id: str) -> None:
    """Rewrite every file that has the id, as a prediction or as an outcome, and remove the old ones."""
    with backend.database.write() as session:
        if (log := find(session, name)) is None:
            raise _not_logged(name)
        session.merge(ErasureRow(digest=erasure_digest(log.id, entry_id), erased_at=datetime.now(UTC)))
    erased: list[str] = []

    def erase_from(kind: Kind) -> None:
        def record_once(session: Session) -> None:
            if not erased:
                history.record(session, "log_erased", name)  # Not the id, which the history would keep for ever.

        with backend.database.read() as session:
            candidates = _holding(session, log, kind, entry_id)
        for segment in candidates:
            if entry_id in segments.read(backend.artifacts, segment.folder)["id"]:
                segments.rewrite(backend, [segment], pl.col("id") != entry_id, record_once)
                erased.append(segment.folder)

    segments.retrying(lambda: erase_from("predictions"))
    segments.retrying(lambda: erase_from("outcomes"))
    folders.sweep(backend)
    if not erased:
        raise NotFound(
            f'The log of "{name}" has no such id. If it was answered in the last few seconds, it will not be stored.',
            "prediction_not_found",
        )


def _holding(session: Session, log: LogRow, kind: Kind, entry_id: str) -> list[SegmentRow]:
    """The oldest first."""
    found = select(SegmentRow).where(SegmentRow.folder.in_(segments.holding(session, log, kind, entry_id)))
    return list(session.scalars(found.order_by(SegmentRow.first_at)))


def _not_logged(name: str) -> NotFound:
    return NotFound(
        f'The log of "{name}" has no such id: it has expired, was erased, or was answered while the log was off. '
        "A new prediction may take five seconds to appear.",
        "prediction_not_found",
    )
