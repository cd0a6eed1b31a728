"""Parquet files."""

import base64
import binascii
import io
import re

import polars as pl

from tallywood.limits import Limits
from tallywood.tables.cells import Cells, check_shape, check_size, unreadable
from tallywood.tables.formats.frames import cells_of, named_columns

_OFFSET_ZONE = re.compile(rb"\x06\0\0\0[-+][0-9]{2}:(?!00)[0-9]{2}\0")


def read_parquet(data: bytes, limits: Limits) -> Cells:
    try:
        scan = _scan(data)
        check_shape(scan.select(pl.len()).collect().item(), len(scan.collect_schema()), limits)
        frame = scan.collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, binascii.Error) as error:
        raise unreadable("Parquet", error) from None
    check_size(sum(int(column.estimated_size()) for column in frame if column.dtype == pl.String), limits)
    return cells_of(named_columns(frame))


def _scan(data: bytes) -> pl.LazyFrame:
    """Polars panics at a zone such as +05:30 in Arrow's schema. Parquet's own schema has the same instants in UTC."""
    arrow_schema = pl.read_parquet_metadata(io.BytesIO(data)).get("ARROW:schema", "")
    if _OFFSET_ZONE.search(base64.b64decode(arrow_schema)):
        data = b"ARROW:unused".join(data.rsplit(b"ARROW:schema", 1))
    return pl.scan_parquet(io.BytesIO(data))
