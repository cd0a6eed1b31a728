"""Small predictions that arrive together go through their model together, which costs little more than one."""

import asyncio
from collections.abc import Callable
from typing import Any

import numpy as np

from tallywood.arrays import Floats
from tallywood.ensemble.model import Model

LONE_CALLS = 30
"""Gathering costs a lone caller a fifth of its time. After a batch of one, this many calls go straight through."""

Work = Callable[[Model, Floats], Any]
"""Gives a list or an array with an item for each row, whatever other rows come with it."""


class Batcher:
    """A batch is what one turn of the event loop brings, so no request waits for others to arrive."""

    def __init__(self, work: Work) -> None:
        self._work = work
        self._waiting: dict[Model, dict[asyncio.Future[Any], Floats]] = {}
        self._lone_calls_left = 0

    async def run(self, model: Model, matrix: Floats) -> Any:
        if self._lone_calls_left:
            self._lone_calls_left -= 1
            return self._work(model, matrix)
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._run_waiting)
        future = loop.create_future()
        self._waiting.setdefault(model, {})[future] = matrix
        return await future

    def _run_waiting(self) -> None:
        waiting, self._waiting = self._waiting, {}
        self._lone_calls_left = LONE_CALLS if max(map(len, waiting.values())) == 1 else 0
        for model, batch in waiting.items():
            self._run_batch(model, {future: matrix for future, matrix in batch.items() if not future.cancelled()})

    def _run_batch(self, model: Model, batch: dict[asyncio.Future[Any], Floats]) -> None:
        try:
            results = self._work(model, np.concatenate(list(batch.values())))
        except Exception as error:
            for future in batch:
                future.set_exception(error)
            return
        start = 0
        for future, matrix in batch.items():
            future.set_result(results[start : start + len(matrix)])
            start += len(matrix)
