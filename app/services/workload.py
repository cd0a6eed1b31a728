"""How the workers are keeping up, as the jobs' records tell it."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from statistics import fmean

from sqlalchemy import func, select

from app.db import now
from app.models import JobRow, JobState
from app.services.backend import Backend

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


def measure(backend: Backend) -> Workload:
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
