"""Whether a version that has just been made is served."""

from typing import Annotated

from pydantic import Field
from sqlalchemy.orm import Session

from ..models import VersionRow
from . import registry
from .backend import announce_change
from .directory import DEFAULT_ALIAS

Promote = Annotated[
    bool | None,
    Field(
        description="`true` serves the new version, and `false` leaves that to you. By default it takes over, "
        "unless it is held back for breaking callers or being clearly worse, or the alias `default` pins another."
    ),
]


def release(session: Session, version: VersionRow, folder: str) -> list[str]:
    """Make the version ready, and serve it if it should be. Gives what its maker needs to be told."""
    version.folder = folder
    announce_change(session, version.model)
    if not version.summary.get("promote"):
        return []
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
