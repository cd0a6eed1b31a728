"""Tables that come with types of their own: data frames and arrays."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import polars as pl

from tallywood.arrays import Integers
from tallywood.errors import InvalidInput
from tallywood.tables.cells import Cells
from tallywood.tables.formats.json import series_of
from tallywood.tables.layout import distinct_names
from tallywood.tables.messages import quote
from tallywood.tables.values.convert import as_text

_FEW_ROWS = 50
"""Up to here, reading row by row costs less than the calls for each column do: for one row, a tenth as much."""
_PERIOD_STEPS = {
    "Y": (1, "Y", 0),
    "A": (1, "Y", 0),
    "Q": (3, "M", 0),
    "M": (1, "M", 0),
    "W": (7, "D", -10),
    "D": (1, "D", 0),
    "h": (1, "h", 0),
    "H": (1, "h", 0),
}
"""By frequency: its length, in which of NumPy's units, and where its period 0 starts. Weeks start on Monday."""
_FREQUENCY = re.compile(rf'"freq": ?"([{"".join(_PERIOD_STEPS)}])["-]')
_POLARS_NUMBERS = {pl.Float64, pl.Float32, pl.Int64}


def array_name(position: int) -> str:
    return f"x{position}"


def is_named(frame: Any) -> bool:
    return isinstance(frame, Mapping) or hasattr(frame, "columns")


def as_rows(frame: Any) -> np.ndarray:
    """An array or nested lists as a two-dimensional array."""
    array = frame if isinstance(frame, np.ndarray) else np.array(frame, dtype=object)
    if array.ndim != 2:
        raise InvalidInput(f"Expected rows and columns, but the array's shape is {array.shape}. Reshape it to 2D.")
    return np.asarray(array)


def column_names(frame: Any) -> list[Any]:
    """Of a data frame or a mapping of arrays, as they are."""
    if isinstance(frame, pl.DataFrame):
        return frame.columns
    return list(frame) if isinstance(frame, Mapping) else frame.columns.tolist()


def named_columns(frame: Any) -> list[tuple[str, Any]]:
    """The columns of a Polars or pandas frame, a mapping of arrays, or a 2D array (x0, x1, ...)."""
    if isinstance(frame, pl.DataFrame):
        return [(column.name, column) for column in frame]
    if is_named(frame):
        return [(str(name), column) for name, column in frame.items()]
    rows = as_rows(frame)
    columns = np.empty(rows.shape[::-1], dtype=rows.dtype)
    # Transposing a block of rows at a time stays in cache.
    for start in range(0, len(rows), 512):
        columns[:, start : start + 512] = rows[start : start + 512].T
    return [(array_name(position), column) for position, column in enumerate(columns)]


def cells_of(columns: Iterable[tuple[str, Any]]) -> Cells:
    given = list(columns)
    names, warnings = distinct_names(name for name, _ in given)
    cells = Cells({}, warnings=warnings, has_strings=True)
    for name, (_, values) in zip(names, given, strict=True):
        series = _as_series(name, values).alias("")
        if isinstance(series.dtype, pl.Categorical | pl.Enum) or str(getattr(values, "dtype", "")) == "category":
            cells.declared[name] = "category"
        cells.columns[name] = _plain(name, series)
        if (meaning := series if series.dtype == pl.Duration else _pandas_periods(series)) is not None:
            cells.meanings[name] = meaning
        if len(series) != len(cells):
            raise InvalidInput(
                f"Column {quote(name)} has {len(series):,} values and the first column has {len(cells):,}. "
                "Give every column the same length."
            )
    return cells


def pandas_factors(values: Any) -> tuple[Any, Integers] | None:
    """For a pandas column of categories or strings: its distinct values, and each row's place there, or −1."""
    kind = getattr(values.dtype, "name", None) if hasattr(values, "iloc") else None
    if kind == "category":
        return values.array.categories, values.array.codes
    if kind in ("str", "string"):
        codes, distinct = values.array.factorize()
        return np.asarray(distinct), codes
    return None


def _as_series(name: str, values: Any) -> pl.Series:
    if isinstance(values, pl.Series):
        return values
    if factors := pandas_factors(values):
        texts = as_text(_as_series(name, factors[0]))
        if values.dtype.name == "category":
            texts = texts.cast(pl.Enum(texts.unique(maintain_order=True)))
        return texts.extend_constant(None, 1).gather(factors[1])
    if hasattr(values, "isna") and not (isinstance(values.dtype, np.dtype) and values.dtype != object):
        # pandas has several kinds of missing value, and Polars would need PyArrow for these columns.
        values = values.astype(object).to_numpy(dtype=object, na_value=None)
    array = np.array(values, dtype=object) if isinstance(values, list | tuple) else np.asarray(values)
    if array.ndim != 1 or array.dtype.kind in "cV":
        raise InvalidInput(f"Column {quote(name)} must hold one real number, text or date per row.")
    if array.dtype.kind == "M":
        return pl.Series(array.astype("datetime64[us]"))
    if array.dtype.kind == "m":
        return pl.Series(array.astype("timedelta64[us]"))
    if array.dtype.kind == "f":
        return pl.Series(array.astype(np.float64, copy=False))
    if array.dtype.kind in "biu":
        return pl.Series(array.astype(array.dtype.newbyteorder("="), copy=False))
    items = array.tolist()
    if any(issubclass(kind, np.generic | bytes) for kind in set(map(type, items))):
        items = [_python_value(item) for item in items]
    return series_of(items)


