"""Jobs as callers see them: submit, watch, cancel and delete. Also what a worker and its child pass each other."""

import hashlib
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from statistics import fmean
from typing import Any, BinaryIO

import msgspec
from pydantic import BaseModel, Field
from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from ..db import now
from ..models import UNFINISHED, JobRow, JobState, VersionRow
from ..problems import Conflict, Invalid, NotFound
from ..services import folders, history
from ..services.backend import Backend, Page, Window, announce_change, new_id, page
from ..storage import RESULT, TableFormat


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


@dataclass(frozen=True)
class NewDataset:
    """One that a job's files are to become."""

    name: str
    action: str
    fields: dict[str, Any]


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
    dataset: NewDataset | None = None
    drift_reference: dict[str, Any] | None = None
    """Training counts for the job's version."""


SUBMITTED = threading.Event()
"""Wakes a worker in this process at once. Those elsewhere find the job when they next look."""


class Job(BaseModel):
    id: str
    kind: str
    state: JobState
    progress: float = Field(description="From 0 to 1.")
    model: str | None
    version: int | None = Field(description="The version that the job makes or uses.")
    attempt: int = Field(description="How many times a worker has taken the job.")
    warnings: list[str]
    result: dict[str, Any] | None
    error: str | None = Field(None, description="Why the job failed.")
    error_code: str | None = None
    errors: list[dict[str, Any]] = Field([], description="The bad cells, if the data was at fault.")
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None


class JobFilter(Window):
    state: JobState | None = None


@dataclass(frozen=True)
class Order:
    """What a new job is to do. `kind` picks the worker's handler, which is given `spec` and `inputs`."""

    kind: str
    spec: dict[str, Any]
    inputs: dict[str, dict[str, Any]]
    model: str | None = None
    version: int | None = None
    warnings: list[str] = field(default_factory=list)


def submit(
    backend: Backend, request: object, idempotency_key: str | None, prepare: Callable[[Session, str], Order]
) -> Job:
    """Queue what `prepare(session, job_id)` orders, in its transaction, unless this request is a retry."""
    request_hash = hashlib.sha256(msgspec.json.encode(request, order="sorted")).hexdigest()
    with backend.database.write() as session:
        if idempotency_key and (earlier := _earlier_job(session, idempotency_key, request_hash)):
            return _view(earlier)
        _require_room(session, backend.settings.max_queued_jobs)
        job_id = new_id()
        job = JobRow(
            id=job_id,
            state=JobState.QUEUED,
            idempotency_key=idempotency_key,
            request_hash=request_hash,
            key=history.calling_key(session),
            created_at=now(session),
            **vars(prepare(session, job_id)),
        )
        session.add(job)
    SUBMITTED.set()
    return _view(job)


def get(backend: Backend, job_id: str) -> Job:
    with backend.database.read() as session:
        return _view(_find(session, job_id))


def list_page(backend: Backend, wanted: JobFilter) -> Page[Job]:
    query = select(JobRow).order_by(JobRow.created_at.desc(), JobRow.id)
    with backend.database.read() as session:
        return page(session, query.where(JobRow.state == wanted.state) if wanted.state else query, wanted, _view)


def cancel(backend: Backend, job_id: str) -> Job:
    """End the job now. Its worker finds the lease gone and kills the child."""
    with backend.database.write() as session:
        job = _find(session, job_id)
        if job.state in UNFINISHED:
            abandon(session, job, JobState.CANCELLED)
        elif job.state != JobState.CANCELLED:
            raise Conflict(f"The job has already {job.state}, so there is nothing to cancel.", "job_finished")
        return _view(job)


def remove(backend: Backend, job_id: str) -> None:
    with backend.database.write() as session:
        job = _find(session, job_id)
        if job.state in UNFINISHED:
            raise Conflict(f"The job is {job.state}. Cancel it, or wait for it to end.", "job_unfinished")
        folders.discard(session, job.folder)
        session.delete(job)
    folders.sweep(backend)


