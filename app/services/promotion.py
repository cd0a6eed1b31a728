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
from . import history, registry
from .backend import announce_change
from .directory import DEFAULT_ALIAS, Versions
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


def release(session: Session, version: VersionRow, folder: str, action: str, reviewed: Reviewed | None) -> list[str]:
    """Make the version ready, and serve it if it should be. Gives what its maker needs to be told.

    `action` is the history's word for how it was made.
    """
    name, number = version.model, version.number
    before = registry.versions_of(session, name)
    version.folder = folder
    announce_change(session, name)
    history.record(session, action, name, number, old=version.summary.get("replaces"), new=registry.in_brief(version))
    is_first = number == min(each.number for each in before.by_reference.values())
    warnings = []
    if version.summary.get("promote"):
        warnings = _serve(session, version, before)
    elif before.served_number and not is_first:
        served = session.get_one(VersionRow, (name, before.served_number))
        review = plan(session, version, served)
        if reviewed is None or reviewed.review != review:
            raise ReviewNeeded(review)
        warnings = _hold_back(session, version, served, reviewed.verdict.reasons) + reviewed.verdict.warnings
    if registry.versions_of(session, name).served_number == number:
        history.record(session, "promoted", name, number, old=before.served_number, new=number)
    return warnings


def _hold_back(session: Session, version: VersionRow, served: VersionRow, reasons: list[str]) -> list[str]:
    if not reasons:
        return []
    name, number = version.model, version.number
    version.summary, version.needs_promotion = {**version.summary, "held_back": reasons}, True
    history.record(session, "held_back", name, number, new=reasons)
    remedy = (
        f"Version {served.number} is still served. To serve version {number} anyway, run `tallywood promote {name} "
        f'{number}`, or PUT {{"version": {number}}} to /api/v1/models/{name}/aliases/default.'
    )
    return [*(f"Version {number} is held back. {reason}" for reason in reasons), remedy]


def _serve(session: Session, version: VersionRow, before: Versions) -> list[str]:
    if DEFAULT_ALIAS in before.aliases:
        registry.move_alias(session, version, DEFAULT_ALIAS)
    elif (before.served_number or 0) > version.number:
        registry.move_alias(session, version, DEFAULT_ALIAS)
        return [
            f"Version {before.served_number} was ready first, so the alias `default` now pins version "
            f"{version.number}. Delete the alias to have the newest version served again."
        ]
    return []