def _pandas_periods(series: pl.Series) -> pl.Series | None:
    """The start of each, if these are periods as pandas stores them in Parquet: counted from 1970."""
    if not isinstance(series.dtype, pl.BaseExtension) or series.dtype.ext_name() != "pandas.period":
        return None
    frequency = _FREQUENCY.search(series.dtype.ext_metadata() or "")
    if frequency is None or series.ext.storage().dtype != pl.Int64:
        return None
    step, unit, shift = _PERIOD_STEPS[frequency[1]]
    counts = series.ext.storage()
    starts = (counts.fill_null(0).to_numpy() * step + shift).view(f"datetime64[{unit}]").astype("datetime64[us]")
    return pl.Series(starts).set(counts.is_null(), None)


def _python_value(item: Any) -> Any:
    if isinstance(item, bytes):
        return item.decode(errors="replace")
    return item.item() if isinstance(item, np.number | np.bool_) else item


def _plain(name: str, series: pl.Series) -> pl.Series:
    """As text, coded text, booleans, integers that fit 64 bits, 64-bit floats or instants."""
    if isinstance(series.dtype, pl.BaseExtension):
        series = series.ext.storage()
    dtype = series.dtype
    if dtype.is_nested() or dtype in (pl.Binary, pl.Object):
        raise InvalidInput(
            f"Column {quote(name)} holds {dtype.base_type()} values. "
            "Drop it, or give each nested value a column of its own.",
            "nested_value",
        )
    if dtype == pl.Duration:
        return series.dt.total_microseconds() / 1e6
    if dtype in (pl.Date, pl.Datetime):
        return series.dt.cast_time_unit("us") if dtype == pl.Datetime else series.cast(pl.Datetime("us"))
    if dtype.is_integer() or (isinstance(dtype, pl.Decimal) and dtype.scale == 0):
        narrow = series.cast(pl.Int64, strict=False)
        # As floats, neighbouring IDs would merge.
        return narrow if narrow.null_count() == series.null_count() else series.cast(pl.String)
    if dtype.is_numeric():
        return series.cast(pl.Float64)
    return series if dtype in (pl.Boolean, pl.Enum) else series.cast(pl.String)


def few_records(frame: Any) -> list[dict[str, Any]] | None:
    """The rows of a short data frame or mapping of arrays."""
    n_rows = _shared_length(frame) if isinstance(frame, Mapping) else len(frame)
    if n_rows is None or n_rows > _FEW_ROWS:
        return None
    rows: Iterable[Any]
    if isinstance(frame, Mapping):
        rows = zip(*(values.tolist() for values in frame.values()), strict=True)
    else:
        rows = frame.rows() if isinstance(frame, pl.DataFrame) else frame.to_numpy(object, na_value=None).tolist()
    names = column_names(frame)
    return [dict(zip(names, row, strict=True)) for row in rows]


def _shared_length(columns: Mapping[str, Any]) -> int | None:
    """None unless all are flat NumPy arrays of one length, and not of times, which `tolist` can strip of their unit."""
    lengths = {
        len(each) if isinstance(each, np.ndarray) and each.ndim == 1 and each.dtype.kind not in "mM" else None
        for each in columns.values()
    }
    return lengths.pop() if len(lengths) == 1 else None


def number_rows(frame: Any) -> np.ndarray | None:
    """A data frame as one array, if it holds plain numbers alone."""
    if isinstance(frame, pl.DataFrame):
        return frame.to_numpy(order="c") if set(map(type, frame.dtypes)) <= _POLARS_NUMBERS else None
    if isinstance(frame, Mapping):
        return None
    if len(frame) <= _FEW_ROWS and _is_numeric((rows := frame.to_numpy()).dtype):
        return rows  # pandas takes ten times as long to list its types.
    return frame.to_numpy(np.float64) if all(map(_is_numeric, frame.dtypes.tolist())) else None


def number_column(values: Any) -> np.ndarray | None:
    """A column as an array, if it holds plain numbers, or booleans as any array may."""
    if isinstance(values, pl.Series):
        values = values.cast(pl.Int64) if values.dtype == pl.Boolean else values
        return values.to_numpy() if type(values.dtype) in _POLARS_NUMBERS else None
    return np.asarray(values) if _is_numeric(getattr(values, "dtype", None)) and values.ndim == 1 else None


def _is_numeric(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "fiub"
