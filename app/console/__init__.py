"""The web console and /docs: static files that call the HTTP API. They hold no data, so they need no key."""

from pathlib import Path

from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Receive, Scope, Send

FOLDER = Path(__file__).with_name("static")
POLICY = [
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # The browser itself then refuses to turn any string into markup.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
]
HEADERS = {
    "Content-Security-Policy": "; ".join(POLICY),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",  # An upgrade must not leave a browser with a mix of old and new modules.
}
DOCS_POLICY = "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; frame-ancestors 'none'"
"""Swagger UI styles its elements inline, and makes markup from strings."""


class Console:
    """Answers for the console's own files, and passes every other request on."""

    def __init__(self, api: ASGIApp) -> None:
        self._api = api
        self._static = StaticFiles()
        files = {f"/console/{file.relative_to(FOLDER)}": file for file in FOLDER.rglob("*.*")}
        self._files = {"/": files.pop("/console/index.html"), "/docs": files.pop("/console/docs.html"), **files}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") in ("GET", "HEAD") and (file := self._files.get(scope["path"])):
            response = self._static.file_response(file, file.stat(), scope)
            response.headers.update(HEADERS)
            if scope["path"] == "/docs":
                response.headers["Content-Security-Policy"] = DOCS_POLICY
            await response(scope, receive, send)
        else:
            await self._api(scope, receive, send)
