"""Keeping logs small: expired entries are removed, and the many segments that flushes leave are merged."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from functools import partial

import polars as pl
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from ...db import now
from ...models import ErasureRow, JobRow, JobState, LogRow, SegmentRow
from ...problems import as_problem
from ..backend import Backend
from . import segments
from .segments import Stale

REPLAY, LOG_DATASET = READING_JOBS = ("replay", "log_dataset")
MERGED_AT_ONCE = 8
"""Segments of like size are merged, so an entry is rewritten about five times before its segment is full."""
LONGEST_OVERSTAY = timedelta(hours=1)
"""Expired entries are hidden at once. Waiting a little to remove them spares a rewrite for each."""
TIME_TO_REMEMBER_ERASURES = timedelta(hours=1)


def keep_up(backend: Backend) -> None:
    """Any number of processes may do this at once: of two that replace a segment, one finds that it is too late."""
    with backend.database.read() as session:
        logs = session.scalars(select(LogRow)).all()
        is_old = ErasureRow.erased_at < now(session) - TIME_TO_REMEMBER_ERASURES
        has_old_erasures = session.scalar(select(ErasureRow.digest).where(is_old).limit(1))
    if has_old_erasures:
        with backend.database.write() as session:
            session.execute(delete(ErasureRow).where(is_old))
    for log in logs:
        try:
            _tidy(backend, log)
        except Exception as error:
            as_problem(error)  # Logs the unforeseen. One log's trouble must not keep others from expiring.


def _tidy(backend: Backend, log: LogRow) -> None:
    check = partial(_require_no_reader, log)
    with backend.database.read() as session:
        check(session)
        today, cutoff = now(session).date(), segments.cutoff(session, log)
        overdue = cutoff - min(LONGEST_OVERSTAY, timedelta(days=log.days) / 10)
        needs_work = (SegmentRow.fullness < 1) | (SegmentRow.first_at < cutoff)
        query = select(SegmentRow).filter_by(log=log.id).where(needs_work).order_by(SegmentRow.first_at)
        found = session.scalars(query).all()
    if expired := [each.folder for each in found if each.last_at < cutoff]:
        with backend.database.write() as session:
            check(session)
            segments.drop(session, expired)
    alive = [each for each in found if each.last_at >= cutoff]
    expiring = [[each] for each in alive if each.first_at < overdue]
    for group in expiring or _merges([each for each in alive if each.fullness < 1], today):
        segments.rewrite(backend, group, pl.col("time") >= cutoff, check)


def _merges(unfilled: Sequence[SegmentRow], today: date) -> Iterator[list[SegmentRow]]:
    """A past day gets no more entries, so its segments are merged whatever their sizes."""
    tiers = defaultdict(list)
    for segment in unfilled:
        day = segment.first_at.date()
        tier = int(math.log(segment.entries, MERGED_AT_ONCE)) if day == today else None
        tiers[segment.kind, day, tier].append(segment)
    for (_, day, _), peers in tiers.items():
        group, fullness = [], 0.0
        for segment in peers:
            group.append(segment)
            if (fullness := fullness + segment.fullness) >= 1:
                yield group
                group, fullness = [], 0.0
        if len(group) >= (MERGED_AT_ONCE if day == today else 2):
            yield group


def _require_no_reader(log: LogRow, session: Session) -> None:
    """A running job was told which segments to read, and would have to start again."""
    readers = select(JobRow.id).filter_by(state=JobState.RUNNING, model=log.model).where(JobRow.kind.in_(READING_JOBS))
    if session.scalar(readers.limit(1)):
        raise Stale.create()
