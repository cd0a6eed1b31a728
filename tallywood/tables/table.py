"""A typed table, and the one Parquet file that stores it."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Self

import polars as pl
from pydantic import BaseModel

from tallywood.tables.columns import Column
from tallywood.tables.dates import iso_text

_METADATA_KEY = "tallywood"


class _Description(BaseModel):
    columns: list[Column]
    warnings: list[str]


@dataclass(frozen=True, eq=False)
class Table:
    frame: pl.DataFrame
    """Integers, floats, instants, Enum or boolean categories and strings. Missing is null, never NaN."""
    columns: list[Column]
    warnings: list[str]

    def __len__(self) -> int:
        return self.frame.height

    def values(self, name: str) -> pl.Series:
        """A column without its name, which Polars could take for a pattern."""
        return self.frame.get_column(name).alias("")

    def write(self, path: Path | IO[bytes]) -> None:
        description = _Description(columns=self.columns, warnings=self.warnings)
        metadata = {_METADATA_KEY: description.model_dump_json(exclude_defaults=True)}
        self.frame.write_parquet(path, compression="uncompressed", statistics=False, metadata=metadata)

    @classmethod
    def open(cls, source: Path | IO[bytes]) -> Self:
        data = source.read_bytes() if isinstance(source, Path) else source.read()
        description = _Description.model_validate_json(pl.read_parquet_metadata(data)[_METADATA_KEY])
        return cls(pl.read_parquet(data), description.columns, description.warnings)


def preview(source: Path | IO[bytes], offset: int, limit: int) -> list[dict[str, Any]]:
    """Some rows of a stored table, without decoding the others."""
    frame = pl.scan_parquet(source, glob=False).slice(min(offset, 2**31), limit).collect()
    names = frame.columns
    return [dict(zip(names, row, strict=True)) for row in zip(*map(_json_values, frame), strict=True)]


def _json_values(series: pl.Series) -> list[Any]:
    if series.dtype == pl.Datetime:
        return [None if instant is None else iso_text(instant) for instant in series.cast(pl.Int64)]
    # JSON has no infinity; as text it can be sent back for prediction.
    return [str(value) if value in (math.inf, -math.inf) else value for value in series.to_list()]
