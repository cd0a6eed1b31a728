"""How a client finds the key of a server that the same user runs on this machine.

The server keeps a note open that names its process and its key file. A port can change hands at any time, so the
client asks anew for each connection whether a process with such a note is what listens at the other end.
"""

import ipaddress
import logging
import os
import socket
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx
import msgspec
import psutil

log = logging.getLogger("tallywood.client")

EVERY_ADDRESS = {4: "0.0.0.0", 6: "::"}
UNUSABLE = (OSError, RuntimeError, ValueError, msgspec.DecodeError, psutil.Error)
"""RuntimeError is how Python says that the user has no home."""


class Note(msgspec.Struct):
    pid: int
    key_file: str


@contextmanager
def advertising(key_file: Path) -> Iterator[None]:
    """Let this user's clients find the key for as long as this process serves."""
    prefix = f"{socket.gethostname()}@"  # Machines may share a home.
    with ExitStack() as stack:
        try:
            folder = _notes_folder()
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            for path in folder.glob(f"{prefix}*"):
                _remove_if_abandoned(path)
            file = stack.enter_context(tempfile.NamedTemporaryFile(buffering=0, dir=folder, prefix=prefix))
            file.write(msgspec.json.encode(Note(os.getpid(), str(key_file))))
        except UNUSABLE as error:
            log.warning("Clients will need TALLYWOOD_API_KEY, as the server cannot leave them a note: %s", error)
        yield


def find_key(host: str, port: int) -> str | None:
    """The key of this user's own server at an IP address, if that is what listens there."""
    with suppress(*UNUSABLE):
        for path in _notes_folder().iterdir():
            with suppress(*UNUSABLE):
                note = msgspec.json.decode(path.read_bytes(), type=Note)
                if _is_kept(path, note) and _listens(psutil.Process(note.pid), host, port):
                    return Path(note.key_file).read_text().strip()
    return None


class LocalKey:
    """An httpx request hook that adds the key. It follows httpcore's trace, which alone tells of new connections."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._keys: dict[socket.socket, str | None] = {}

    def __call__(self, request: httpx.Request) -> None:
        request.extensions["trace"] = self._trace

    def _trace(self, event: str, info: dict[str, Any]) -> None:
        if event == "connection.connect_tcp.complete":
            stream = info["return_value"]
            key = None
            with suppress(OSError):  # It was reset at once, which sending will report.
                key = find_key(*stream.get_extra_info("server_addr")[:2])
            with self._lock:
                self._keys[stream.get_extra_info("socket")] = key
        elif event == "http11.send_request_headers.started" and (key := self._agreed_key()):
            info["request"].headers.append((b"Authorization", f"Bearer {key}".encode()))

    def _agreed_key(self) -> str | None:
        """The trace does not say which connection a request takes, so all that are open must have the same key."""
        with self._lock:
            self._keys = {peer: key for peer, key in self._keys.items() if peer.fileno() >= 0}
            keys = set(self._keys.values())
        return keys.pop() if len(keys) == 1 else None


def _notes_folder() -> Path:
    state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state"
    return Path(state, "tallywood/servers").resolve()


def _is_kept(path: Path, note: Note) -> bool:
    """A process that has merely inherited the number of a dead server does not have the note open."""
    with suppress(psutil.Error):
        is_open = any(file.path == str(path) for file in psutil.Process(note.pid).open_files())
        return is_open and path.stat().st_uid == os.getuid()
    return False


def _listens(process: psutil.Process, host: str, port: int) -> bool:
    address = ipaddress.ip_address(host)
    hosts = (host, EVERY_ADDRESS[address.version]) if address.is_loopback else (host,)
    sockets = process.net_connections(f"tcp{address.version}")
    listeners = [each.laddr for each in sockets if each.status == psutil.CONN_LISTEN]
    return any(listener.port == port and listener.ip in hosts for listener in listeners)


def _remove_if_abandoned(path: Path) -> None:
    with suppress(*UNUSABLE):  # Another server may be writing or removing it.
        if not _is_kept(path, msgspec.json.decode(path.read_bytes(), type=Note)):
            path.unlink()
