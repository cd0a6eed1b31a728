"""The tables: files in the data folder, or generated shapes."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks.options import Options
from tallywood.arrays import Integers
from tallywood.limits import Limits
from tallywood.tables.options import ReadOptions
from tallywood.tables.preparing.examples import Examples
from tallywood.tables.preparing.prepare import Prepared, prepare
from tallywood.tables.preparing.roles import Roles, Task
from tallywood.tables.read import read_table, table_from_frame
from tallywood.tables.table import Table

TABLES, PAPER = "tables/*.csv.gz", "paper/*.arff"
TASKS: dict[str, Task] = {"wine_quality": "regression", "100_classes": "classification"}
"""Where the target's values alone suggest the other task."""


class Shape(NamedTuple):
    rows: int
    columns: int
    classes: int = 2
    categories: int = 0
    """How many values the first column takes, if it is a category."""
    missing: float = 0.0
    heavy_tail: bool = False


SHAPES = {
    "generated_binary": Shape(20_000, 14, categories=12, missing=0.02),
    "generated_multiclass": Shape(10_000, 16, classes=8),
    "generated_regression": Shape(10_000, 10, classes=0),
    "150_rows": Shape(150, 4, classes=3),
    "million_rows": Shape(1_250_000, 20),
    "2000_columns": Shape(2_500, 2_000),
    "100_classes": Shape(12_500, 20, classes=100),
    "5000_categories": Shape(50_000, 10, categories=5_000),
    "mostly_missing": Shape(25_000, 50, missing=0.8),
    "heavy_tail": Shape(25_000, 15, classes=0, heavy_tail=True),
}
STAND_INS = [name for name in SHAPES if name.startswith("generated")]


class Split(NamedTuple):
    train: Examples
    test: Examples


def names(options: Options, wanted: str | Sequence[str]) -> list[str]:
    """The data sets to run: those on the command line, else the wanted ones (a pattern or names) that exist."""
    found = _files(options.folder, wanted) if isinstance(wanted, str) else wanted
    present = SHAPES.keys() | _files(options.folder, TABLES, PAPER)
    return options.data or [name for name in found if name in present] or STAND_INS


def table(folder: Path | None, name: str, most_rows: int | None = None) -> Table:
    if name in SHAPES:
        shape = SHAPES[name]
        return table_from_frame(generate(shape._replace(rows=min(shape.rows, most_rows or shape.rows))))
    files = _files(folder, TABLES, PAPER)
    if name not in files:
        raise ValueError(f'There is no data set "{name}". Use one of: {", ".join([*files, *SHAPES])}.')
    return read_table(files[name], ReadOptions(), Limits())


@cache
def load(folder: Path | None, name: str, most_rows: int | None = None) -> Prepared:
    """The columns that the service would learn from, which every peer gets too."""
    source = table(folder, name, most_rows)
    target = source.frame.columns[-1]
    task = "classification" if name in _files(folder, PAPER) else TASKS.get(name)
    return prepare(source, Roles(target=target, task=task), Limits())


def split(options: Options, name: str, train_rows: int | None = None) -> Split:
    """A random fifth is held out. `train_rows` is a case's own cap, which `--full` lifts."""
    examples = load(options.folder, name, options.rows).examples
    train, test = split_rows(options, len(examples))
    return Split(examples.take(train[: None if options.full else train_rows]), examples.take(test))


def split_rows(options: Options, n_rows: int) -> tuple[Integers, Integers]:
    rows = np.random.default_rng(0).permutation(n_rows)[: options.rows]
    return rows[len(rows) // 5 :], rows[: len(rows) // 5]


def generate(shape: Shape) -> pl.DataFrame:
    """A noisy target with slopes, an interaction and a wave, all in the first ten columns."""
    random = np.random.default_rng(0)
    x = random.standard_normal((shape.columns, shape.rows), np.float32)
    codes = random.integers(0, shape.categories or 1, shape.rows)
    if shape.categories:
        x[0] = random.standard_normal(shape.categories)[codes]
    signal = np.linspace(1, 0.2, len(x[:10])) @ x[:10] + x[1] * x[2] + np.sin(3 * x[3])
    signal += 0.5 * random.standard_normal(shape.rows)
    if shape.classes > 2:
        centres = random.standard_normal((shape.classes, len(x[:10])), np.float32)
        centres /= np.linalg.norm(centres, axis=1, keepdims=True)
        target = (centres @ x[:10] + np.sin(3 * signal) * centres[:, :1] / 2).argmax(axis=0)
    else:
        target = (signal > 0).astype(np.int64) if shape.classes else np.exp(signal / 2) if shape.heavy_tail else signal
    if shape.missing:
        x[random.random(x.shape) < shape.missing] = np.nan
    frame = pl.DataFrame({f"x{index}": column for index, column in enumerate(x)} | {"target": target})
    if shape.categories:
        frame = frame.with_columns(x0=pl.Series([f"c{code}" for code in codes], dtype=pl.Categorical))
    return frame


def write_csv(frame: pl.DataFrame, file: Path) -> Path:
    frame.write_csv(file, float_precision=4)
    return file


def _files(folder: Path | None, *patterns: str) -> dict[str, Path]:
    paths = [path for pattern in patterns for path in sorted(folder.glob(pattern))] if folder else []
    return {path.name.split(".")[0]: path for path in paths}