def open_result(backend: Backend, job_id: str, file_format: TableFormat) -> BinaryIO:
    with backend.database.read() as session:
        job = _find(session, job_id)
    if job.state != JobState.SUCCEEDED:
        raise Conflict(f"The job's state is {job.state}. Only one that succeeded has a result.", "no_result")
    if job.folder is None:
        raise NotFound(f"A {job.kind} job makes no file. Its outcome is in the job itself.", "no_result_file")
    return backend.artifacts.open(job.folder, f"{RESULT}.{file_format}")


def finish(session: Session, job: JobRow, state: JobState) -> None:
    job.state, job.finished_at, job.lease_until = state, now(session), None


def abandon(session: Session, job: JobRow, state: JobState) -> None:
    """End a job with nothing to show: its files go, and so does the version that it was to make."""
    if job.state == JobState.RUNNING:
        folders.discard_and_watch(session, attempt_folder(job.id, job.attempt))
    session.execute(delete(VersionRow).where(VersionRow.job_id == job.id))
    announce_change(session, job.model)
    finish(session, job, state)


def _find(session: Session, job_id: str) -> JobRow:
    if (job := session.get(JobRow, job_id)) is None:
        raise NotFound("No job has that id. GET /api/v1/jobs lists the jobs.", "job_not_found")
    return job


def _earlier_job(session: Session, idempotency_key: str, request_hash: str) -> JobRow | None:
    job = session.scalar(select(JobRow).where(JobRow.idempotency_key == idempotency_key))
    if job is not None and job.request_hash not in ("", request_hash):
        raise Conflict(
            "This Idempotency-Key was used for a different request. Send a new key with each new request.",
            "idempotency_key_reused",
        )
    return job


def _require_room(session: Session, limit: int) -> None:
    if session.execute(select(func.count()).where(JobRow.state == JobState.QUEUED)).scalar_one() >= limit:
        raise Invalid(
            f"The queue is at its limit of {limit:,} jobs. Wait, cancel some, or raise TALLYWOOD_MAX_QUEUED_JOBS.",
            "queue_full",
        )


def _view(job: JobRow) -> Job:
    return Job.model_validate(job, from_attributes=True).model_copy(update=job.failure)


RECENT = timedelta(hours=1)

Figures = Mapping[tuple[str, ...], float]


@dataclass(frozen=True)
class Workload:
    jobs: Figures
    """By kind and state."""
    oldest_queued_seconds: float
    lost: int
    failures: Figures
    """Recent ones, by their code."""
    seconds: Figures
    """The mean of recent successes, by kind."""


def workload(backend: Backend) -> Workload:
    with backend.database.read() as session:
        moment = now(session)
        totals = select(JobRow.kind, JobRow.state, func.count(), func.sum(JobRow.lost_attempts))
        groups = session.execute(totals.group_by(JobRow.kind, JobRow.state)).all()
        oldest = session.scalar(select(func.min(JobRow.created_at)).where(JobRow.state == JobState.QUEUED))
        endings = select(JobRow.kind, JobRow.state, JobRow.failure, JobRow.started_at, JobRow.finished_at)
        recent = session.execute(endings.where(JobRow.finished_at > moment - RECENT)).all()

    # A state with no jobs is 0, not absent, so that an alert on it can clear.
    jobs: dict[tuple[str, ...], int] = {(kind, state.value): 0 for kind, *_ in groups for state in JobState}
    jobs.update(((kind, state), count) for kind, state, count, _ in groups)
    durations = defaultdict(list)
    for job in recent:
        if job.state == JobState.SUCCEEDED:
            durations[job.kind].append((job.finished_at - job.started_at).total_seconds())
    return Workload(
        jobs=jobs,
        oldest_queued_seconds=(moment - oldest).total_seconds() if oldest else 0,
        lost=sum(lost for *_, lost in groups),
        failures=Counter((job.failure["error_code"],) for job in recent if job.state == JobState.FAILED),
        seconds={(kind,): fmean(seconds) for kind, seconds in durations.items()},
    )
