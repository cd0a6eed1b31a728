"""Quick ways to read the usual data frames. Each gives None where only the general way, through Cells, is sure."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import polars as pl

from tallywood.tables.frames import column_names, pandas_factors
from tallywood.tables.readers import UNSEEN, CategoryReader, NumberReader, Reader

FEW_ROWS = 50
"""Up to here, reading row by row costs less than the calls for each column do."""
FEW_TEXTS = 4_000
"""Up to here, looking up each text costs less than having Polars find the distinct ones."""


def number_rows(frame: Any) -> np.ndarray | None:
    """A data frame or a mapping of arrays as one array, if it holds plain numbers alone."""
    if isinstance(frame, pl.DataFrame):
        is_plain = all(dtype in (pl.Float64, pl.Int64, pl.Float32) for dtype in set(map(type, frame.dtypes)))
        return frame.to_numpy(order="c") if is_plain else None
    if isinstance(frame, Mapping):
        is_plain = _shared_length(frame) is not None and _are_numbers(values.dtype for values in frame.values())
        return np.array([*frame.values()], np.float64).T if is_plain else None
    if len(frame) <= FEW_ROWS and _are_numbers([(rows := frame.to_numpy()).dtype]):
        return rows  # pandas takes ten times as long to list its types.
    return frame.to_numpy(np.float64) if _are_numbers(frame.dtypes.tolist()) else None


def few_records(frame: Any) -> list[dict[str, Any]] | None:
    """The rows of a short data frame or mapping of arrays."""
    n_rows = _shared_length(frame) if isinstance(frame, Mapping) else len(frame)
    if n_rows is None or n_rows > FEW_ROWS:
        return None
    rows: Iterable[Any]
    if isinstance(frame, Mapping):
        rows = zip(*(values.tolist() for values in frame.values()), strict=True)
    else:
        rows = frame.rows() if isinstance(frame, pl.DataFrame) else frame.to_numpy(object, na_value=None).tolist()
    names = column_names(frame)
    return [dict(zip(names, row, strict=True)) for row in rows]


def read_column(reader: Reader, values: Any) -> np.ndarray | None:
    """Plain numbers, with booleans among them as in any array, or categories that are all known."""
    if isinstance(reader, NumberReader) and reader.takes_floats:
        if isinstance(values, pl.Series):
            values = values.cast(pl.Int64) if values.dtype == pl.Boolean else values
            return values.to_numpy() if values.dtype in (pl.Float64, pl.Int64, pl.Float32) else None
        return np.asarray(values) if _are_numbers([getattr(values, "dtype", None)]) and values.ndim == 1 else None
    if not isinstance(reader, CategoryReader):
        return None
    if factors := pandas_factors(values):
        distinct, places = factors
        codes = np.array([*reader.texts(distinct.tolist()), math.nan]).take(places)
    elif isinstance(values, pl.Series) and len(values) <= FEW_TEXTS and values.dtype in (pl.String, pl.Categorical):
        codes = np.array(reader.texts(values.to_list()))
    else:
        return None
    return None if UNSEEN in codes else codes


def _are_numbers(dtypes: Iterable[Any]) -> bool:
    return all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in dtypes)


def _shared_length(columns: Mapping[str, Any]) -> int | None:
    """None unless all are flat NumPy arrays of one length, and not of times, which `tolist` can strip of their unit."""
    lengths = {
        len(each) if isinstance(each, np.ndarray) and each.ndim == 1 and each.dtype.kind not in "mM" else None
        for each in columns.values()
    }
    return lengths.pop() if len(lengths) == 1 else None
