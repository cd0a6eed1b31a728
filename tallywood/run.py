"""How a piece of training is carried out: its seed, its threads and where its progress goes."""

import hashlib
import itertools
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, Protocol, Self, TypeVar

import numpy as np
from numpy.random.bit_generator import ISeedSequence

Item = TypeVar("Item")
Result = TypeVar("Result")


@cache
def available_threads() -> int:
    """The cores that this process may use, within its container's quota."""
    from joblib import cpu_count  # Slow to import, and a prediction on one thread never asks.

    return int(cpu_count())


def in_threads(work: Callable[[Item], Result], items: Sequence[Item], threads: int) -> list[Result]:
    """Each item's result, in order. Threads help themselves to items: a future for each would cost a small tree."""
    if threads == 1 or len(items) < 2:
        return list(map(work, items))
    results: dict[int, Result] = {}
    waiting = iter(range(len(items)))

    def work_through() -> None:
        try:
            for index in waiting:
                results[index] = work(items[index])
        finally:
            list(waiting)  # After a failure, the other threads find nothing left.

    with ThreadPoolExecutor(threads) as pool:
        others = [pool.submit(work_through) for _ in range(min(threads, len(items)) - 1)]
        work_through()
        for other in others:
            other.result()
    return [results[index] for index in range(len(items))]


class Cluster(Protocol):
    """Other machines that take a run's independent pieces."""

    def map(self, work: Callable[[Item], Result], items: Sequence[Item]) -> Iterable[Result]: ...


class _HashedSeed(ISeedSequence):
    """NumPy's SeedSequence takes longer to make than a small tree takes to grow."""

    def __init__(self, *numbers: int) -> None:
        self._hash = hashlib.shake_128(" ".join(map(str, numbers)).encode())

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> np.ndarray:
        return np.frombuffer(self._hash.digest(n_words * np.dtype(dtype).itemsize), dtype)


def _ignore(fraction: float) -> None:
    pass


@dataclass(frozen=True)
class Run:
    seed: int = 0
    threads: int = field(default_factory=available_threads)
    progress: Callable[[float], None] = _ignore
    """Told the fraction done, from any thread. It may raise to end the run."""
    cluster: Cluster | None = None

    def random(self, *piece: int) -> np.random.Generator:
        """A piece's own random numbers, so the model does not depend on who runs the piece, or when."""
        return np.random.Generator(np.random.PCG64(_HashedSeed(self.seed, *piece)))  # type: ignore[arg-type]

    def seeds(self, pieces: range, stream: int) -> np.ndarray:
        """For kernels: the first state of each piece's random numbers."""
        return np.concatenate([_HashedSeed(self.seed, piece, stream).generate_state(1, np.uint64) for piece in pieces])

    def map(self, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Run independent pieces on the cluster or in threads."""
        done = itertools.count(1)

        def counted(result: Result) -> Result:
            self.progress(next(done) / len(items))
            return result

        if self.cluster:
            return list(map(counted, self.cluster.map(work, items)))
        return in_threads(lambda item: counted(work(item)), items, self.threads)

    def map_batches(self, work: Callable[[range], list[Result]], count: int, size: int) -> list[Result]:
        """As `map` over `range(count)`, for work that takes a range of pieces at a time."""
        batches = [range(start, min(start + size, count)) for start in range(0, count, size)]
        return [result for results in self.map(work, batches) for result in results]

    def part(self, start: float, end: float) -> Self:
        """The run of a stage that covers this stretch of the progress."""
        return replace(self, progress=lambda fraction: self.progress(start + fraction * (end - start)))
