"""Parquet files."""

import base64
import binascii
import io
import re

import polars as pl

from tallywood.limits import Limits
from tallywood.tables.cells import Cells, check_shape, check_size, unreadable
from tallywood.tables.formats.frames import cells_of, named_columns
from tallywood.tables.values.dates import offset_minutes

_OFFSET_ZONE = re.compile(rb"(?<=\x06\0\0\0)[-+][0-9]{2}:(?!00)[0-9]{2}(?=\0)")
_STAND_INS = (b"Navajo", b"Poland", b"Israel", b"Turkey")
"""Zones whose names are as long as an offset."""


def read_parquet(data: bytes, limits: Limits) -> Cells:
    try:
        scan, offsets = _scan(data)
        check_shape(scan.select(pl.len()).collect().item(), len(scan.collect_schema()), limits)
        frame = scan.collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, binascii.Error) as error:
        raise unreadable("Parquet", error) from None
    check_size(sum(int(column.estimated_size()) for column in frame if column.dtype == pl.String), limits)
    return cells_of((name, _with_offset(column, offsets)) for name, column in named_columns(frame))


def _scan(data: bytes) -> tuple[pl.LazyFrame, dict[str, str]]:
    """Polars panics at a zone such as +05:30 in Arrow's schema, so a named one stands in. Gives their offsets too."""
    stored = pl.read_parquet_metadata(io.BytesIO(data)).get("ARROW:schema", "").encode()
    schema = base64.b64decode(stored)
    unused = (name for name in _STAND_INS if name not in schema)
    names = dict(zip(set(_OFFSET_ZONE.findall(schema)), unused, strict=False))
    if names:
        renamed = _OFFSET_ZONE.sub(lambda zone: names.get(zone[0], zone[0]), schema)
        data = base64.b64encode(renamed).join(data.rsplit(stored, 1))
    return pl.scan_parquet(io.BytesIO(data)), {name.decode(): offset.decode() for offset, name in names.items()}


def _with_offset(column: pl.Series, offsets: dict[str, str]) -> pl.Series:
    """Times under a stand-in, as text with their own offset."""
    offset = offsets.get(getattr(column.dtype, "time_zone", ""))
    if offset is None:
        return column
    clock = column.dt.convert_time_zone("UTC").dt.offset_by(f"{offset_minutes(offset)}m")
    return clock.dt.to_string(f"%Y-%m-%dT%H:%M:%S%.6f{offset}")
