"""The calls that concern one model."""

from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self, Unpack

from tallywood.client import batches
from tallywood.client.batches import Ids, Rows
from tallywood.client.connection import route
from tallywood.client.monitoring import Monitored
from tallywood.client.shapes import (
    Decision,
    NamedModel,
    PredictOptions,
    ScoreOptions,
    TableFormat,
    Version,
    with_text_keys,
)
from tallywood.client.uploads import Data, Reading, stored_name
from tallywood.errors import InvalidInput
from tallywood.prediction import PredictResponse

SERVED = "default"
OTHER_FORMATS = {".xlsx", ".xls", ".json", ".jsonl", ".gz", ".zip"}


@dataclass(frozen=True)
class RemoteModel(Monitored):
    """A model on the service. With no `version`, each call goes to the one that is served at that time."""

    def predict(
        self,
        rows: Rows,
        *,
        limit: int | None = None,
        reading: Reading = None,
        ids: Ids = None,
        routing_key: str | None = None,
        **options: Unpack[PredictOptions],
    ) -> PredictResponse:
        """Predict a file, a data frame, one dict or a list of dicts; with `limit`, only that many of the first rows.

        `ids` name the predictions in the log. With a challenger, one `routing_key` always gets the same side.
        """
        source = batches.source_of(rows, reading)
        if limit is not None:
            source = replace(source, length=min(limit, source.length))
        return batches.predict(self._connection, self.name, self.version, source, options, ids, routing_key)

    def describe(self) -> Version:
        """The algorithm, parameters, columns, classes and metrics."""
        return self._connection.get(self._route())

    def history(self) -> NamedModel:
        """All the versions and aliases of this name."""
        return self._connection.get(route("models", self.name))

    def report(self) -> dict[str, Any]:
        return self._connection.get(self._route("report"))

    def tree(self, index: int) -> dict[str, Any]:
        return self._connection.get(self._route("trees", index))

    def evaluate(self, data: Data, *, by: str | None = None, reading: Reading = None) -> dict[str, Any]:
        """Metrics on other labelled rows; with `by`, also for each value of that column, as `segments`."""
        return self._connection.result(route("models", self.name, "evaluate"), {**self._on(data, reading), "by": by})

    def dependence(self, column: str, data: Data | None = None, *, points: int | None = None) -> dict[str, Any]:
        """The mean prediction as one column varies, over `data` or the training rows."""
        request = {**self._on(data), "column": column, "points": points}
        return self._connection.result(route("models", self.name, "dependence"), request)

    def score(
        self, data: Data, path: str | PathLike[str], *, reading: Reading = None, **options: Unpack[ScoreOptions]
    ) -> Path:
        """Have a worker predict a whole table, and save the result as CSV, or as Parquet if `path` ends so."""
        file_format = table_format(path)
        job = self._connection.submit(route("models", self.name, "score"), {**self._on(data, reading), **options})
        self._connection.wait(job)
        return self._connection.download(route("jobs", job["id"], "result"), path, format=file_format)

    def update(self, data: Data, *, promote: bool | None = None, reading: Reading = None) -> Self:
        """Teach the newest version of an online forest more rows. Gives the version that this makes."""
        request = {"dataset": stored_name(self._connection, data, reading), "promote": promote}
        job = self._connection.wait(self._connection.submit(route("models", self.name, "update"), request))
        return replace(self, version=job["version"])

    def decide(self, decision: Decision, *, promote: bool | None = None) -> Self:
        """Set the label by `{"costs": …}` or `{"threshold": …}`, with no training. Gives the new version."""
        request = {"decision": with_text_keys(decision), "version": self.version, "promote": promote}
        job = self._connection.wait(self._connection.submit(route("models", self.name, "decision"), request))
        return replace(self, version=job["version"])

    def download(self, path: str | PathLike[str], format: Literal["tallywood", "onnx"] | None = None) -> Path:
        """Save the model file; by default ONNX if `path` ends so."""
        chosen = format or ("onnx" if Path(path).suffix.lower() == ".onnx" else "tallywood")
        return self._connection.download(self._route("file"), path, format=chosen)

    def download_predictions(
        self, path: str | PathLike[str], kind: Literal["out_of_sample", "out_of_bag"] = "out_of_sample"
    ) -> Path:
        """Save the predictions of rows that had not been trained on, as CSV, or as Parquet if `path` ends so."""
        return self._connection.download(self._route("predictions"), path, kind=kind, format=table_format(path))

    def promote(self, alias: str = SERVED) -> None:
        """Point an alias at this version. `default` decides what is served."""
        target = {"version": self.describe()["version"]}
        self._connection.call("PUT", route("models", self.name, "aliases", alias), target)

    def _route(self, *below: object) -> str:
        return route("models", self.name, "versions", SERVED if self.version is None else self.version, *below)

    def _on(self, data: Data | None, reading: Reading = None) -> dict[str, Any]:
        dataset = None if data is None else stored_name(self._connection, data, reading)
        return {"dataset": dataset, "version": self.version}


def table_format(path: str | PathLike[str]) -> TableFormat:
    suffix = Path(path).suffix.lower()
    if suffix in OTHER_FORMATS:
        raise InvalidInput(f"Predictions are saved as CSV or Parquet, not as {suffix}. Name the file .csv or .parquet.")
    return "parquet" if suffix == ".parquet" else "csv"
