"""Limits on HTTP connections. Uvicorn's fast parser has none on a request's head, or on a caller that stalls."""

import asyncio
import resource
from collections import OrderedDict
from time import monotonic
from typing import Any, ClassVar

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from ..config import Settings

MAX_HEAD_BYTES = 64 * 2**10
WANTED_OPEN_FILES = 10_240
SHARE_OF_OPEN_FILES = 0.75
"""What connections may take. The rest is for the database, the storage and child processes."""
CHECKS_PER_TIMEOUT = 4

_HEAD_DETAIL = (
    b'{"status":431,"title":"Request Header Fields Too Large","code":"headers_too_large",'
    b'"detail":"The address and headers are past the limit of %d bytes. Send data in the body."}' % MAX_HEAD_BYTES
)
HEAD_REFUSAL = (
    b"HTTP/1.1 431 Request Header Fields Too Large\r\nconnection: close\r\n"
    b"content-type: application/problem+json\r\ncontent-length: %d\r\n\r\n%s" % (len(_HEAD_DETAIL), _HEAD_DETAIL)
)


def allow_many_connections() -> None:
    """Most systems start a process with 1,024 open files, and let it ask for more."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, WANTED_OPEN_FILES)), hard))


class LimitedConnection(HttpToolsProtocol):
    """Follows the callbacks of asyncio and of the parser, and touches none of uvicorn's state."""

    _open: ClassVar[OrderedDict["LimitedConnection", None]] = OrderedDict()
    """The longest silent first."""

    def __init__(self, *arguments: Any, settings: Settings, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._stall_seconds, self._keep_alive_seconds = settings.stall_seconds, settings.keep_alive_seconds
        self._is_receiving, self._is_in_body = True, False
        self._unanswered = self._head_bytes = self._unsent_bytes = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._wire = transport
        self._make_room()
        self._open[self] = None
        self._note_progress()
        self._check_later()

    def connection_lost(self, exc: Exception | None) -> None:
        self._open.pop(self, None)
        self._timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        room = MAX_HEAD_BYTES - self._head_bytes
        if len(data) > room and not self._is_in_body:
            data, rest = data[:room], data[room:]
        else:
            rest = b""
        self._head_bytes += len(data)  # Until the parser reports the end of the head, or a piece of the body.
        super().data_received(data)
        if self._head_bytes >= MAX_HEAD_BYTES:
            self._wire.write(HEAD_REFUSAL)
            self._wire.close()
        elif rest and not self._wire.is_closing():
            self.data_received(rest)

    def resume_writing(self) -> None:
        self._note_progress()
        super().resume_writing()

    def on_message_begin(self) -> None:
        self._is_receiving, self._silent_since = True, monotonic()
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._is_in_body, self._head_bytes = True, 0
        self._unanswered += 1
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        if self._unanswered:  # The rest of a refused body earns no more time.
            self._note_progress()
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._is_receiving, self._is_in_body, self._head_bytes = False, False, 0
        super().on_message_complete()

    def on_response_complete(self) -> None:
        self._unanswered -= 1
        self._note_progress()
        super().on_response_complete()

    def _note_progress(self) -> None:
        self._silent_since = monotonic()
        if self in self._open:
            self._open.move_to_end(self)

    def _waits_for_caller(self) -> bool:
        awaits_request = self._is_receiving or not self._unanswered
        return self._wire.get_write_buffer_size() > 0 or (awaits_request and self._wire.is_reading())

    def _check_later(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(self._stall_seconds / CHECKS_PER_TIMEOUT, self._check)

    def _check(self) -> None:
        unsent = self._wire.get_write_buffer_size()
        if unsent != self._unsent_bytes or not self._waits_for_caller():
            self._note_progress()
        self._unsent_bytes = unsent
        patience = self._stall_seconds if unsent or self._is_receiving else self._keep_alive_seconds
        if monotonic() - self._silent_since > patience:
            self._wire.abort()
        else:
            self._check_later()

    def _make_room(self) -> None:
        """Out of files, the server could accept nobody, so the longest silent connection gives way."""
        is_full = len(self._open) >= SHARE_OF_OPEN_FILES * resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        if is_full and (silent := next((each for each in self._open if each._waits_for_caller()), None)):
            del self._open[silent]
            silent._wire.abort()
