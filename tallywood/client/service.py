"""The calls that concern the service as a whole."""

import io
import os
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Self, Unpack, cast

from tallywood.client import uploads
from tallywood.client.batches import Ids, Rows
from tallywood.client.connection import Connection, route, warn
from tallywood.client.remote_model import RemoteModel, table_format
from tallywood.client.shapes import (
    Candidate,
    CompareOptions,
    Dataset,
    Event,
    Job,
    JobState,
    NamedModel,
    PredictOptions,
    TrainOptions,
    with_text_keys,
)
from tallywood.client.uploads import Data, Reading
from tallywood.errors import InvalidInput
from tallywood.prediction import Label, PredictResponse

DEFAULT_URL = "http://127.0.0.1:8000"
DEFAULT_CANDIDATES = ("flt", "random_forest", "gradient_boosting")


class Client:
    """Talks to a Tallywood service. `url` and `api_key` default to TALLYWOOD_URL and TALLYWOOD_API_KEY.

    A server that you started on this machine needs no `api_key`: its own is found.
    Wherever a call takes `data`, that is a file's path, a pandas or Polars frame, or a stored dataset's name.
    `reading` holds a file's reading options, such as `{"separator": ";"}`.
    """

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        timeout: float = 1_000,
        retries: int = 4,
        progress: bool = True,
    ) -> None:
        url = url or os.environ.get("TALLYWOOD_URL") or DEFAULT_URL
        self._connection = Connection(url, api_key or os.environ.get("TALLYWOOD_API_KEY"), timeout, retries, progress)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.http.close()

    def health(self) -> dict[str, Any]:
        """Waits while the service is starting."""
        return self._connection.get("/health")

    def algorithms(self) -> list[dict[str, Any]]:
        return list(self._connection.items(route("algorithms")))

    def upload(self, data: Data, name: str | None = None, *, reading: Reading = None) -> Dataset:
        """Store a file or a frame. The answer shows how each column was understood."""
        return uploads.upload(self._connection, data, name, reading)

    def reread(self, dataset: str, name: str, *, reading: Reading = None) -> Dataset:
        """Read a dataset's stored file again with other options, as the new dataset `name`."""
        return uploads.reread(self._connection, dataset, name, reading)

    def read_source(self, name: str, source: str | PathLike[str], *, reading: Reading = None) -> Dataset:
        """Have the service read a file or a folder under its TALLYWOOD_SOURCES, and wait for it."""
        return self._ingest(name, {**(reading or {}), "source": os.fspath(source)})

    def stack(self, name: str, datasets: Sequence[str], *, reading: Reading = None) -> Dataset:
        """Make one dataset of the rows of stored ones, and wait for it."""
        return self._ingest(name, {**(reading or {}), "datasets": datasets})

    def _ingest(self, name: str, request: Mapping[str, Any]) -> Dataset:
        self._connection.result(route("datasets"), {**request, "name": name})
        return self.dataset(name)

    def datasets(self) -> list[Dataset]:
        return list(self._connection.items(route("datasets")))

    def dataset(self, name: str) -> Dataset:
        return self._connection.get(route("datasets", name))

    def rows(self, dataset: str, limit: int | None = 100, offset: int = 0) -> list[dict[str, Any]]:
        return list(self._connection.items(route("datasets", dataset, "rows"), limit, offset))

    def delete_dataset(self, name: str) -> None:
        self._connection.delete(route("datasets", name))

    def train(
        self,
        data: Data,
        target: str,
        *,
        name: str | None = None,
        validation: Data | None = None,
        reading: Reading = None,
        **options: Unpack[TrainOptions],
    ) -> RemoteModel:
        """Train the next version of `name`, and wait for it. The name defaults to the file's, or a frame's target."""
        job = self.wait(self.start_training(data, target, name=name, validation=validation, reading=reading, **options))
        return self.model(str(job["model"]), job["version"])

    def start_training(
        self,
        data: Data,
        target: str,
        *,
        name: str | None = None,
        validation: Data | None = None,
        reading: Reading = None,
        **options: Unpack[TrainOptions],
    ) -> Job:
        """As `train`, without the wait."""
        if not isinstance(target, str):
            raise InvalidInput(f"Give `target` as the name of a column, not this {type(target).__name__}.")
        if uploads.has_coded_labels(data, target):
            data = cast(Any, data).astype({target: object})
            options["task"] = options.get("task") or "classification"
        dataset = uploads.stored_name(self._connection, data, reading)
        name = name or (dataset if uploads.names_a_dataset(data) else uploads.default_name(data, target))
        request = {"name": name, "dataset": dataset, "target": target, **with_text_keys(options)}
        if validation is not None:
            its_reading = None if uploads.names_a_dataset(validation) else reading
            request["validation_dataset"] = uploads.stored_name(self._connection, validation, its_reading)
        return self._connection.submit(route("models"), request)

    def compare(
        self,
        data: Data,
        target: str,
        candidates: Sequence[str | Candidate] | None = None,
        *,
        reading: Reading = None,
        **options: Unpack[CompareOptions],
    ) -> dict[str, Any]:
        """Cross-validate candidates on the same folds. A candidate is an algorithm's name, or has `params` too."""
        listed = [{"algorithm": each} if isinstance(each, str) else each for each in candidates or DEFAULT_CANDIDATES]
        dataset = uploads.stored_name(self._connection, data, reading)
        request = {"dataset": dataset, "target": target, "candidates": listed, **options}
        return self._connection.result(route("comparisons"), request)

    def models(self) -> list[NamedModel]:
        return list(self._connection.items(route("models")))

    def model(self, name: str, version: int | str | None = None) -> RemoteModel:
        """A handle for the calls on one model; `version` is a number or an alias. This makes no request."""
        return RemoteModel(self._connection, name, version)

    def predict(
        self,
        name: str,
        rows: Rows,
        *,
        version: int | str | None = None,
        limit: int | None = None,
        reading: Reading = None,
        ids: Ids = None,
        routing_key: str | None = None,
        **options: Unpack[PredictOptions],
    ) -> PredictResponse:
        """Short for `model(name, version).predict(rows)`."""
        model = self.model(name, version)
        return model.predict(rows, limit=limit, reading=reading, ids=ids, routing_key=routing_key, **options)

    def import_model(
        self,
        name: str,
        model: Any,
        *,
        target: str | None = None,
        classes: Iterable[Label] | None = None,
        dataset: Data | None = None,
        columns: Iterable[str] | None = None,
        categories: Mapping[str, Iterable[Label]] | None = None,
        promote: bool | None = None,
    ) -> RemoteModel:
        """Make a model the next version of `name`, and measure it on the labelled rows of `dataset`, if given.

        It is the path of a Tallywood, LightGBM or XGBoost file, or a fitted model that `tallywood.convert` takes.
        """
        names: dict[str, Any] = {"classes": classes, "columns": columns, "categories": categories}
        if not isinstance(model, str | PathLike):
            from tallywood.predictor import convert

            model, names = convert(model, **names).to_bytes(), {}
        with io.BytesIO(model) if isinstance(model, bytes) else Path(model).open("rb") as file:
            stored = None if dataset is None else uploads.stored_name(self._connection, dataset)
            fields = uploads.as_fields({"target": target, "dataset": stored, "promote": promote, **names})
            version = self._connection.upload(route("models", name, "import"), file, fields, repeatable=False)
        warn(version["warnings"])
        return self.model(name, version["version"])

    def delete_model(self, name: str) -> None:
        """With all its versions and aliases."""
        self._connection.delete(route("models", name))

    def delete_version(self, name: str, version: int | str) -> None:
        self._connection.delete(route("models", name, "versions", version))

    def delete_alias(self, name: str, alias: str) -> None:
        self._connection.delete(route("models", name, "aliases", alias))

    def events(self, model: str | None = None, limit: int | None = 100) -> list[Event]:
        """Who changed what, the newest first."""
        return list(self._connection.items(route("events"), limit, model=model))

    def jobs(self, state: JobState | None = None, limit: int | None = 100) -> list[Job]:
        """The newest first."""
        return list(self._connection.items(route("jobs"), limit, state=state))

    def job(self, job: Job | str) -> Job:
        return self._connection.get(_job_route(job))

    def wait(self, job: Job | str) -> Job:
        """The job once it has succeeded. Raises JobFailed if it ends otherwise."""
        return self._connection.wait(self.job(job) if isinstance(job, str) else job)

    def cancel(self, job: Job | str) -> Job:
        return self._connection.call("POST", _job_route(job, "cancel"))

    def download_result(self, job: Job | str, path: str | PathLike[str]) -> Path:
        """Save a scoring job's predictions as CSV, or as Parquet if `path` ends so."""
        return self._connection.download(_job_route(job, "result"), path, format=table_format(path))

    def delete_job(self, job: Job | str) -> None:
        self._connection.delete(_job_route(job))


def _job_route(job: Job | str, *below: str) -> str:
    return route("jobs", job if isinstance(job, str) else job["id"], *below)
