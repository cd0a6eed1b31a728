"""Time, memory and quality, measured the same way for everyone."""

import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np

from benchmarks.contender import Contender
from benchmarks.results import Quality, Score
from tallywood.tables.preparing.examples import Examples

ROUNDS = 5
PATIENCE = 0.8
"""Seconds after which a race starts no further round."""
CLOSE = 1.5
"""A peer that takes this many times as long as the fastest is not run again."""
CALL_PATIENCE = 0.2
"""Seconds after which one call is not repeated."""

Work = Callable[[], object]


def quality(contender: Contender, test: Examples) -> Quality:
    scores = contender.scores(test.matrix)
    if not test.n_classes:
        return Quality(rmse=float(np.sqrt(np.mean((scores[:, 0] - test.target) ** 2))))
    chances = scores[np.arange(len(test)), test.target.astype(int)].clip(1e-15)
    return Quality(100 * float(np.mean(scores.argmax(axis=1) == test.target)), float(-np.log(chances).mean()))


def timed(work: Work) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def least(work: Work) -> float:
    """The seconds of the best call. The first may have to load something, so it is never the only one."""
    best, spent = timed(work), 0.0
    while spent < CALL_PATIENCE:
        latest = timed(work)
        best, spent = min(best, latest), spent + latest
    return best


def score(work: Work) -> Score | str:
    """The best call's, unless the work needs a peer that is not there."""
    try:
        return Score(least(work))
    except ModuleNotFoundError:
        return "not installed"


def race(runners: Sequence[Callable[[], float]], patience: float = PATIENCE) -> list[float]:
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
        if spent > patience:
            break
    return best


def watched(work: Work, memory: Callable[[], int], every: float) -> tuple[float, int]:
    """The seconds that the work takes, and the most memory seen meanwhile."""
    with ThreadPoolExecutor(1) as pool:
        peak, running = memory(), pool.submit(timed, work)
        while wait([running], every).not_done:
            peak = max(peak, memory())
    return running.result(), max(peak, memory())
