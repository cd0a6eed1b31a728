"""Jobs as workers see them: claim, renew, publish, fail and hand back.

A claim is a job's id and an attempt number. Every step first checks, under the write lock, that the
claim is still the job's latest, so a worker that was given up for dead can change nothing.

Updates of a model run in the order of their versions, each on the one before, so that no rows are lost.
They pass over versions that wait to be promoted.
"""

from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import exists, select
from sqlalchemy.orm import Session

from ..db import now
from ..models import DatasetRow, JobRow, JobState, VersionRow
from ..problems import Problem, Unavailable
from ..services import datasets, folders, history, promotion
from ..services.backend import Backend
from ..services.monitoring import drift, kept_rows
from ..services.monitoring.upkeep import READING_JOBS
from ..services.promotion import Reviewed
from . import queue
from .queue import Claim, Outcome, attempt_folder

UPDATE = "update"
ACTIONS = {"train": "trained", UPDATE: "updated", "decide": "decided"}
"""The history's word for each kind of job that makes a version."""

MUST_WAIT = (JobRow.kind == UPDATE) & exists().where(
    VersionRow.model == JobRow.model,
    VersionRow.number < JobRow.version,
    VersionRow.folder.is_(None),
    ~VersionRow.needs_promotion,
)
"""True of an update while an earlier version of its model is still being made."""


def predecessor(session: Session, name: str | None, number: int | None) -> dict[str, dict[str, Any]]:
    """The newest ready version before this one, as a job's input; nothing if there is none."""
    earlier = select(VersionRow).where(
        VersionRow.model == name, VersionRow.number < number, ~VersionRow.needs_promotion
    )
    latest = session.scalar(earlier.where(VersionRow.folder.is_not(None)).order_by(VersionRow.number.desc()).limit(1))
    if latest is None:
        return {}
    has_fingerprints = latest.details.get("has_fingerprints", False)
    return {"model": {"folder": latest.folder, "version": latest.number, "has_fingerprints": has_fingerprints}}


MAX_LOST_ATTEMPTS = 3

OLDEST_QUEUED = (
    select(JobRow.id).where(JobRow.state == JobState.QUEUED, ~MUST_WAIT).order_by(JobRow.created_at).limit(1)
)


def claim_next(backend: Backend) -> Claim | None:
    # Idle workers ask often, so they look before they take the write lock.
    with backend.database.read() as session:
        if session.scalar(OLDEST_QUEUED) is None:
            return None
    with backend.database.write() as session:
        if (job_id := session.scalar(OLDEST_QUEUED)) is None:
            return None
        job = session.get_one(JobRow, job_id)
        if job.kind == UPDATE:
            job.inputs = {**job.inputs, **predecessor(session, job.model, job.version)}
        job.state, job.attempt = JobState.RUNNING, job.attempt + 1
        job.started_at, job.lease_until = now(session), _lease_end(backend, session)
        of_the_log = {"log": kept_rows.locate(session, str(job.model))} if job.kind in READING_JOBS else {}
        return Claim(job.id, job.attempt, job.kind, job.spec, job.inputs | of_the_log)


def renew(backend: Backend, claim: Claim, progress: float) -> bool:
    """False if the job was cancelled or given to another worker."""
    with backend.database.write() as session:
        if job := _held(session, claim):
            job.lease_until, job.progress = _lease_end(backend, session), max(job.progress, min(progress, 1.0))
        return job is not None


def publish(backend: Backend, claim: Claim, outcome: Outcome, reviewed: Reviewed | None = None) -> bool:
    """False if the job was cancelled or given to another worker."""
    with backend.database.write() as session:
        if (job := _held(session, claim)) is None:
            _discard_unless_published(session, claim)
            return False
        if outcome.dataset and (taken := datasets.name_taken(session, outcome.dataset.name, outcome.dataset.fields)):
            _retry_or_fail(session, job, taken)
            return False
        job.warnings = list(dict.fromkeys([*job.warnings, *outcome.warnings]))
        history.on_behalf_of(session, job)
        job.result, job.progress = outcome.result, 1.0
        if version := session.scalar(select(VersionRow).where(VersionRow.job_id == job.id)):
            version.summary = {**version.summary, **outcome.summary}
            version.details = {**version.details, **outcome.details}
            action = ACTIONS[job.kind]
            job.warnings = job.warnings + promotion.release(session, version, claim.folder, action, reviewed)
            version.details = {**version.details, "warnings": job.warnings}
        elif made := outcome.dataset:
            datasets.publish(session, made.name, claim.folder, made.fields, made.action, job.model)
        elif counts := outcome.drift_reference:
            drift.adopt_reference(session, session.get_one(VersionRow, (job.model, job.version)), counts, job.id)
        elif outcome.has_files:
            job.folder = claim.folder
        queue.finish(session, job, JobState.SUCCEEDED)
        return True


def give_up(backend: Backend, claim: Claim, problem: Problem | None) -> None:
    """End an attempt with no result. With no problem, the job goes back to the queue at no cost to it."""
    with backend.database.write() as session:
        if job := _held(session, claim):
            if problem is None:
                _requeue(session, job)
            else:
                _retry_or_fail(session, job, problem)
        _discard_unless_published(session, claim)


def any_expired(backend: Backend) -> bool:
    with backend.database.read() as session:
        return bool(_expired(session))


def reclaim_expired(backend: Backend) -> None:
    """Take back the jobs of workers that have gone silent."""
    with backend.database.write() as session:
        for job in _expired(session):
            _retry_or_fail(session, job, Unavailable("The job's worker stopped answering.", "worker_lost"))


def _expired(session: Session) -> list[JobRow]:
    query = select(JobRow).where(JobRow.state == JobState.RUNNING, JobRow.lease_until < now(session))
    return list(session.scalars(query))


def _lease_end(backend: Backend, session: Session) -> datetime:
    return now(session) + timedelta(seconds=backend.settings.lease_seconds)


def _held(session: Session, claim: Claim) -> JobRow | None:
    job = session.get(JobRow, claim.job_id)
    return job if job and job.state == JobState.RUNNING and job.attempt == claim.attempt else None


def _discard_unless_published(session: Session, claim: Claim) -> None:
    # A commit whose acknowledgement was lost is tried again, and must not undo itself.
    for table, job_id in ((VersionRow, VersionRow.job_id), (JobRow, JobRow.id)):
        if session.scalar(select(table.folder).where(job_id == claim.job_id)) == claim.folder:
            return
    if not session.scalar(select(DatasetRow.name).filter_by(folder=claim.folder)):
        folders.discard(session, claim.folder)


def _requeue(session: Session, job: JobRow) -> None:
    folders.discard_and_watch(session, attempt_folder(job.id, job.attempt))
    job.state, job.progress, job.lease_until, job.started_at = JobState.QUEUED, 0.0, None, None


def _retry_or_fail(session: Session, job: JobRow, problem: Problem) -> None:
    detail = problem.detail
    if isinstance(problem, Unavailable):
        job.lost_attempts += 1
        if job.lost_attempts < MAX_LOST_ATTEMPTS:
            return _requeue(session, job)
        detail = f"Gave up after {MAX_LOST_ATTEMPTS} attempts. {detail}"
    job.failure = {"error": detail, "error_code": problem.code, "errors": problem.faults}
    return queue.abandon(session, job, JobState.FAILED)
