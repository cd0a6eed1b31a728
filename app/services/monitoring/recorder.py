"""Writing the prediction log. A request only leaves a receipt; a flush turns the receipts into a segment."""

import hashlib
import logging
import threading
from collections import defaultdict, deque
from collections.abc import Sequence
from datetime import datetime
from functools import partial
from typing import Any

import msgspec
import numpy as np
import polars as pl
from prometheus_client import Counter
from sqlalchemy import select
from sqlalchemy.orm import Session

from tallywood.ensemble.answers import plain_predictions

from ...models import ErasureRow
from ...problems import as_problem
from .. import history
from ..backend import Backend
from ..serving import Served
from . import segments
from .traffic import Answered, Receipt

log = logging.getLogger(__name__)

MOST_WAITING_BYTES = 256 * 2**20
BYTES_PER_REQUEST, BYTES_PER_ROW, BYTES_PER_BODY_BYTE = 1_000, 100, 4
"""Roughly what a receipt holds on to."""
ENCODER = msgspec.json.Encoder()

WRITTEN = Counter("tallywood_log_written", "Predictions stored in a log.", registry=None)
DROPPED = Counter("tallywood_log_dropped", "Predictions that a log should have, and lacks.", ["reason"], registry=None)

Noted = tuple[Receipt, Answered]


class Recorder:
    """What cannot be stored is dropped and counted, so that a crash never finds more than a few seconds unwritten."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._waiting: deque[Answered] = deque()
        # One is raised only by the event loop and the other only under the lock, so neither loses an update.
        self._bytes_seen = self._bytes_flushed = 0
        self._flushing = threading.Lock()
        self._overflowed, self._unwritten = DROPPED.labels("overflow"), DROPPED.labels("write_failed")

    def see(self, answered: Answered) -> None:
        if (receipt := answered.receipt) is None:
            return
        size, held = _size(answered, receipt), self._bytes_seen - self._bytes_flushed
        if held and held + size > MOST_WAITING_BYTES:
            self._overflowed.inc(len(receipt.ids))
        else:
            self._bytes_seen += size
            self._waiting.append(answered)

    def flush(self) -> None:
        """Calls that read the log flush first, so that they see all that this process has answered."""
        with self._flushing:
            batches: dict[str, dict[Served, list[Noted]]] = defaultdict(lambda: defaultdict(list))
            size = 0
            for _ in range(len(self._waiting)):
                answered = self._waiting.popleft()
                if receipt := answered.receipt:
                    batches[receipt.log][answered.served].append((receipt, answered))
                    size += _size(answered, receipt)
            for log_id, batch in batches.items():
                self._store_or_drop(log_id, batch)
            self._bytes_flushed += size

    def _store_or_drop(self, log_id: str, batch: dict[Served, list[Noted]]) -> None:
        count = sum(len(receipt.ids) for noted in batch.values() for receipt, _ in noted)
        try:
            entries = pl.concat(_entries(served, noted) for served, noted in batch.items())
            segments.retrying(partial(self._store, log_id, entries))
        except Exception as error:
            self._unwritten.inc(count)
            log.warning("The log lost %d predictions. %s", count, as_problem(error).detail)
        else:
            WRITTEN.inc(count)

    def _store(self, log_id: str, entries: pl.DataFrame) -> None:
        def require_no_more_erasures(session: Session) -> None:
            if _erasures(session, earliest) != erasures:
                raise segments.Stale.create()

        earliest = entries.select(pl.min("time")).item()
        with self._backend.database.read() as session:
            erasures = _erasures(session, earliest)
            keys = {digest: history.key_id(session, digest) for digest in entries["key"].drop_nulls().unique()}
        entries = entries.with_columns(pl.col("key").replace(keys))
        if erasures:
            erased_at = pl.Series([erasures.get(erasure_digest(log_id, each)) for each in entries["id"]])
            entries = entries.filter((entries["time"] > erased_at.cast(segments.INSTANT)).fill_null(True))
        segments.store(self._backend, log_id, "predictions", entries, require_no_more_erasures)


def erasure_digest(log_id: str, entry_id: str) -> str:
    return hashlib.sha256(f"{log_id} {entry_id}".encode()).hexdigest()


def _erasures(session: Session, since: datetime) -> dict[str, datetime]:
    recent = select(ErasureRow.digest, ErasureRow.erased_at).where(ErasureRow.erased_at >= since)
    return dict(session.execute(recent).all())


def _size(answered: Answered, receipt: Receipt) -> int:
    arrays = answered.matrix.nbytes + answered.predicted.nbytes
    return BYTES_PER_REQUEST + BYTES_PER_ROW * len(receipt.ids) + BYTES_PER_BODY_BYTE * receipt.body_bytes + arrays


def _entries(served: Served, noted: Sequence[Noted]) -> pl.DataFrame:
    """A line for each prediction."""
    receipts, predicted = [receipt for receipt, _ in noted], [answered.predicted for _, answered in noted]
    requests = pl.DataFrame(
        [
            pl.Series("time", [each.nanoseconds // 1_000 for each in receipts], pl.Int64).cast(segments.INSTANT),
            pl.Series("key", [each.key for each in receipts], pl.String),
            pl.Series("trial", [each.trial for each in receipts], pl.String),
            pl.Series("draw", [each.draw for each in receipts], pl.Int64),
            pl.Series("reading", [each.reading for each in receipts], pl.String),
        ]
    )
    answers = plain_predictions(served.model, np.concatenate(predicted))
    rows = [row for each in receipts for row in _encoded_rows(each)]
    return requests[np.repeat(np.arange(len(receipts)), list(map(len, predicted)))].with_columns(
        id=pl.Series([entry_id for each in receipts for entry_id in each.ids], dtype=pl.String),
        version=pl.lit(served.version, pl.Int32),
        answer=pl.Series([ENCODER.encode(answer) for answer in answers], dtype=pl.Binary).cast(pl.String),
        exposure=_exposures(served.model.schema.exposure_feature, noted),
        row=pl.Series(rows, dtype=pl.Binary).cast(pl.String),
    )


def _exposures(feature: int | None, noted: Sequence[Noted]) -> pl.Series | pl.Expr:
    """The baselines need them. They are cells, so they are kept only where rows are."""
    if feature is None:
        return pl.lit(None, pl.Float64)
    parts = [
        np.full(len(receipt.ids), np.nan) if receipt.rows is None else answered.matrix[:, feature]
        for receipt, answered in noted
    ]
    return pl.Series(np.concatenate(parts), dtype=pl.Float64, nan_to_null=True)


def _encoded_rows(receipt: Receipt) -> list[Any]:
    return [None] * len(receipt.ids) if receipt.rows is None else [ENCODER.encode(row) for row in receipt.rows]
