"""Each version's daily counts in the database, and what they say beside its training counts."""

from collections.abc import Iterable, Mapping
from datetime import date, timedelta
from functools import reduce
from typing import Any

import numpy as np
from pydantic import BaseModel, Field
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from tallywood.drift.reference import Reference, Tally
from tallywood.drift.verdict import Verdict, judge

from ...db import now
from ...models import DriftDayRow, VersionRow
from ...problems import Conflict
from .. import history, registry
from ..backend import Backend, announce_change
from ..registry import REFERENCE

RECENT_DAYS, KEPT_DAYS = 7, 90


class DriftDay(BaseModel):
    day: date
    rows: int
    drifted: list[str] = Field(description="The columns that drifted on this day's rows alone.")


class Drift(Verdict):
    model: str
    version: int
    since: date
    days: list[DriftDay] = Field(description="Those that had rows, in UTC.")


def report(backend: Backend, name: str, number_or_alias: str | None, since: date | None) -> Drift:
    with backend.database.read() as session:
        version, since = registry.find_ready(session, name, number_or_alias), since or _first_day(session, RECENT_DAYS)
        if (reference := reference_of(version)) is None:
            raise Conflict(
                f'Version {version.number} of "{name}" has no training counts to measure drift against. Give it some '
                f"from a dataset of its training rows: POST /api/v1/models/{name}/drift/reference, "
                f"or `tallywood drift {name} --version {version.number} --reference DATA`.",
                "no_drift_reference",
            )
        by_day = _by_day(session, version, since)
    days = [
        DriftDay(day=day, rows=each.rows, drifted=[one.column for one in judge(reference, each).columns if one.drifted])
        for day, each in by_day.items()
    ]
    verdict = judge(reference, _total(by_day.values()))
    return Drift(**vars(verdict), model=name, version=version.number, since=since, days=days)


def recent(backend: Backend) -> dict[tuple[str, int], Verdict]:
    """Of every version that has been sent rows lately."""
    with backend.database.read() as session:
        since = _first_day(session, RECENT_DAYS)
        busy = select(VersionRow).join(DriftDayRow).where(DriftDayRow.day >= since)
        return {
            (version.model, version.number): judge(reference, _total(_by_day(session, version, since).values()))
            for version in session.scalars(busy).unique()
            if (reference := reference_of(version))
        }


def add(backend: Backend, tallies: Mapping[tuple[str, int, date], Tally]) -> None:
    """Add to each version's day. The write lock keeps apart the processes that do so."""
    with backend.database.write() as session:
        for (name, number, day), new in tallies.items():
            stored = session.get(DriftDayRow, (name, number, day))
            if stored is None:
                if session.get(VersionRow, (name, number)) is None:
                    continue
                session.execute(delete(DriftDayRow).where(DriftDayRow.day < _first_day(session, KEPT_DAYS)))
            rows, counts, disagreement = new.plus(_tally(stored) if stored else None)
            row = stored or DriftDayRow(model=name, version=number, day=day)
            row.rows, row.counts, row.disagreement = rows, counts.tolist(), disagreement.tolist()
            session.add(row)


def reference_of(version: VersionRow) -> Reference | None:
    stored = version.details.get(REFERENCE)
    return stored and Reference.model_validate(stored)


def require_no_reference(version: VersionRow) -> None:
    if version.details.get(REFERENCE):
        raise Conflict(
            f'Version {version.number} of "{version.model}" has training counts already, and its bins are fixed. '
            "To measure against other rows, train a version on them.",
            "has_drift_reference",
        )


def adopt_reference(session: Session, version: VersionRow, reference: dict[str, Any], job_id: str) -> None:
    """Of two jobs that counted at once, the first stands: rows may have been counted in its bins."""
    if not version.details.get(REFERENCE):
        version.details, version.reference_job = version.details | {REFERENCE: reference}, job_id
        history.record(session, "drift_reference_set", version.model, version.number)
        announce_change(session, version.model)


def _first_day(session: Session, n_days: int) -> date:
    return now(session).date() - timedelta(days=n_days - 1)


def _by_day(session: Session, version: VersionRow, since: date) -> dict[date, Tally]:
    days = select(DriftDayRow).filter_by(model=version.model, version=version.number).where(DriftDayRow.day >= since)
    return {row.day: _tally(row) for row in session.scalars(days.order_by(DriftDayRow.day))}


def _tally(row: DriftDayRow) -> Tally:
    return Tally(row.rows, np.array(row.counts), np.array(row.disagreement))


def _total(tallies: Iterable[Tally]) -> Tally | None:
    return reduce(lambda total, each: each.plus(total), tallies, None)
