"""Chores that every serving or working process shares, so that no single one is needed for them."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from app.problems import as_problem
from app.services import folders, leases
from app.services.backend import Backend

UPKEEP_SECONDS = 1.0


@contextmanager
def keeping_up(backend: Backend) -> Iterator[None]:
    """Requeue the jobs of dead workers and remove loose files, in the background."""
    stopping = threading.Event()

    def repeat() -> None:
        while not stopping.wait(UPKEEP_SECONDS):
            try:
                folders.sweep(backend)
                leases.reclaim_expired(backend)
            except Exception as error:
                as_problem(error)  # Logs the unforeseen; an outage just waits for the next round.

    threading.Thread(target=repeat, daemon=True).start()
    try:
        yield
    finally:
        stopping.set()
