"""The forest that the servers serve, and the rows that they are asked about."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from benchmarks import data
from benchmarks.options import Options
from benchmarks.servers import Service

MODEL = "forest"


@dataclass(frozen=True)
class Workload:
    name: str
    trees: int
    split: data.Split
    train: pl.DataFrame
    test: pl.DataFrame

    @classmethod
    def of(cls, options: Options) -> Self:
        name = data.names(options, ["letter", "generated_multiclass"])[0]
        split = data.split(options, name)
        if not split.train.n_classes:
            raise SystemExit(f"The servers are compared on classification, and {name} is a regression.")
        frame = data.table(options.folder, name, options.rows).frame[data.load(options.folder, name, options.rows).rows]
        train, test = data.split_rows(options, len(frame))
        return cls(name, options.trees or 100, split, frame[train], frame[test])

    @property
    def target(self) -> str:
        return self.train.columns[-1]

    def submit(self, service: Service, seed: int = 0) -> Any:
        forest = {"algorithm": "random_forest", "params": {"n_estimators": self.trees}}
        return service.submit(MODEL, self.target, task="classification", evaluation="none", seed=seed, **forest)

    def batches(self, size: int) -> np.ndarray:
        """Requests × rows: different held-out rows each time."""
        return np.arange(size * max(500 // size, 2)).reshape(-1, size) % len(self.test)

    def bodies(self, size: int, **options: Any) -> list[Any]:
        rows = self.test.drop(self.target)
        return [{"rows": rows[batch].to_dicts(), **options} for batch in self.batches(size)]
