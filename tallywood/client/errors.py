"""What the client raises."""

from collections.abc import Sequence
from typing import Any

from tallywood.client.shapes import Job
from tallywood.errors import Fault


class ClientError(Exception):
    """`detail` names the cause and the remedy, `code` is stable, and `errors` locates bad cells."""

    def __init__(self, detail: str, code: str, errors: Sequence[Fault] = ()) -> None:
        super().__init__(detail)
        self.detail = detail
        self.code = code
        self.errors = list(errors)

    def __reduce__(self) -> tuple[Any, ...]:
        return Exception.__new__, (type(self), self.detail), {**vars(self), "args": self.args}


class ServiceError(ClientError):
    """The service refused the call."""

    def __init__(self, status: int, detail: str, code: str, errors: Sequence[Fault] = ()) -> None:
        super().__init__(detail, code, errors)
        self.status = status


class JobFailed(ClientError):
    """A job that was waited for failed or was cancelled."""

    def __init__(self, job: Job) -> None:
        super().__init__(job["error"] or "The job was cancelled.", job["error_code"] or "cancelled", job["errors"])
        self.job = job


class Unreachable(ClientError):
    """No answer came."""
