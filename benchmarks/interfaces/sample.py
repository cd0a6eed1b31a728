"""One table in every form that an interface may want, and the forest that it trains."""

import pickle
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import pandas as pd
import polars as pl

from benchmarks import data
from benchmarks.peers.servers import tensor
from tallywood import RandomForestClassifier
from tallywood.arrays import Floats
from tallywood.limits import Limits
from tallywood.tables.cells import Cells
from tallywood.tables.formats.frames import cells_of, named_columns
from tallywood.tables.options import ReadOptions
from tallywood.tables.read import read_table
from tallywood.tables.table import Table

TARGET = "target"
COMPARED = ["random_forest", "extra_trees"]
COMPARED_TREES, FOLDS = 20, 5


@dataclass(frozen=True, eq=False)
class Sample:
    """Each form is made on first use, so it costs only the first of the timed calls."""

    name: str
    frame: pl.DataFrame
    trees: int
    folder: Path

    @cached_property
    def file(self) -> Path:
        return data.write_csv(self.frame, self.folder / f"{self.name}.csv")

    @cached_property
    def table(self) -> Table:
        return read_table(self.file, ReadOptions(), Limits())

    @cached_property
    def cells(self) -> Cells:
        return cells_of(named_columns(self.frame))

    @cached_property
    def matrix(self) -> Floats:
        return self.frame.drop(TARGET).to_numpy(order="c")

    @cached_property
    def labels(self) -> Any:
        return self.frame[TARGET].to_numpy()

    @cached_property
    def pandas(self) -> pd.DataFrame:
        return pd.DataFrame(self.matrix, columns=self.frame.columns[:-1])

    @cached_property
    def json_rows(self) -> bytes:
        return msgspec.json.encode({"rows": self.frame.drop(TARGET).to_dicts()})

    @cached_property
    def json_tensor(self) -> bytes:
        return msgspec.json.encode(tensor(self.matrix, "probabilities"))

    @property
    def forest(self) -> dict[str, Any]:
        """As a training request names it."""
        return {"algorithm": "random_forest", "params": {"n_estimators": self.trees}, "evaluation": "none"}

    @cached_property
    def estimator(self) -> Any:
        return RandomForestClassifier(n_estimators=self.trees, random_state=0).fit(self.pandas, self.frame[TARGET])

    @cached_property
    def pickled(self) -> bytes:
        return pickle.dumps(self.estimator)

    @cached_property
    def model_file(self) -> Path:
        self.estimator.save(file := self.folder / f"{self.name}.tallywood")
        return file


def generate(rows: int, columns: int) -> pl.DataFrame:
    """Three classes, and numbers with the four decimals that their file has."""
    numbers = pl.exclude(TARGET).cast(pl.Float64).round(4)
    return data.generate(data.Shape(rows, columns, classes=3)).with_columns(
        numbers, pl.format("class {}", TARGET).alias(TARGET)
    )
