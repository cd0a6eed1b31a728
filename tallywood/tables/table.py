"""A typed table, what is known about each of its columns, and the one Parquet file that stores it."""

import heapq
import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Self

import numpy as np
import polars as pl
from pydantic import BaseModel, Field

from tallywood.tables.options import ColumnType
from tallywood.tables.values.categories import Category
from tallywood.tables.values.dates import iso_text
from tallywood.tables.values.detect import FEW_VALUES
from tallywood.tables.values.spelling import Spelling

_COMMONEST = 5
_NEARLY_ALL = 0.9
_PHRASE = re.compile(r"\b[^\W\d_]{2,}\b.*\s.*\b[^\W\d_]{2,}\b|[\u0e00-\u0e7f\u3040-\u9fff]{4}", re.DOTALL)
"""Two words, or a run of a script that puts no space between them."""
_ID_NAME = re.compile(
    r"(?i:(?:^|[\W_])(?:id|uuid|guid)$|^id[\W_]"
    r"|^(?:index|idx|row|row.?(?:names?|num|number)|no\.?|#|unnamed: 0|__index_level_0__)$"
    r"|^(?:row|user|customer|order|record|passenger|patient)id$)|[a-z](?:Id|ID)$"
)


class Frequency(BaseModel):
    value: Category
    count: int


class Column(BaseModel):
    name: str
    type: ColumnType
    missing: int = Field(description="How many rows have no value.")
    distinct: int | None = Field(description="How many values differ; only an array's measurements go uncounted.")
    minimum: int | float | str | None = Field(default=None, description="The lowest finite number or date.")
    maximum: int | float | str | None = Field(default=None, description="The highest finite number or date.")
    commonest: list[Frequency] = []
    whole: bool = Field(default=False, description="Whether every value is a whole number.")
    identifier: bool = Field(default=False, description="Whether it only names rows, so training leaves it out.")
    spelling: Spelling = Spelling()


def has_words(texts: Sequence[str]) -> bool:
    """Whether many of these are phrases, and not codes or single names."""
    distinct = set(texts)
    return 3 * sum(_PHRASE.search(text[:200]) is not None for text in distinct) > len(distinct)


def names_rows(name: str, texts: pl.Series) -> bool:
    """Whether a column of text holds IDs."""
    present = texts.drop_nulls()
    sample = present.gather_every(max(1, len(present) // 200)).to_list()
    if is_id_name(name) or not has_words(sample):
        return True
    return _differ_only_in_numbers(sample) and present.n_unique() > _NEARLY_ALL * len(present)


def _differ_only_in_numbers(texts: Sequence[str]) -> bool:
    """As "Order no 17" and "new scans/0017.png" do from the next."""
    distinct = {text[:200] for text in texts}
    wordings = Counter(" ".join(filter(str.isalpha, re.findall(r"[^\W_]+", text))) for text in distinct)
    return len(distinct) > FEW_VALUES and max(wordings.values()) > _NEARLY_ALL * len(distinct)


def is_id_name(name: str) -> bool:
    return _ID_NAME.search(name) is not None


def describe_numbers(name: str, series: pl.Series, spelling: Spelling, count_measurements: bool) -> Column:
    column = Column(name=name, type="number", missing=series.null_count(), distinct=None, spelling=spelling)
    if not count_measurements and _is_measurement(series):
        return column
    values = _present(series)
    column.distinct = count_distinct(values)
    finite = values[np.isfinite(values)] if np.isinf(values).any() else values
    if len(finite):
        column.minimum, column.maximum = finite.min().item(), finite.max().item()
        column.whole = len(finite) == len(values) and _is_whole(values[:1000]) and _is_whole(values)
    # An unnamed first column that counts the rows is the index that pandas and R write.
    counts_rows = name == "column_1" and column.minimum in (0, 1) and column.distinct > FEW_VALUES
    column.identifier = column.whole and column.distinct == len(series) > 2 and (is_id_name(name) or counts_rows)
    return column


def describe_instants(name: str, series: pl.Series, spelling: Spelling) -> Column:
    values = _present(series.cast(pl.Int64))
    distinct = count_distinct(values)
    column = Column(name=name, type="datetime", missing=series.null_count(), distinct=distinct, spelling=spelling)
    if distinct:
        column.minimum, column.maximum = iso_text(int(values.min())), iso_text(int(values.max()))
    return column


def describe_categories(name: str, n_rows: int, counts: dict[str, int], spelling: Spelling) -> Column:
    commonest = heapq.nsmallest(_COMMONEST, counts, key=lambda text: (-counts[text], text))
    return Column(
        name=name,
        type="category",
        missing=n_rows - sum(counts.values()),
        distinct=len(counts),
        commonest=[
            Frequency(value=text == "true" if spelling.boolean else text, count=counts[text]) for text in commonest
        ],
        spelling=spelling,
    )


def count_distinct(values: np.ndarray) -> int:
    """None of the values may be NaN. A sort takes half the time of Polars' hashing."""
    ordered = np.sort(values.astype(np.promote_types(values.dtype, np.int32), copy=False))
    return int(np.count_nonzero(ordered[1:] != ordered[:-1])) + (len(values) > 0)


def _present(series: pl.Series) -> np.ndarray:
    return (series.drop_nulls() if series.has_nulls() else series).to_numpy()


def _is_whole(values: np.ndarray) -> bool:
    return values.dtype.kind != "f" or bool((values == np.floor(values)).all())


def _is_measurement(series: pl.Series) -> bool:
    """Whether the first rows already show many values with fractions."""
    head = series.head(200).to_numpy()
    return len(np.unique(head[head > np.floor(head)])) > FEW_VALUES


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
    return [dict(zip(names, row, strict=True)) for row in zip(*map(json_values, frame), strict=True)]


def json_values(series: pl.Series) -> list[Any]:
    if series.dtype == pl.Datetime:
        return [None if instant is None else iso_text(instant) for instant in series.cast(pl.Int64)]
    # JSON has no infinity; as text it can be sent back for prediction.
    return [str(value) if value in (math.inf, -math.inf) else value for value in series.to_list()]
