"""What passes between a worker and the child that runs its job."""

from dataclasses import dataclass, field
from typing import Any


def attempt_folder(job_id: str, attempt: int) -> str:
    """Each attempt writes apart, so one that has lost its lease cannot touch what another publishes."""
    return f"{job_id}-{attempt}"


@dataclass(frozen=True)
class Claim:
    job_id: str
    attempt: int
    kind: str
    spec: dict[str, Any]
    inputs: dict[str, Any]

    @property
    def folder(self) -> str:
        return attempt_folder(self.job_id, self.attempt)


@dataclass
class Outcome:
    result: dict[str, Any] | None = None
    """Shown on the job."""
    warnings: list[str] = field(default_factory=list)
    summary: dict[str, Any] = field(default_factory=dict)
    """For a job that makes a version: added to the fields that lists show."""
    details: dict[str, Any] = field(default_factory=dict)
    """Likewise, for the fields that only the version's own page shows."""
    has_files: bool = False
