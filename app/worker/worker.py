"""The loop that takes jobs from the database and sees each through to its end."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import TypeVar

from app.children import Child
from app.messages import Claim, Outcome
from app.problems import Problem, StorageFull, Unavailable, as_problem
from app.services import folders, jobs, leases
from app.services.backend import Backend
from app.services.pulse import Traffic
from app.storage import StorageAway
from app.worker.priority import Priority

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
    def __init__(self, backend: Backend, on_warm: Callable[[], None], traffic: Callable[[], Traffic]) -> None:
        self._backend = backend
        self._on_warm = on_warm
        self._traffic = traffic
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
        child = Child("app.worker.handlers", self._backend.settings)
        # Whoever cancels a job wants the CPU back, so that child's successor waits for the next job.
        was_interrupted = False
        while not self._stopping.is_set():
            try:
                if not was_interrupted:
                    child.warm_up(lambda _: self._check_stopping())
                    self._on_warm()
                jobs.SUBMITTED.clear()
                if claim := leases.claim_next(self._backend):
                    was_interrupted = self._see_through(claim, child) == INTERRUPTED
                else:
                    jobs.SUBMITTED.wait(POLL_SECONDS)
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
            outcome = self._attempt(claim, child)
            ending = SUCCEEDED if self._persist(partial(leases.publish, self._backend, claim, outcome)) else INTERRUPTED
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

    def _attempt(self, claim: Claim, child: Child) -> Outcome:
        renew_at = time.monotonic() + RENEW_SECONDS
        priority = Priority(self._traffic)
        priority.adjust(child.pid)

        def watch(progress: float) -> None:
            nonlocal renew_at
            self._check_stopping()
            priority.adjust(child.pid)
            if time.monotonic() >= renew_at:
                with suppress(Unavailable, StorageFull):  # Work on: the lease may outlast the outage.
                    if not leases.renew(self._backend, claim, progress):
                        raise Interrupted
                renew_at = time.monotonic() + RENEW_SECONDS

        with self._backend.artifacts.scratch() as scratch:
            return child.call((claim, scratch), self._backend.settings.max_job_seconds, watch)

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
