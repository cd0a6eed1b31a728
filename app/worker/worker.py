"""The loop that takes jobs from the database and sees each through to its end."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from app.children import Child
from app.messages import Claim, Outcome
from app.problems import Problem, StorageFull, Unavailable, as_problem
from app.services import folders, leases
from app.services.backend import Backend

log = logging.getLogger(__name__)

POLL_SECONDS = 0.05
RENEW_SECONDS = 0.4
"""Far shorter than a lease, because renewing also reports progress and notices a cancellation."""
RETRY_SECONDS = 1.0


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
        while not self._stopping.is_set():
            try:
                child.warm_up(lambda _: self._check_stopping())
                self._on_warm()
                if claim := leases.claim_next(self._backend):
                    self._see_through(claim, child)
                else:
                    self._stopping.wait(POLL_SECONDS)
            except Interrupted:
                break
            except Exception as error:
                log.warning("The worker will try again: %s", as_problem(error).detail)
                self._stopping.wait(RETRY_SECONDS)
        child.stop()

    def _see_through(self, claim: Claim, child: Child) -> None:
        log.info("Job %s (%s) started, attempt %d", claim.job_id, claim.kind, claim.attempt)
        try:
            outcome = self._attempt(claim, child)
            self._persist(partial(leases.publish, self._backend, claim, outcome))
            log.info("Job %s finished", claim.job_id)
            return
        except Interrupted:
            problem = None
        except Exception as error:
            # A signal to the whole process group may end the child before this thread hears of it.
            problem = None if self._stopping.is_set() else as_problem(error)
        log.info("Job %s stopped: %s", claim.job_id, problem.code if problem else "interrupted")
        self._persist(partial(leases.give_up, self._backend, claim, problem))
        folders.sweep(self._backend)

    def _attempt(self, claim: Claim, child: Child) -> Outcome:
        renew_at = time.monotonic() + RENEW_SECONDS

        def keep_lease(progress: float) -> None:
            nonlocal renew_at
            self._check_stopping()
            if time.monotonic() >= renew_at:
                with suppress(Unavailable, StorageFull):  # Work on: the lease may outlast the outage.
                    if not leases.renew(self._backend, claim, progress):
                        raise Interrupted
                renew_at = time.monotonic() + RENEW_SECONDS

        with self._backend.artifacts.scratch() as scratch:
            return child.call((claim, scratch), self._backend.settings.max_job_seconds, keep_lease)

    def _persist(self, step: Callable[[], None]) -> None:
        """Record a job's end, waiting out a lost database or a full disk."""
        while True:
            try:
                return step()
            except Problem:
                if self._stopping.wait(RETRY_SECONDS):
                    raise Interrupted from None

    def _check_stopping(self) -> None:
        if self._stopping.is_set():
            raise Interrupted
