"""What can go wrong, in the one form that responses and failed jobs both take."""

import errno
import logging
import os
from collections.abc import Sequence
from typing import Any

from tallywood.errors import Fault, InvalidInput, TooLarge

log = logging.getLogger(__name__)


class Problem(Exception):
    """`detail` names the cause and the remedy; `code` is stable, for programs."""

    status = 500

    def __init__(self, detail: str, code: str, faults: Sequence[Fault] = ()) -> None:
        super().__init__(detail)
        self.detail = detail
        self.code = code
        self.faults = list(faults)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.detail, self.code, self.faults)


class Unauthorized(Problem):
    """The API key is absent, unknown or revoked."""

    status = 401


class Forbidden(Problem):
    """The key's scope does not allow this call, or the service takes only local callers."""

    status = 403


class NotFound(Problem):
    """Nothing has that name or number."""

    status = 404


class Conflict(Problem):
    """The call does not fit the present state."""

    status = 409


class Oversized(Problem):
    """The input is past a limit of size."""

    status = 413


class Invalid(Problem):
    """The content is wrong; `errors` says where."""

    status = 422


class Unavailable(Problem):
    """The database or the storage cannot be reached, or the service is starting. Try again."""

    status = 503


class StorageFull(Problem):
    """The disk is full. Nothing was stored."""

    status = 507

    @classmethod
    def create(cls) -> "StorageFull":
        return cls("The server's disk is full. Free some space, then try again.", "storage_full")


def is_full_disk(error: BaseException) -> bool:
    # By its text, because writers in native libraries drop the error number.
    return any(os.strerror(number) in str(error) for number in (errno.ENOSPC, errno.EDQUOT))


def as_problem(error: BaseException) -> Problem:
    """What to tell the caller. An error that nobody foresaw is logged and its text withheld."""
    if isinstance(error, Problem):
        return error
    if isinstance(error, InvalidInput):
        kind = Oversized if isinstance(error, TooLarge) else Invalid
        return kind(error.detail, error.code, error.faults)
    if isinstance(error, MemoryError):
        return Oversized("The server ran out of memory. Send less data, or give it more.", "memory_limit")
    if is_full_disk(error):
        return StorageFull.create()
    log.error("Unexpected error", exc_info=error)
    return Problem("The server met an unexpected error. Its log has the details.", "internal_error")
