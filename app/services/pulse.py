"""What a server's API processes and its worker tell each other, through shared memory."""

import ctypes
import multiprocessing
import time
from enum import Enum, auto

PREDICTING_SECONDS = 10
"""How long after a prediction more are expected."""
HEAVY_RATE = 200
"""Predictions a second."""
HEAVY_SECONDS = 0.25
"""How long heavy traffic outlasts its last request."""


class Traffic(Enum):
    NONE = auto()
    LIGHT = auto()
    HEAVY = auto()


class Pulse:
    def __init__(self) -> None:
        self._is_warm = multiprocessing.RawValue(ctypes.c_bool, False)
        # A leaky bucket: each prediction moves this time on, so it runs ahead of the clock only under heavy traffic.
        self._drained_at = multiprocessing.RawValue(ctypes.c_double, -PREDICTING_SECONDS)

    def note_warm_worker(self) -> None:
        self._is_warm.value = True

    def worker_is_warm(self) -> bool:
        return self._is_warm.value

    def note_prediction(self) -> None:
        now = time.monotonic()
        self._drained_at.value = min(max(self._drained_at.value, now) + 1 / HEAVY_RATE, now + 2 * HEAVY_SECONDS)

    def traffic(self) -> Traffic:
        ahead = self._drained_at.value - time.monotonic()
        if ahead > HEAVY_SECONDS:
            return Traffic.HEAVY
        return Traffic.LIGHT if ahead > -PREDICTING_SECONDS else Traffic.NONE
