"""What every use case works with: the database and the artifacts, names and pages."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Generic, Self, TypeVar

from pydantic import BaseModel, Field
from sqlalchemy import Select, func, select, update
from sqlalchemy.orm import Session

from tallywood.names import MAX_NAME_LENGTH, NAME_PATTERN

from ..config import Settings
from ..db import Database
from ..models import ModelRow, RevisionRow
from ..storage import Artifacts

REMEMBERED_CHANGES = 16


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
    history = [new_id(), *session.execute(select(RevisionRow.token)).scalar_one().split()]
    session.execute(update(RevisionRow).values(token=" ".join(history[:REMEMBERED_CHANGES])))
    if model is not None:
        latest = session.execute(select(func.max(ModelRow.revision))).scalar_one()
        session.execute(update(ModelRow).filter_by(name=model).values(revision=latest + 1))


Item = TypeVar("Item")

LARGEST_NUMBER = 2**31 - 1

Name = Annotated[
    str, Field(pattern=NAME_PATTERN, max_length=MAX_NAME_LENGTH, description="Letters, digits, `.`, `_` and `-`.")
]


class Window(BaseModel):
    limit: int = Field(100, ge=0, le=1_000, description="How many to return at most.")
    offset: int = Field(0, ge=0, le=LARGEST_NUMBER, description="How many to skip.")


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    total: int


def page(session: Session, query: Select[Any], window: Window, view: Callable[[Any], Item]) -> Page[Item]:
    total = session.execute(select(func.count()).select_from(query.order_by(None).subquery())).scalar_one()
    rows = session.scalars(query.limit(window.limit).offset(window.offset)).all()
    return Page(items=[view(row) for row in rows], total=total)


def descends_from(token: str, earlier: str) -> bool:
    """Whether the database still has every change that it had when its token was `earlier`."""
    return earlier.partition(" ")[0] in token.split()
