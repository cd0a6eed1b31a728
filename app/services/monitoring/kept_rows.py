"""The kept rows, for a job. It is told where they lie when it starts, as its process never sees the database."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

import polars as pl
from sqlalchemy.orm import Session

from ...models import SegmentRow
from ...problems import Conflict
from ...storage import Artifacts
from . import outcomes, prediction_log, segments


@dataclass(frozen=True)
class KeptRows:
    since: datetime
    predictions: list[str]
    outcomes: list[str]

    def batches(self, artifacts: Artifacts) -> Iterator[pl.DataFrame]:
        """A segment's entries at a time, each with its `actual` if it has one."""
        actuals = outcomes.standing(artifacts, self.outcomes, self.since)
        for folder in self.predictions:
            entries = segments.read_with_rows(artifacts, folder)
            kept = entries.filter(pl.col("row").is_not_null(), pl.col("time") >= self.since)
            yield kept.join(actuals, "id", how="left", maintain_order="left")


def locate(session: Session, name: str) -> KeptRows | None:
    """None if there are none."""
    if (log := segments.log_of(session, name)) is None:
        return None
    since = segments.cutoff(session, log)
    with_rows = session.scalars(segments.listing(log, "predictions", since).where(SegmentRow.kept_rows > 0)).all()
    told = session.scalars(segments.listing(log, "outcomes", since)).all()
    return KeptRows(since, [each.folder for each in with_rows], [each.folder for each in told]) if with_rows else None


def require(session: Session, name: str) -> KeptRows:
    prediction_log.require(session, name)
    if (kept := locate(session, name)) is None:
        raise none_kept()
    return kept


def none_kept() -> Conflict:
    return Conflict(
        'The log has no rows. Set its `keep` to "rows", and try again once predictions have been made.', "no_kept_rows"
    )
