"""Counting what each version is sent. A request only leaves its rows here, and the flush counts them in bulk."""

import threading
from collections import defaultdict, deque
from datetime import UTC, date, datetime
from functools import reduce

import msgspec
import numpy as np

from tallywood.analysis.drift import tally
from tallywood.arrays import Floats
from tallywood.drift.reference import Tally
from tallywood.ensemble.model import Model

from ..backend import Backend
from ..serving import Served
from . import drift
from .traffic import Answered

CELLS_PER_FLUSH = 500_000
"""Past this many, ever fewer of a request's rows are kept, each standing for more: the cost grows as a logarithm."""
MOST_REQUESTS = 100_000
"""Only a flush that waits long for the database lets this many gather. The oldest then go uncounted."""
REQUESTS_AT_ONCE = 2_000
"""Joining their rows holds the GIL."""
DISAGREEMENT_ROWS, DISAGREEMENT_SCORES = 200, 100_000
"""The most that one flush asks of a version's members."""


class _Seen(msgspec.Struct, gc=False):
    served: Served
    matrix: Floats
    predicted: Floats
    weight: float


class DriftCounter:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._seen: deque[_Seen] = deque(maxlen=MOST_REQUESTS)
        self._cells = 0
        self._random = np.random.default_rng()
        self._unstored: dict[tuple[str, int, date], Tally] = {}
        self._flushing = threading.Lock()

    def see(self, answered: Answered) -> None:
        if answered.served.model.reference is None:
            return
        matrix, predicted, weight = answered.matrix, answered.predicted, 1.0
        self._cells = cells = self._cells + matrix.size + predicted.size
        if cells > CELLS_PER_FLUSH and len(matrix) > 1:
            kept = self._random.choice(len(matrix), len(matrix) * CELLS_PER_FLUSH // cells + 1, replace=False)
            matrix, predicted, weight = matrix[kept], predicted[kept], len(matrix) / len(kept)
        self._seen.append(_Seen(answered.served, matrix, predicted, weight))

    def flush(self) -> None:
        """Counts that the database does not take wait for the next flush."""
        with self._flushing:
            by_version, today, self._cells = defaultdict(list), datetime.now(UTC).date(), 0
            for _ in range(len(self._seen)):
                seen = self._seen.popleft()
                by_version[seen.served].append(seen)
            for served, requests in by_version.items():
                key = served.name, served.version, today
                self._unstored[key] = _count(served.model, requests).plus(self._unstored.get(key))
            if self._unstored:
                drift.add(self._backend, self._unstored)
                self._unstored = {}


def _count(model: Model, requests: list[_Seen]) -> Tally:
    parts = [requests[start : start + REQUESTS_AT_ONCE] for start in range(0, len(requests), REQUESTS_AT_ONCE)]
    scores_per_row = len(model.ensemble.members) * len(model.ensemble.base)
    sampled_rows = max(min(DISAGREEMENT_ROWS, DISAGREEMENT_SCORES // scores_per_row) // len(parts), 1)

    def count_part(part: list[_Seen]) -> Tally:
        matrices = [each.matrix for each in part]
        weights = np.repeat([each.weight for each in part], list(map(len, matrices)))
        predicted = np.concatenate([each.predicted for each in part])
        return tally(model, np.concatenate(matrices), predicted, weights, sampled_rows)

    return reduce(Tally.plus, map(count_part, parts))
