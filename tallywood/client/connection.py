"""Requests to one service: errors, retries, pages, files and jobs."""

import logging
import re
import shutil
import ssl
import tempfile
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import count
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO

import httpx
import msgspec

from tallywood.client.discovery import LocalKey
from tallywood.client.errors import JobFailed, ServiceError, Unreachable
from tallywood.client.progress import progress_bar
from tallywood.client.shapes import Job
from tallywood.errors import InvalidInput
from tallywood.names import NAME_PATTERN

log = logging.getLogger("tallywood.client")

LOOPBACK_HOSTS = ("127.0.0.1", "localhost", "::1")
CONNECT_SECONDS = 10
FIRST_PAUSE_SECONDS = 0.25
LONGEST_PAUSE_SECONDS = 5
POLL_SECONDS = 0.5
QUIET_POLL_SECONDS = 20
"""With no bar to move. Either way, the service answers as soon as the job ends."""
PAGE_SIZE = 1_000
PASSING_STATUSES = (502, 503, 504)
NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout)


def route(*segments: object) -> str:
    """A path under /api/v1. Names are checked here, because `a/versions/1` or `..` would address something else."""
    for segment in map(str, segments):
        if not re.fullmatch(NAME_PATTERN, segment):
            raise InvalidInput(f"{segment!r} is no name. Use letters, digits, `.`, `_` and `-`.", "invalid_name")
    return "/".join(["/api/v1", *map(str, segments)])


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        log.warning("%s", warning)


