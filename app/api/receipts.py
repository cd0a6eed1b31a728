"""What the prediction routes share for a model with a log or a challenger: who answers, and the ids of the answers."""

import hashlib
import random
import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import msgspec
from starlette.types import Scope

from tallywood.tables.messages import quote

from ..problems import Invalid
from ..services.directory import DEFAULT_ALIAS, Log
from ..services.history import CALLER
from ..services.monitoring.traffic import Receipt
from ..services.runtime import Runtime
from ..services.serving import Served
from .bodies import header

ROUTING_HEADER = b"x-routing-key"
DRAW_BITS = 56
LONGEST_ID = 200
ID = re.compile(rf"(?!\s|\.\.?\Z)[^\x00-\x1f]{{1,{LONGEST_ID}}}(?<![\s/])")
"""What survives both a URL's path and a cell of CSV."""
LOG_IS_OFF = "The model's log is off, so the ids were not kept."

_random_bits = random.Random().getrandbits


class Keeper(msgspec.Struct, gc=False):
    """Makes the receipt of one request."""

    log: Log
    key: str | None
    trial: str | None
    draw: int | None

    def receipt(
        self,
        own_ids: Sequence[Any] | None,
        n_rows: int,
        rows: Iterable[Any],
        body_bytes: int,
        reading: str | None = None,
    ) -> Receipt:
        """`rows` is read later, and only if the log keeps rows."""
        if own_ids is None:
            ids = ["%032x" % _random_bits(128) for _ in range(n_rows)]  # noqa: UP031 - the quickest way
        elif len(own_ids) != n_rows:
            raise Invalid(f"There are {len(own_ids):,} ids for {n_rows:,} rows. Send one for each row.", "invalid_id")
        else:
            ids = checked_ids(own_ids)
        kept = (rows, body_bytes, reading) if self.log.keeps_rows else (None, 0, None)
        return Receipt(self.log.id, time.time_ns(), self.key, self.trial, self.draw, ids, *kept)


async def assign(runtime: Runtime, scope: Scope, name: str, reference: str | None) -> tuple[Served, Keeper | None]:
    """The version that answers this request, and its keeper if the log is on."""
    served = await runtime.served(name, reference)
    versions = runtime.directory.snapshot.models.get(name)
    if versions is None or not (versions.log or versions.trials):
        return served, None
    draw = None
    if trial := versions.trials.get(reference or DEFAULT_ALIAS):
        draw = _draw(header(scope, ROUTING_HEADER), name)
        number = trial.challenger if draw < trial.share * 2**DRAW_BITS else trial.champion
        served = await runtime.served(name, str(number))
    return served, versions.log and Keeper(versions.log, CALLER.get(), trial and str(trial), draw)


def _draw(routing_key: bytes, name: str) -> int:
    """A key's draw is the same in every process, so a larger share only ever adds keys to the challenger's side."""
    if not routing_key:
        return _random_bits(DRAW_BITS)
    return int.from_bytes(hashlib.blake2b(b"%s %s" % (name.encode(), routing_key), digest_size=DRAW_BITS // 8).digest())


def checked_ids(sent: Iterable[Any]) -> list[str]:
    """As text. A whole number stands for its digits."""
    ids = [str(each) if type(each) is int else each for each in sent]
    for number, each in enumerate(ids):
        if type(each) is not str or not ID.fullmatch(each):
            fault = "the id is missing" if each in (None, "") else f"{quote(each)} is no id"
            raise Invalid(
                f"Row {number}: {fault}. Send a whole number, or text of 1 to {LONGEST_ID} characters "
                "with no control characters, no space at either end and no `/` at its end.",
                "invalid_id",
            )
    return ids


def as_records(columns: Mapping[str, Iterable[Any]]) -> Iterator[dict[str, Any]]:
    return (dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True))
