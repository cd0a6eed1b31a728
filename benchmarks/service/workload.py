"""The forest that the servers serve, and the rows that they are asked about."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from benchmarks import data
from benchmarks.options import Options
from benchmarks.service.servers import Service
from tallywood.client import RemoteModel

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
            raise ValueError(f"The servers are compared on classification, and {name} is a regression.")
        frame = data.table(options.folder, name, options.rows).frame[data.load(options.folder, name, options.rows).rows]
        train, test = data.split_rows(options, len(frame))
        return cls(name, options.trees or 100, split, frame[train], frame[test])

    @property
    def target(self) -> str:
        return self.train.columns[-1]

    def __str__(self) -> str:
        return f"A forest of {self.trees} trees on {self.name}"

    def serve(self, service: Service, seed: int = 0) -> RemoteModel:
        """Train the next version of the forest."""
        return service.client.train(
            self.train,
            self.target,
            name=MODEL,
            task="classification",
            algorithm="random_forest",
            params={"n_estimators": self.trees},
            evaluation="none",
            seed=seed,
        )

    def batches(self, size: int) -> np.ndarray:
        """Requests × rows: different held-out rows each time."""
        return np.arange(size * max(500 // size, 2)).reshape(-1, size) % len(self.test)

    def bodies(self, size: int, **options: Any) -> list[Any]:
        rows = self.test.drop(self.target)
        return [{"rows": rows[batch].to_dicts(), **options} for batch in self.batches(size)]
