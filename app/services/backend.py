"""What every use case works with."""

import uuid
from dataclasses import dataclass
from typing import Self

from sqlalchemy import update
from sqlalchemy.orm import Session

from app.config import Settings
from app.db import Database
from app.models import RevisionRow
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


def announce_change(session: Session) -> None:
    """Have every API process read the versions, aliases and keys again."""
    session.execute(update(RevisionRow).values(token=new_id()))