class Connection:
    def __init__(self, url: str, api_key: str | None, timeout: float, retries: int, progress: bool) -> None:
        address = _address(url)
        if api_key and not re.fullmatch(r"[ -~]+", api_key := api_key.strip()):
            raise InvalidInput("The API key has characters that no key has. Copy it again.", "invalid_key")
        self.http = httpx.Client(
            base_url=address,
            headers={"Authorization": f"Bearer {api_key}"} if api_key else {},
            event_hooks={"request": [] if api_key or address.userinfo else [LocalKey()]},
            timeout=httpx.Timeout(timeout, connect=CONNECT_SECONDS),
            # Plain HTTP needs no list of authorities, which is slow to load.
            verify=address.scheme == "https" or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            # A proxy from the environment cannot reach this machine's own port.
            trust_env=address.host not in LOOPBACK_HOSTS,
        )
        self.url = str(address.copy_with(userinfo=b""))
        self.progress = progress
        self._timeout = timeout
        self._retries = retries

    def get(self, path: str, **query: Any) -> Any:
        return self.call("GET", path, params=without_none(query))

    def call(self, method: str, path: str, body: Any = None, *, repeatable: bool = True, **request: Any) -> Any:
        """The decoded answer. A call that is not `repeatable` is tried again only if it surely had no effect."""
        if body is not None:
            request["content"] = msgspec.json.encode(body, enc_hook=_plain)
            request["headers"] = {"Content-Type": "application/json", **request.get("headers", {})}
        response = self._send(method, path, request, repeatable)
        try:
            return msgspec.json.decode(response.content or b"null")
        except msgspec.DecodeError:
            raise self._stranger(response) from None

    def delete(self, path: str) -> None:
        # Done twice, it could remove what has taken the name since, or fail though it worked.
        self.call("DELETE", path, repeatable=False)

    def items(self, path: str, limit: int | None = None, offset: int = 0, **query: Any) -> Iterator[Any]:
        """A list's items, over as many pages as it takes."""
        end = float("inf") if limit is None else offset + limit
        while offset < end:
            page = self.get(path, limit=min(PAGE_SIZE, end - offset), offset=offset, **query)
            yield from page["items"]
            offset, end = offset + PAGE_SIZE, min(end, page["total"])

    def upload(self, path: str, file: BinaryIO, fields: Mapping[str, str], repeatable: bool) -> Any:
        with progress_bar("Uploading", self.progress) as bar:
            watched = bar.following(file) if bar else file
            return self.call("POST", path, repeatable=repeatable, data=fields, files={"file": ("upload", watched)})

    def download(self, path: str, destination: str | PathLike[str], **query: str) -> Path:
        """The destination is touched only once the whole file has come."""
        with tempfile.TemporaryFile() as spool:
            with progress_bar("Downloading", self.progress):
                self._send("GET", path, {"params": query}, repeatable=True, into=spool)
            spool.seek(0)
            with Path(destination).open("wb") as file:
                shutil.copyfileobj(spool, file)
        return Path(destination)

    def submit(self, path: str, body: Mapping[str, Any]) -> Job:
        """Start a job. Its key makes a retry find that job, and not start a second."""
        return self.call("POST", path, without_none(body), headers={"Idempotency-Key": uuid.uuid4().hex})

    def wait(self, job: Job) -> Job:
        try:
            with progress_bar(job["kind"].capitalize(), self.progress) as bar:
                seconds = min(POLL_SECONDS if bar else QUIET_POLL_SECONDS, self._timeout / 2)
                while job["state"] in ("queued", "running"):
                    job = self.get(route("jobs", job["id"]), wait=seconds)
                    if bar:
                        title = "Waiting for a worker" if job["state"] == "queued" else job["kind"].capitalize()
                        bar.show(job["progress"], title)
        except (KeyboardInterrupt, Unreachable):
            warn([f"Job {job['id']} was not cancelled. `tallywood jobs {job['id']}` shows it."])
            raise
        if job["state"] != "succeeded":
            raise JobFailed(job)
        warn(job["warnings"])
        return job

    def result(self, path: str, body: Mapping[str, Any]) -> dict[str, Any]:
        return self.wait(self.submit(path, body))["result"] or {}

    def _send(
        self, method: str, path: str, request: dict[str, Any], repeatable: bool, into: BinaryIO | None = None
    ) -> httpx.Response:
        failures, started = count(), time.monotonic()
        while True:
            try:
                return self._send_once(method, path, request, into)
            except ServiceError as error:
                if error.code == "starting" and time.monotonic() - started < self._timeout:
                    with progress_bar("Waiting for the service to start", self.progress):
                        time.sleep(POLL_SECONDS)
                    continue
                if (
                    not (repeatable and error.status in PASSING_STATUSES)
                    or (failure := next(failures)) >= self._retries
                ):
                    raise
            except httpx.RequestError as error:
                # After a timeout the service may still be at work, and would get the same work again.
                is_safe = isinstance(error, NEVER_SENT) or (repeatable and not isinstance(error, httpx.ReadTimeout))
                if not is_safe or (failure := next(failures)) >= self._retries:
                    raise self._unreachable(error) from None
            time.sleep(min(FIRST_PAUSE_SECONDS * 2**failure, LONGEST_PAUSE_SECONDS))

    def _send_once(self, method: str, path: str, request: dict[str, Any], into: BinaryIO | None) -> httpx.Response:
        with self.http.stream(method, path, **request) as response:
            if into and response.is_success:
                into.seek(0)
                into.truncate()
                into.writelines(response.iter_bytes())
            else:
                response.read()
        if response.is_success:
            return response
        with suppress(ValueError, LookupError, TypeError):
            problem = response.json()
            raise ServiceError(response.status_code, problem["detail"], problem["code"], problem.get("errors", []))
        raise self._stranger(response)

    def _unreachable(self, error: httpx.RequestError) -> Unreachable:
        is_absent = isinstance(error, NEVER_SENT)
        remedy = "Start one with `tallywood serve`, or set TALLYWOOD_URL." if is_absent else "The call may have worked."
        return Unreachable(f"No answer from a service at {self.url} ({error}). {remedy}", "unreachable")

    def _stranger(self, response: httpx.Response) -> ServiceError:
        detail = (
            f"{self.url} answered {response.status_code} {response.reason_phrase}, but not as Tallywood does. "
            "Check the address, and any proxy on the way."
        )
        return ServiceError(response.status_code, detail, "unexpected_answer")


def without_none(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _address(url: str) -> httpx.URL:
    with suppress(httpx.InvalidURL):
        if (address := httpx.URL(url)).scheme in ("http", "https") and address.host:
            return address
    raise InvalidInput("The service's address must look like http://127.0.0.1:8000.", "invalid_url")


def _plain(value: Any) -> Any:
    """NumPy's and pandas' values, as Python's."""
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"A {type(value).__name__} cannot be sent. Send numbers, text, booleans, dates or None.")
