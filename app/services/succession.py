"""Updates of a model run in the order of their versions, each on the one before, so that no rows are lost."""

from typing import Any

from sqlalchemy import exists, select
from sqlalchemy.orm import Session

from app.models import JobRow, VersionRow

UPDATE = "update"

MUST_WAIT = (JobRow.kind == UPDATE) & exists().where(
    VersionRow.model == JobRow.model, VersionRow.number < JobRow.version, VersionRow.folder.is_(None)
)
"""True of an update while an earlier version of its model is still being made."""


def predecessor(session: Session, name: str | None, number: int | None) -> dict[str, dict[str, Any]]:
    """The newest ready version before this one, as a job's input; nothing if there is none."""
    earlier = select(VersionRow).where(VersionRow.model == name, VersionRow.number < number)
    latest = session.scalar(earlier.where(VersionRow.folder.is_not(None)).order_by(VersionRow.number.desc()).limit(1))
    return {"model": {"folder": latest.folder, "version": latest.number}} if latest else {}
