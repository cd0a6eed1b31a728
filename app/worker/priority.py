"""On Linux, a job takes only idle CPU time while its server answers predictions, and a fair share otherwise.

A nice thread still holds a core for a tick of milliseconds now and then. What prevents that is the idle class
together with a nice session. A process cannot leave the first without privileges, but can undo the second.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

FAIR, NICEST = 0, 19


def stand_apart() -> None:
    """For a job's process. Linux shares the CPU among sessions first, unless a container or a service groups them."""
    if hasattr(os, "SCHED_IDLE"):
        os.setsid()
        for thread in psutil.Process().threads():
            with suppress(OSError):
                os.sched_setscheduler(thread.id, os.SCHED_IDLE, os.sched_param(0))


class Priority:
    """For the worker, which keeps the niceness of such a session up to date."""

    def __init__(self, is_predicting: Callable[[], bool]) -> None:
        self._is_predicting = is_predicting
        self._applied: tuple[int, int] | None = None

    def adjust(self, pid: int | None) -> None:
        niceness = NICEST if self._is_predicting() else FAIR
        with suppress(OSError):
            # Until the process stands apart, its session is the server's.
            if pid and self._applied != (pid, niceness) and os.getsid(pid) == pid:
                Path(f"/proc/{pid}/autogroup").write_text(str(niceness))
                self._applied = pid, niceness
