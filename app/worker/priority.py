"""On Linux, a job takes only idle CPU time while its server answers predictions, and a fair share otherwise.

A nice thread still holds a core for a tick of milliseconds now and then. What prevents that is the idle class
together with a nice session. A process cannot leave the first without privileges, but can undo the second.
A server that hardly sleeps still loses the odd tick, so under heavy traffic the job also keeps off one core.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from ..services.pulse import Traffic

FAIR, NICEST = 0, 19


def stand_apart() -> None:
    """For a job's process. Linux shares the CPU among sessions first, unless a container or a service groups them."""
    if hasattr(os, "SCHED_IDLE"):
        os.setsid()
        for thread in psutil.Process().threads():
            with suppress(OSError):
                os.sched_setscheduler(thread.id, os.SCHED_IDLE, os.sched_param(0))


class Priority:
    """For the worker, which keeps such a session's niceness and cores up to date."""

    def __init__(self, traffic: Callable[[], Traffic]) -> None:
        self._traffic = traffic
        self._applied: tuple[int, Traffic] | None = None

    def adjust(self, pid: int | None) -> None:
        traffic = self._traffic()
        # Until the process stands apart, its session is the server's.
        with suppress(OSError, psutil.NoSuchProcess):
            if pid and self._applied != (pid, traffic) and os.getsid(pid) == pid:
                _set_cores(pid, leave_one=traffic is Traffic.HEAVY)
                _set_niceness(pid, FAIR if traffic is Traffic.NONE else NICEST)
                self._applied = pid, traffic


def _set_niceness(pid: int, niceness: int) -> None:
    # Without groups by session there is nothing to try again, unlike when the kernel asks to wait.
    with suppress(FileNotFoundError):
        Path(f"/proc/{pid}/autogroup").write_text(str(niceness))


def _set_cores(pid: int, leave_one: bool) -> None:
    cores = sorted(os.sched_getaffinity(0))
    allowed = cores[1:] if leave_one and len(cores) > 1 else cores
    os.sched_setaffinity(pid, allowed)  # First, so that threads which start meanwhile inherit it.
    for thread in psutil.Process(pid).threads():
        os.sched_setaffinity(thread.id, allowed)
