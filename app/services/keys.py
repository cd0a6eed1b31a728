"""API keys. The database holds only their hashes."""

import hashlib
import os
import secrets
from contextlib import suppress
from functools import partial
from pathlib import Path

from sqlalchemy import select
from sqlalchemy.orm import Session

from ..db import now
from ..models import KeyRow
from ..problems import NotFound
from ..scopes import KeyScope
from .backend import Backend, announce_change

ADMIN_KEY_FILE = "admin.key"


def digest(key: bytes) -> str:
    # A key is 256 random bits, so a slow password hash would add nothing.
    return hashlib.sha256(key).hexdigest()


def create(backend: Backend, name: str, scope: KeyScope) -> tuple[str, str]:
    """The new key's id, and the key itself, which cannot be had again."""
    with backend.database.write() as session:
        return _add(session, name, scope)


def admin_key_file(backend: Backend) -> Path | None:
    """The data folder's file with a working admin key, made now if the service needs a key and has never had one."""
    settings = backend.settings
    file = settings.data_dir.resolve() / ADMIN_KEY_FILE
    with backend.database.write() as session:
        if settings.auth == "key" and not settings.api_key and session.scalar(select(KeyRow).limit(1)) is None:
            # Before the commit: a crash in between must not leave a closed service whose key nobody has.
            _write_privately(file, _add(session, ADMIN_KEY_FILE, KeyScope.ADMIN)[1])
        with suppress(FileNotFoundError, PermissionError):
            working = select(KeyRow).filter_by(scope=KeyScope.ADMIN, revoked_at=None)
            if session.scalar(working.filter_by(sha256=digest(file.read_bytes().strip()))):
                return file
    return None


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


def _add(session: Session, name: str, scope: KeyScope) -> tuple[str, str]:
    key_id = secrets.token_hex(4)
    key = f"tw_{key_id}_{secrets.token_urlsafe(32)}"
    session.add(KeyRow(id=key_id, name=name, scope=scope, sha256=digest(key.encode()), created_at=now(session)))
    announce_change(session)
    return key_id, key


def _write_privately(file: Path, key: str) -> None:
    file.unlink(missing_ok=True)  # One that is there would keep its mode.
    with open(file, "x", opener=partial(os.open, mode=0o600)) as output:
        print(key, file=output, flush=True)
        os.fsync(output.fileno())
