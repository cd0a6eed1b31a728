"""Who may call what. Decided from the headers alone, before any of the body is read."""

import ipaddress
import re
from functools import lru_cache

from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tallywood.ensemble.answers import PredictOptions
from tallywood.ensemble.model import Model

from ...problems import Forbidden, Unauthorized
from ...scopes import KeyScope
from ...services.directory import Directory
from ...services.history import CALLER
from ...services.keys import digest
from .. import DOCS_ASSETS, INFERENCE_PATH, PREDICT_PATH

OPEN_PATHS = re.compile(rf"/health|/v2/health/(?:live|ready)|/openapi\.json|{DOCS_ASSETS}/[\w.-]+")
FORWARDING_HEADERS = frozenset(
    [b"forwarded", b"via", b"x-forwarded-for", b"x-forwarded-host", b"x-forwarded-proto", b"x-real-ip"]
)
HOST_HEADER = re.compile(r"(?:\[([0-9a-f:.]+)\]|([^:]+))(?::\d+)?")
GRANTED = "tallywood.granted"
"""Where the gate notes the caller's `KeyScope` in the request's scope."""


def is_admin(scope: Scope) -> bool:
    return scope.get(GRANTED) == KeyScope.ADMIN


def require_no_rows_shown(model: Model, options: PredictOptions) -> None:
    """For a caller who is no admin."""
    if options.shows_members and model.ensemble.holds_rows:
        raise Forbidden(
            "This model holds training rows, which its votes, paths and explanations would give away. Leave those "
            "options out or use an admin key; or train it again with no dynamic voting rule and, for FLT, with "
            "centroid_rows of 10 or more.",
            "holds_rows",
        )


class Gate:
    def __init__(self, app: ASGIApp, directory: Directory) -> None:
        self._app = app
        self._directory = directory

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
        elif "\0" in scope["path"]:  # Names nothing, and Postgres would refuse to look for it.
            raise HTTPException(404)
        elif OPEN_PATHS.fullmatch(scope["path"]):
            await self._app(scope, receive, send)
        elif PREDICT_PATH.fullmatch(scope["path"]) or INFERENCE_PATH.fullmatch(scope["path"]):
            await self._admit(scope, KeyScope.PREDICT)
            await self._app(scope, receive, send)
        else:
            await self._admit(scope, KeyScope.ADMIN)
            await self._app(scope, receive, self._catching_up(send))

    async def _admit(self, scope: Scope, needed: KeyScope) -> None:
        headers = dict(scope["headers"])
        try:
            self._check(scope, headers, needed)
        except (Unauthorized, Forbidden):
            if b"authorization" not in headers:
                raise
            await self._directory.catch_up()  # The key may have been made a moment ago.
            self._check(scope, headers, needed)

    def _check(self, scope: Scope, headers: dict[bytes, bytes], needed: KeyScope) -> None:
        snapshot = self._directory.snapshot
        if not snapshot.needs_key:
            if not _is_local(scope, headers):
                raise Forbidden(
                    "Until it has an API key, the service answers only direct calls from its own machine. "
                    "Make a key on the server with `tallywood keys create`, or set TALLYWOOD_API_KEY.",
                    "local_only",
                )
            scope[GRANTED] = KeyScope.ADMIN
            return
        scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
        CALLER.set(key_hash := digest(key.strip()))
        granted = snapshot.key_scopes.get(key_hash) if scheme.lower() == b"bearer" else None
        if granted is None:
            raise Unauthorized(
                "Send a valid API key as `Authorization: Bearer KEY`. The first start wrote one to admin.key in the "
                "service's data folder, and `tallywood keys create` makes more.",
                "unauthorized",
            )
        if granted not in (needed, KeyScope.ADMIN):
            raise Forbidden("This key may only predict. Use one with the admin scope.", "insufficient_scope")
        scope[GRANTED] = granted

    def _catching_up(self, send: Send) -> Send:
        """Whatever a response shows, such as a finished job, this process's next prediction sees too."""

        async def send_when_current(message: Message) -> None:
            if message["type"] == "http.response.start" and message["status"] < 400:
                await self._directory.catch_up()
            await send(message)

        return send_when_current


def _is_local(scope: Scope, headers: dict[bytes, bytes]) -> bool:
    """The Host check stops DNS rebinding, and the Origin check stops other sites' pages."""
    host = headers.get(b"host", b"")
    origin = headers.get(b"origin")
    return (
        bool(scope["client"])
        and _is_loopback(scope["client"][0])
        and _names_loopback(host)
        and FORWARDING_HEADERS.isdisjoint(headers)
        and (origin is None or origin == b"http://" + host)
    )


@lru_cache(maxsize=64)
def _names_loopback(host: bytes) -> bool:
    match = HOST_HEADER.fullmatch(host.decode("latin-1").lower())
    return match is not None and (match[2] == "localhost" or _is_loopback(match[1] or match[2]))


@lru_cache(maxsize=64)
def _is_loopback(text: str) -> bool:
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return False
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback
