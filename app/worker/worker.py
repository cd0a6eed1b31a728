"""The loop that takes jobs from the database and sees each to its end, and the chores that all processes share."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

from ..children import Child
from ..jobs import leases, queue
from ..jobs.queue import Claim
from ..problems import Problem, StorageFull, Unavailable, as_problem
from ..services import folders, promotion
from ..services.backend import Backend
from ..services.monitoring import upkeep
from ..services.review import Review
from ..storage import StorageAway

log = logging.getLogger(__name__)

POLL_SECONDS = 0.05
RENEW_SECONDS = 0.4
"""Far shorter than a lease, because renewing also reports progress and notices a cancellation."""
RETRY_SECONDS = 1.0
SUCCEEDED, INTERRUPTED = "succeeded", "interrupted"

Result = TypeVar("Result")


class Interrupted(Exception):
    """The worker is stopping, or the job is no longer this worker's."""


class Worker:
    def __init__(self, backend: Backend, on_warm: Callable[[], None]) -> None:
        self._backend = backend
        self._on_warm = on_warm
        self._stopping = threading.Event()

    @contextmanager
    def running(self) -> Iterator[None]:
        """Work in the background. On leaving, hand running jobs back to the queue."""
        self._backend.artifacts.check()
        slots = [threading.Thread(target=self._work) for _ in range(self._backend.settings.concurrent_jobs)]
        for slot in slots:
            slot.start()
        try:
            yield
        finally:
            self._stopping.set()
            for slot in slots:
                slot.join()

    def _work(self) -> None:
        child = Child(f"{__package__}.handlers", self._backend.settings)
        # Whoever cancels a job wants the CPU back, so that child's successor waits for the next job.
        was_interrupted = False
        while not self._stopping.is_set():
            try:
                if not was_interrupted:
                    child.warm_up(lambda _: self._check_stopping())
                    self._on_warm()
                queue.SUBMITTED.clear()
                if claim := leases.claim_next(self._backend):
                    was_interrupted = self._see_through(claim, child) == INTERRUPTED
                else:
                    queue.SUBMITTED.wait(POLL_SECONDS)
            except Interrupted:
                break
            except Exception as error:
                log.warning("The worker will try again: %s", as_problem(error).detail)
                self._stopping.wait(RETRY_SECONDS)
        child.stop()

    def _see_through(self, claim: Claim, child: Child) -> str:
        """How the attempt ended: SUCCEEDED, INTERRUPTED or a problem's code."""
        fields = {"job": claim.job_id, "kind": claim.kind, "attempt": claim.attempt}
        log.info("A job started", extra={"fields": fields})
        try:
            ask = partial(self._ask, claim, child)
            publish = partial(leases.publish, self._backend, claim, ask(claim))
            is_published = promotion.once_reviewed(lambda reviewed: self._persist(partial(publish, reviewed)), ask)
            ending = SUCCEEDED if is_published else INTERRUPTED
        except Interrupted:
            ending = self._give_up(claim, None)
        except Exception as error:
            ending = self._give_up(claim, as_problem(error))
        log.info("A job ended", extra={"fields": {**fields, "ending": ending}})
        return ending

    def _give_up(self, claim: Claim, problem: Problem | None) -> str:
        # Otherwise an outage of the storage would use up the attempts of one queued job after another.
        must_wait = isinstance(problem, StorageAway) and not self._storage_answers()
        blamed = None if must_wait else problem
        self._persist(partial(leases.give_up, self._backend, claim, blamed))
        if must_wait:
            log.warning("The worker waits for the storage")
            self._persist(self._backend.artifacts.check)
        folders.sweep(self._backend)
        return problem.code if problem else INTERRUPTED

    def _storage_answers(self) -> bool:
        with suppress(StorageAway):
            self._backend.artifacts.check()
            return True
        return False

    def _ask(self, claim: Claim, child: Child, work: Claim | Review) -> Any:
        """Have the child do some of the job's work, and keep the lease meanwhile."""
        renew_at = time.monotonic() + RENEW_SECONDS

        def watch(progress: float) -> None:
            nonlocal renew_at
            self._check_stopping()
            if time.monotonic() >= renew_at:
                with suppress(Unavailable, StorageFull):  # Work on: the lease may outlast the outage.
                    if not leases.renew(self._backend, claim, progress):
                        raise Interrupted
                renew_at = time.monotonic() + RENEW_SECONDS

        with self._backend.artifacts.scratch() as scratch:
            return child.call((work, scratch), self._backend.settings.max_job_seconds, watch)

    def _persist(self, step: Callable[[], Result]) -> Result:
        """Take a step, waiting out an outage or a full disk."""
        while True:
            try:
                return step()
            except Problem:
                if self._stopping.wait(RETRY_SECONDS):
                    raise Interrupted from None

    def _check_stopping(self) -> None:
        if self._stopping.is_set():
            raise Interrupted


UPKEEP_SECONDS = 1.0


@contextmanager
def keeping_up(backend: Backend) -> Iterator[None]:
    """Requeue the jobs of dead workers, remove loose files and tidy the prediction logs, in the background."""
    stopping = threading.Event()

    def repeat(chore: Callable[[], None]) -> None:
        while not stopping.wait(UPKEEP_SECONDS):
            try:
                chore()
            except Exception as error:
                as_problem(error)  # Logs the unforeseen; an outage just waits for the next round.

    # Apart, so that a storage that hangs keeps no job waiting.
    sweep, tidy_logs = partial(folders.sweep, backend), partial(upkeep.keep_up, backend)
    for chore in (_Reclaimer(backend), sweep, tidy_logs, backend.artifacts.clear_abandoned_scratch):
        threading.Thread(target=repeat, args=(chore,), daemon=True).start()
    try:
        yield
    finally:
        stopping.set()


class _Reclaimer:
    """Takes back expired jobs, but not right after an outage, in which no worker could renew its lease."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._patient_until = 0.0

    def __call__(self) -> None:
        try:
            if leases.any_expired(self._backend) and time.monotonic() >= self._patient_until:
                leases.reclaim_expired(self._backend)
        except Problem:
            self._patient_until = time.monotonic() + UPKEEP_SECONDS + self._backend.settings.lease_seconds
