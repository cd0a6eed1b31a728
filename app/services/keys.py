"""API keys. Only their hashes are stored."""

import hashlib
import secrets

from sqlalchemy import select

from ..db import now
from ..models import KeyRow
from ..problems import NotFound
from ..scopes import KeyScope
from .backend import Backend, announce_change


def digest(key: bytes) -> str:
    # A key is 256 random bits, so a slow password hash would add nothing.
    return hashlib.sha256(key).hexdigest()


def create(backend: Backend, name: str, scope: KeyScope) -> tuple[str, str]:
    """The new key's id, and the key itself, which cannot be had again."""
    key_id = secrets.token_hex(4)
    key = f"tw_{key_id}_{secrets.token_urlsafe(32)}"
    with backend.database.write() as session:
        session.add(KeyRow(id=key_id, name=name, scope=scope, sha256=digest(key.encode()), created_at=now(session)))
        announce_change(session)
    return key_id, key


def list_all(backend: Backend) -> list[KeyRow]:
    with backend.database.read() as session:
        return list(session.scalars(select(KeyRow).order_by(KeyRow.created_at)))


def any_exist(backend: Backend) -> bool:
    """Revoked ones count: they too have closed the service."""
    return bool(backend.settings.api_key or list_all(backend))


def revoke(backend: Backend, key_id: str) -> None:
    with backend.database.write() as session:
        if (key := session.get(KeyRow, key_id)) is None:
            raise NotFound("No key has that id. `tallywood keys list` shows the ids.", "key_not_found")
        key.revoked_at = key.revoked_at or now(session)
        announce_change(session)
