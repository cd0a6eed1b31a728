"""Time and quality, measured the same way for everyone."""

import math
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from benchmarks.contender import Contender
from tallywood.tables.examples import Examples

ROUNDS = 5
PATIENCE = 0.8
"""Seconds after which a race starts no further round."""
CLOSE = 1.5
"""A peer that takes this many times as long as the fastest is not run again."""


class Quality(NamedTuple):
    accuracy: float = math.nan
    """Percent."""
    log_loss: float = math.nan
    rmse: float | None = None


class Result(NamedTuple):
    seconds: float
    quality: Quality


def quality(contender: Contender, test: Examples) -> Quality:
    scores = contender.scores(test.matrix)
    if not test.n_classes:
        return Quality(rmse=float(np.sqrt(np.mean((scores[:, 0] - test.target) ** 2))))
    chances = scores[np.arange(len(test)), test.target.astype(int)].clip(1e-15)
    return Quality(100 * float(np.mean(scores.argmax(axis=1) == test.target)), float(-np.log(chances).mean()))


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def race(runners: Sequence[Callable[[], float]]) -> list[float]:
    """Each runner's least seconds. The first is Tallywood, which gets as many turns as its closest peer."""
    best = [math.inf] * len(runners)
    running, spent = list(range(len(runners))), 0.0
    for _ in range(ROUNDS):
        latest = {}
        for index in running:
            # The previous library's idle threads spin for a moment before they sleep.
            time.sleep(0.01)
            latest[index] = runners[index]()
            best[index] = min(best[index], latest[index])
        running = [index for index in running if not index or best[index] <= CLOSE * min(best[1:])]
        spent += sum(latest[index] for index in running)
        if spent > PATIENCE:
            break
    return best
