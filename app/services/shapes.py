"""Shapes that several resources share: names and pages."""

from collections.abc import Callable
from typing import Annotated, Any, Generic, TypeVar

from pydantic import BaseModel, Field
from sqlalchemy import Select, func, select
from sqlalchemy.orm import Session

from tallywood.names import MAX_NAME_LENGTH, NAME_PATTERN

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
