"""Chores that every serving or working process shares, so that no single one is needed for them."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from app.problems import Problem, as_problem
from app.services import folders, leases
from app.services.backend import Backend

UPKEEP_SECONDS = 1.0


@contextmanager
def keeping_up(backend: Backend) -> Iterator[None]:
    """Requeue the jobs of dead workers and remove loose files, in the background."""
    stopping = threading.Event()

    def repeat(chore: Callable[[], None]) -> None:
        while not stopping.wait(UPKEEP_SECONDS):
            try:
                chore()
            except Exception as error:
                as_problem(error)  # Logs the unforeseen; an outage just waits for the next round.

    # Apart, so that a storage that hangs keeps no job waiting.
    for chore in (_Reclaimer(backend), partial(folders.sweep, backend), backend.artifacts.clear_abandoned_scratch):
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
