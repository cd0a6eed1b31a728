"""What every use case works with."""

import uuid
from dataclasses import dataclass
from typing import Self

from sqlalchemy import func, select, update
from sqlalchemy.orm import Session

from app.config import Settings
from app.db import Database
from app.models import ModelRow, RevisionRow
from app.storage import Artifacts


@dataclass(frozen=True)
class Backend:
    settings: Settings
    database: Database
    artifacts: Artifacts

    @classmethod
    def connect(cls, settings: Settings) -> Self:
        settings.data_dir.mkdir(parents=True, exist_ok=True)
        return cls(settings, Database(settings), Artifacts(settings))


def new_id() -> str:
    return uuid.uuid4().hex


def announce_change(session: Session, model: str | None = None) -> None:
    """Have every API process read the keys again, and this model's versions and aliases."""
    session.execute(update(RevisionRow).values(token=new_id()))
    if model is not None:
        latest = session.execute(select(func.max(ModelRow.revision))).scalar_one()
        session.execute(update(ModelRow).filter_by(name=model).values(revision=latest + 1))
