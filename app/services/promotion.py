"""Whether a version that has just been made is served.

It is reviewed against the version that is served at the moment when it is published. A review takes too long for a
transaction, so publishing is undone until it comes with one that is still current.
"""

from collections.abc import Callable
from typing import Annotated, NamedTuple, TypeVar

from pydantic import Field
from sqlalchemy.orm import Session

from tallywood.promotion.verdict import Verdict

from ..models import VersionRow
from ..problems import Problem, Unavailable
from . import registry
from .backend import announce_change
from .directory import DEFAULT_ALIAS
from .review import Review, plan

Result = TypeVar("Result")

Promote = Annotated[
    bool | None,
    Field(
        description="`true` serves the new version, and `false` leaves that to you. By default it takes over, "
        "unless it is held back for breaking callers or being clearly worse, or the alias `default` pins another."
    ),
]


class Reviewed(NamedTuple):
    review: Review
    verdict: Verdict


class ReviewNeeded(Exception):
    def __init__(self, review: Review) -> None:
        self.review = review


def once_reviewed(publish: Callable[[Reviewed | None], Result], carry_out: Callable[[Review], Verdict]) -> Result:
    """`publish` is a transaction that calls `release`."""
    reviewed = None
    while True:
        try:
            return publish(reviewed)
        except ReviewNeeded as needed:
            review = needed.review
        try:
            reviewed = Reviewed(review, carry_out(review))
        except Unavailable:
            raise
        except Problem as problem:
            # The training is not thrown away. If what was being read has been deleted, the next round sees that.
            reviewed = Reviewed(
                review, Verdict([f"It could not be compared with the served version: {problem.detail}"])
            )


def release(session: Session, version: VersionRow, folder: str, reviewed: Reviewed | None) -> list[str]:
    """Make the version ready, and serve it if it should be. Gives what its maker needs to be told."""
    served = _to_be_replaced(session, version)
    version.folder = folder
    announce_change(session, version.model)
    if version.summary.get("promote"):
        return _serve(session, version)
    if served is None:
        return []
    review = plan(session, version, served)
    if reviewed is None or reviewed.review != review:
        raise ReviewNeeded(review)
    reasons, warnings = reviewed.verdict.reasons, reviewed.verdict.warnings
    if not reasons:
        return warnings
    version.summary, version.needs_promotion = {**version.summary, "held_back": reasons}, True
    name, number = version.model, version.number
    remedy = (
        f"Version {served.number} is still served. To serve version {number} anyway, run `tallywood promote {name} "
        f'{number}`, or PUT {{"version": {number}}} to /api/v1/models/{name}/aliases/default.'
    )
    return [*(f"Version {number} is held back. {reason}" for reason in reasons), remedy, *warnings]


def _to_be_replaced(session: Session, version: VersionRow) -> VersionRow | None:
    """None if no version is served, or this is the first."""
    versions = registry.versions_of(session, version.model)
    is_first = version.number == min(each.number for each in versions.by_reference.values())
    if is_first or versions.served_number is None:
        return None
    return session.get_one(VersionRow, (version.model, versions.served_number))


def _serve(session: Session, version: VersionRow) -> list[str]:
    versions = registry.versions_of(session, version.model)
    is_pinned = DEFAULT_ALIAS in versions.aliases
    if not is_pinned and versions.served_number == version.number:
        return []
    registry.move_alias(session, version, DEFAULT_ALIAS)
    if is_pinned:
        return []
    return [
        f"Version {versions.served_number} was ready first, so the alias `default` now pins version {version.number}. "
        "Delete the alias to have the newest version served again."
    ]
