"""X, y and sample_weight, read by scikit-learn's conventions."""

import warnings
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import issparse
from sklearn.preprocessing import LabelEncoder
from sklearn.utils import assert_all_finite, check_array, column_or_1d
from sklearn.utils.multiclass import type_of_target

from tallywood.arrays import Floats, Integers
from tallywood.errors import InvalidInput
from tallywood.tables.cells import Cells, no_rows
from tallywood.tables.encoding.readers import ModelColumn, TextReader
from tallywood.tables.encoding.schema import Schema
from tallywood.tables.formats.frames import array_name, cells_of, is_named, named_columns, pandas_factors
from tallywood.tables.infer import type_cells
from tallywood.tables.layout import distinct_names
from tallywood.tables.options import ReadOptions
from tallywood.tables.preparing.prepare import model_column
from tallywood.tables.table import Column
from tallywood.tables.values.categories import Coded, by_frequency
from tallywood.tables.values.spelling import Spelling


def as_table(rows: Any) -> Any:
    """A data frame as it is, and anything else as a two-dimensional array that is not empty."""
    is_plain = type(rows) is np.ndarray and rows.ndim == 2 and rows.size and rows.dtype.kind in "fiub"
    if is_plain or (is_named(rows) and not issparse(rows)):
        return rows
    if isinstance(rows, list | tuple) and np.asarray(rows).dtype.kind == "U":
        rows = np.array(rows, object)  # Or NumPy would write the numbers as text.
    array = check_array(rows, dtype=None, ensure_all_finite=False, input_name="X")
    if array.dtype == object and not {dict, list, set, tuple}.isdisjoint(map(type, array.flat)):
        raise TypeError("Each cell of the X argument must be a string, a number, a date or None.")
    return array


def read_features(table: Any) -> tuple[Schema, Floats, dict[str, list[str]]]:
    """Every column is used: the caller chose them. Also gives the cells of those that hold text."""
    if not is_named(table) and table.dtype.kind in "fb":
        columns = [ModelColumn(name=array_name(position), type="number") for position in range(table.shape[1])]
    else:
        columns, table = _type_columns(table)
    schema = Schema(columns=columns)
    texts = {each.name: TextReader(each.spelling) for each in columns if each.type == "text"}
    cells = {name: list(map(reader.text, table[name])) for name, reader in texts.items()}
    return schema, schema.encode_frame(table).matrix, cells


def _type_columns(table: Any) -> tuple[list[ModelColumn], Any]:
    """The columns, and the table to encode with them. Only text and dates need the scrutiny that an upload gets."""
    given = named_columns(table)
    if not given or not len(given[0][1]):
        raise no_rows()
    names, _ = distinct_names(name for name, _ in given)
    values = {name: column for name, (_, column) in zip(names, given, strict=True)}
    columns = {name: known for name in names if (known := _plain_column(name, values[name]))}
    cells = cells_of((name, values[name]) for name in names if name not in columns)
    if not cells.columns and (not is_named(table) or names == [name for name, _ in given]):
        return list(columns.values()), table

    described = []
    for name, series in list(cells.columns.items()):
        if name in cells.declared or series.dtype == pl.Boolean:
            spelling = Spelling(boolean=series.dtype == pl.Boolean)
            described.append(Column(name=name, type="category", missing=0, distinct=None, spelling=spelling))
            values[name] = cells.columns.pop(name)
    for column in described + _infer(cells, values):
        columns[column.name] = model_column(column, values[column.name])
    return [columns[name] for name in names], values


def _infer(cells: Cells, values: dict[str, Any]) -> list[Column]:
    """Describe these columns, and put their typed cells into `values`."""
    try:
        typed = type_cells(cells, ReadOptions(), count_measurements=False)
    except InvalidInput as error:
        detail = f"{error.detail} For an estimator, convert the column to a numeric, date or categorical dtype."
        raise InvalidInput(detail, error.code, error.faults) from None
    for warning in typed.warnings:
        warnings.warn(warning, stacklevel=2)
    values.update({column.name: typed.values(column.name) for column in typed.columns})
    return typed.columns


def _plain_column(name: str, column: Any) -> ModelColumn | None:
    """For numbers and pandas' categories of text, which are the bulk of most frames and need no conversion."""
    if _fits_floats(column):
        return ModelColumn(name=name, type="number")
    if hasattr(column, "iloc") and column.dtype == "category" and column.array.categories.inferred_type == "string":
        codes = column.array.codes
        counts = Coded(column.array.categories.tolist(), codes[codes >= 0]).counts()
        return ModelColumn(name=name, type="category", categories=[*by_frequency(counts)])
    return None


def _fits_floats(column: Any) -> bool:
    dtype = getattr(column, "dtype", None)
    if isinstance(dtype, pl.DataType):
        kind = "f" if dtype.is_float() else "i" if dtype.is_integer() else "O"
    else:
        kind = dtype.kind if isinstance(dtype, np.dtype) else "O"
    return kind == "f" or (kind in "iu" and -(2**53) <= int(column.min() or 0) <= int(column.max() or 0) <= 2**53)


def read_labels(labels: Any) -> tuple[np.ndarray, Integers]:
    """The sorted classes, and each row's place among them."""
    dtype = getattr(labels, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind in "biuU" and labels.ndim == 1:
        # These cannot be missing or fractions, and the checks below would outlast a small fit.
        return np.unique(labels, return_inverse=True)
    factors: tuple[Any, Integers] | None
    if isinstance(labels, pl.Series) and labels.dtype in (pl.String, pl.Categorical) and not labels.has_nulls():
        factors = Coded.of(labels)
    else:
        factors = pandas_factors(labels) if getattr(labels, "ndim", 0) == 1 else None
    if factors and len(labels) and factors[1].min() >= 0:
        # Sorting a few distinct texts is far quicker than sorting one for each row.
        used = np.bincount(factors[1], minlength=len(factors[0])) > 0
        classes, numbers = read_labels(np.asarray(factors[0])[used])
        return classes, numbers[np.cumsum(used) - 1][factors[1]]
    encoder = LabelEncoder()
    numbers = encoder.fit_transform(column_or_1d(labels, warn=True))
    classes = encoder.classes_
    if any(label is None or label != label for label in classes.tolist()):
        raise InvalidInput("Input y contains NaN or None. Drop the rows that have no label.", "invalid_target")
    kind = type_of_target(classes.tolist(), "y")
    if kind not in ("binary", "multiclass"):
        raise InvalidInput(
            f"Unknown label type: {kind}. Give text, whole numbers or booleans, or use a regressor.", "invalid_target"
        )
    return classes, numbers


def read_values(values: Any) -> Floats:
    """Durations are seconds, whatever unit they are stored in."""
    if (given := np.asarray(values)).dtype.kind == "m":
        values = given / np.timedelta64(1, "s")
    array = np.array(column_or_1d(values, dtype=np.float64, warn=True))
    assert_all_finite(array, input_name="y")
    return array


def read_weights(weights: Any, n_rows: int) -> Floats:
    if weights is None:
        return np.ones(n_rows)
    array = check_array(weights, dtype=np.float64, ensure_2d=False, copy=True, input_name="sample_weight")
    if array.shape != (n_rows,) or array.min() < 0 or not 0 < array.sum() < np.inf:
        raise InvalidInput(
            f"sample_weight must be {n_rows:,} numbers of 0 or more, one for each row, and not all zero.",
            "invalid_weights",
        )
    return array
