"""Counting what each version is sent. A request only leaves its rows here, and the flush counts them in bulk."""

import threading
from collections import defaultdict, deque
from datetime import UTC, date, datetime

import msgspec
import numpy as np

from tallywood.analysis.drift import disagreement_sums, tally
from tallywood.arrays import Floats
from tallywood.drift.reference import Reference, Tally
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
                if reference := served.model.reference:
                    key = served.name, served.version, today
                    self._unstored[key] = _count(served.model, reference, requests).plus(self._unstored.get(key))
            if self._unstored:
                drift.add(self._backend, self._unstored)
                self._unstored = {}


def _count(model: Model, reference: Reference, requests: list[_Seen]) -> Tally:
    starts = range(0, len(requests), REQUESTS_AT_ONCE)
    total = None
    for start in starts:
        some = requests[start : start + REQUESTS_AT_ONCE]
        matrix = np.concatenate([each.matrix for each in some])
        predicted = np.concatenate([each.predicted for each in some])
        weights = np.repeat([each.weight for each in some], [len(each.matrix) for each in some])
        counted = tally(model, reference, matrix, predicted, weights)
        if reference.disagreement:
            counted = counted._replace(disagreement=_sampled_disagreement(model, matrix, len(starts)))
        total = counted.plus(total)
    assert total
    return total


def _sampled_disagreement(model: Model, matrix: Floats, n_parts: int) -> Floats:
    scores_per_row = len(model.ensemble.members) * len(model.ensemble.base)
    size = max(min(DISAGREEMENT_ROWS, DISAGREEMENT_SCORES // scores_per_row) // n_parts, 1)
    return disagreement_sums(model, matrix[np.random.default_rng().permutation(len(matrix))[:size]])
