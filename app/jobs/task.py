"""What a job's handler works with. It runs in a child process and never sees the database."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from tallywood.ensemble.model import Model
from tallywood.run import Run
from tallywood.tables.cells import Cells
from tallywood.tables.table import Table

from ..config import Settings
from ..services import datasets, snapshots
from ..services.monitoring.kept_rows import none_kept
from ..storage import FINGERPRINTS_FILE, MODEL_FILE, TABLE_FILE, Artifacts


@dataclass(frozen=True)
class Task:
    spec: dict[str, Any]
    inputs: dict[str, Any]
    run: Run
    settings: Settings
    artifacts: Artifacts
    scratch: Path
    output: Path
    """Files written here are stored and published with the job."""

    def table(self, role: str) -> Table:
        """A dataset with the types found at its upload."""
        return Table.open(self._file(role, TABLE_FILE))

    def cells(self, role: str, model: Model | None = None) -> Cells:
        """A dataset as it was written, for a model to read with its own columns."""
        columns = model.schema.encoder if model else None
        return snapshots.read_input(self.inputs[role], self.scratch, self.settings, columns)

    def model(self, role: str) -> Model:
        return Model.load(self._file(role, MODEL_FILE))

    def fingerprints(self, role: str) -> pl.DataFrame:
        return pl.read_parquet(self._file(role, FINGERPRINTS_FILE), glob=False)

    def kept_rows(self) -> Iterator[pl.DataFrame]:
        """The prediction log's, a batch at a time."""
        if (kept := self.inputs["log"]) is None:
            raise none_kept()
        for done, batch in enumerate(kept.batches(self.artifacts)):
            self.run.progress(done / len(kept.predictions))
            yield batch

    def save_table(self, stem: str, columns: dict[str, pl.Series]) -> None:
        datasets.save_table(self.output, stem, columns)

    def _file(self, role: str, name: str) -> Path:
        return self.artifacts.local_path(self.inputs[role]["folder"], name, self.scratch)
