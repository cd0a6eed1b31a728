"""Where a log's entries lie: in segments, which are Parquet files in the storage that the database lists.

A segment holds one day's entries at most and is small enough to read whole. So memory never depends on the size of
the log, and merging, expiring and erasing are all one step: store some entries in place of some segments.
"""

import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from datetime import datetime, timedelta
from typing import Any, Literal, TypeVar

import polars as pl
from sqlalchemy import LargeBinary, Select, delete, func, select
from sqlalchemy.orm import Session

from ...db import now
from ...models import LogRow, SegmentRow
from ...problems import NotFound, Unavailable
from ...storage import Artifacts
from .. import folders
from ..backend import Backend
from .id_filter import WORD, Probes

Kind = Literal["predictions", "outcomes"]
Result = TypeVar("Result")

INSTANT = pl.Datetime("us", "UTC")
ENTRIES_FILE, ROWS_FILE = "entries.parquet", "rows.parquet"
ROW_COLUMNS = ["row", "reading"]
"""The cells as they were sent, and a CSV request's reading options: JSON, in a file that most readers can skip."""
FULL_ENTRIES, FULL_BYTES = 50_000, 16 * 2**20
ATTEMPTS = 20


class Stale(Unavailable):
    """The segments are no longer those that were listed."""

    @classmethod
    def create(cls) -> "Stale":
        return cls("The log changed while it was read, or one of its files is missing. Try again.", "log_changed")


def retrying(step: Callable[[], Result]) -> Result:
    """For a step that lists segments and then uses them, while other processes may replace them."""
    for _ in range(ATTEMPTS - 1):
        with suppress(Stale):
            return step()
    return step()


def log_of(session: Session, model: str) -> LogRow | None:
    return session.scalar(select(LogRow).filter_by(model=model))


def cutoff(session: Session, log: LogRow) -> datetime:
    """Entries from before this have expired."""
    return now(session) - timedelta(days=log.days)


def listing(log: LogRow, kind: Kind, since: datetime) -> Select[Any]:
    """The emptiest first: they are the next to be merged away."""
    of_kind = select(SegmentRow).filter_by(log=log.id, kind=kind)
    return of_kind.where(SegmentRow.last_at >= since).order_by(SegmentRow.fullness)


def holding(session: Session, log: LogRow, kind: Kind, entry_id: str) -> list[str]:
    """The folders of the segments that may have this id."""
    probe = Probes.of([entry_id])
    start = int(probe.places[0]) % SegmentRow.filter_words * WORD.itemsize + 1
    word = func.substr(SegmentRow.id_filter, start, WORD.itemsize, type_=LargeBinary)
    words = session.execute(select(SegmentRow.folder, word).filter_by(log=log.id, kind=kind))
    return [folder for folder, word in words if probe.may_be_in(word)[0]]


def holding_any(session: Session, segments: Select[Any], ids: pl.Series) -> list[str]:
    """The folders of those listed segments that may have one of these ids."""
    probes, filters = Probes.of(ids), segments.with_only_columns(SegmentRow.folder, SegmentRow.id_filter)
    found = session.execute(filters.execution_options(yield_per=100))
    return [folder for folder, id_filter in found if probes.may_be_in(id_filter).any()]


def read(artifacts: Artifacts, folder: str, name: str = ENTRIES_FILE) -> pl.DataFrame:
    try:
        return pl.read_parquet(io.BytesIO(artifacts.read(folder, name)))
    except NotFound:
        raise Stale.create() from None


def read_with_rows(artifacts: Artifacts, folder: str) -> pl.DataFrame:
    """A segment that has kept rows."""
    return read(artifacts, folder).hstack(read(artifacts, folder, ROWS_FILE))


def rewrite(
    backend: Backend, old: Sequence[SegmentRow], keep: pl.Expr, check: Callable[[Session], None] = lambda _: None
) -> None:
    """Replace segments of one log and kind with those of their entries that meet a condition."""

    def swap(session: Session) -> None:
        check(session)
        drop(session, [segment.folder for segment in old])

    parts = [(read_with_rows if each.kept_rows else read)(backend.artifacts, each.folder) for each in old]
    store(backend, old[0].log, old[0].kind, pl.concat(parts, how="diagonal").filter(keep), swap)


def store(backend: Backend, log_id: str, kind: str, entries: pl.DataFrame, also: Callable[[Session], None]) -> None:
    """Add entries, in one transaction with `also`. Nothing is added to a log that has been deleted."""
    with ExitStack() as stack:
        new = []
        for part in _split(entries):
            folder = stack.enter_context(folders.provisional(backend))
            _write(backend.artifacts, part, folder)
            new.append(SegmentRow(folder=folder, log=log_id, kind=kind, **_describe(part)))
        with backend.database.write() as session:
            if session.get(LogRow, log_id):
                also(session)
                for segment in new:
                    folders.adopt(session, segment.folder)
                session.add_all(new)


def drop(session: Session, old: Sequence[str]) -> None:
    for folder in old:
        if not session.scalar(delete(SegmentRow).filter_by(folder=folder).returning(SegmentRow.folder)):
            raise Stale.create()
        folders.discard(session, folder)


def remove_log(session: Session, model: str) -> None:
    if log := log_of(session, model):
        drop(session, session.scalars(select(SegmentRow.folder).filter_by(log=log.id)).all())
        session.delete(log)


def _fullness(entries: pl.DataFrame) -> float:
    return max(len(entries) / FULL_ENTRIES, entries.estimated_size() / FULL_BYTES)


def _split(entries: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """By day, and into parts that are full, but not twice over. Entries of one moment stay in their order."""
    for _, day in entries.sort("time", maintain_order=True).group_by(pl.col("time").dt.date()):
        yield from day.iter_slices(-(-len(day) // max(int(_fullness(day)), 1)))


def _kept_rows(entries: pl.DataFrame) -> int:
    return entries["row"].count() if "row" in entries else 0


def _write(artifacts: Artifacts, entries: pl.DataFrame, folder: str) -> None:
    with artifacts.scratch() as scratch:
        (files := scratch / "segment").mkdir()
        entries.drop(ROW_COLUMNS, strict=False).write_parquet(files / ENTRIES_FILE, statistics=False)
        if _kept_rows(entries):
            entries.select(ROW_COLUMNS).write_parquet(files / ROWS_FILE, statistics=False)
        artifacts.store(files, folder)


def _describe(entries: pl.DataFrame) -> dict[str, Any]:
    id_filter = Probes.of(entries["id"]).as_filter()
    versions = entries["version"].value_counts().rows() if "version" in entries else []
    return {
        "first_at": entries["time"][0],
        "last_at": entries["time"][-1],
        "entries": len(entries),
        "kept_rows": _kept_rows(entries),
        "fullness": _fullness(entries),
        "versions": {str(version): count for version, count in versions},
        "filter_words": len(id_filter) // WORD.itemsize,
        "id_filter": id_filter,
    }
