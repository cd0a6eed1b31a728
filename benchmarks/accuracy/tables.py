"""The tables, each split once into rows to learn from and rows to test on, and written where any peer can read them."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from tallywood.limits import Limits
from tallywood.tables.options import ReadOptions
from tallywood.tables.read import read_table

PATTERNS = ("tables/*.csv.gz", "mixed/*.csv.gz", "paper/*.arff")
HALVES = ("tuning", "reporting")
MOST_ROWS, FEWEST_PAPER_ROWS, FEWEST_CLASS_ROWS = 10_000, 800, 20
MOST_NUMBERED_CLASSES = 7
PROSE_LENGTH = 60
QUANTITIES = ("wine_quality", "motor_claims")
LEFT_OUT_TABLES, LEFT_OUT_COLUMNS = ("anneal-orig",), {"motor_claims": ["amount"]}
"""A second edition of a table, and a second target."""


class Task(NamedTuple):
    name: str
    folder: Path
    n_classes: int
    train: pl.DataFrame
    test: pl.DataFrame


def tasks(data: Path, results: Path, half: str) -> Iterator[Task]:
    """In each folder the tables go to the two halves in turn, by name."""
    for pattern in PATTERNS:
        paths = [path for path in sorted(data.glob(pattern)) if _is_used(path)]
        for path in paths[HALVES.index(half) :: 2]:
            yield _split(path, results / _name(path))


def _name(path: Path) -> str:
    return path.name.split(".")[0]


def _is_used(path: Path) -> bool:
    if path.suffix != ".arff":
        return True
    return _name(path) not in LEFT_OUT_TABLES and len(read_table(path, ReadOptions(), Limits())) >= FEWEST_PAPER_ROWS


def _split(path: Path, folder: Path) -> Task:
    name, table = _name(path), read_table(path, ReadOptions(), Limits())
    *features, target = (
        each for each in table.columns if not each.identifier and each.name not in LEFT_OUT_COLUMNS.get(name, ())
    )
    frame = pl.DataFrame({each.name: table.values(each.name) for each in (*features, target)}).drop_nulls(target.name)
    frame = frame[np.random.default_rng(0).permutation(len(frame))[:MOST_ROWS]]
    n_classes = 0
    if target.type != "number" or (name not in QUANTITIES and (target.distinct or np.inf) <= MOST_NUMBERED_CLASSES):
        frame = frame.filter(pl.len().over(target.name) >= FEWEST_CLASS_ROWS)
        frame = frame.with_columns((pl.col(target.name).cast(pl.String).rank("dense") - 1).cast(pl.Int64))
        n_classes = frame[target.name].n_unique()
    words = [each.name for each in features if each.type in ("category", "text")]
    frame = frame.with_columns(pl.col(words).cast(pl.String))
    texts = [
        each
        for each in words
        if np.nanmean(frame[each].str.len_chars().cast(float).to_numpy()) > PROSE_LENGTH
        and frame[each].n_unique() > len(frame) / 2
    ]

    cut = len(frame) * 7 // 10
    folder.mkdir(parents=True, exist_ok=True)
    frame[:cut].write_parquet(folder / "train.parquet")
    frame[cut:].write_parquet(folder / "test.parquet")
    roles = {"n_classes": n_classes, "categories": [each for each in words if each not in texts], "texts": texts}
    (folder / "task.json").write_text(json.dumps(roles))
    return Task(name, folder, n_classes, frame[:cut], frame[cut:])
