"""What a server's API processes and its worker tell each other, through shared memory."""

import ctypes
import multiprocessing
import time

PREDICTING_SECONDS = 10
"""How long after a prediction more are expected."""


class Pulse:
    def __init__(self) -> None:
        self._is_warm = multiprocessing.RawValue(ctypes.c_bool, False)
        self._predicting_until = multiprocessing.RawValue(ctypes.c_double, 0)

    def note_warm_worker(self) -> None:
        self._is_warm.value = True

    def worker_is_warm(self) -> bool:
        return self._is_warm.value

    def note_prediction(self) -> None:
        self._predicting_until.value = time.monotonic() + PREDICTING_SECONDS

    def is_predicting(self) -> bool:
        return time.monotonic() < self._predicting_until.value
