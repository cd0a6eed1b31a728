"""The job that makes a dataset from a source's files, or by stacking stored datasets."""

import hashlib
import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, Self

import msgspec
from pydantic import Field, model_validator
from sqlalchemy.orm import Session

from tallywood.tables.messages import quote
from tallywood.tables.options import ReadOptions
from tallywood.tables.parts import Part, table_of_parts

from ..models import DatasetRow
from ..problems import Invalid
from ..services import datasets, parsing, snapshots, sources
from ..services.backend import Backend, Name
from ..storage import ORIGINAL_FILE
from . import queue
from .queue import Job, NewDataset, Order, Outcome
from .task import Task

INGEST = "ingest"
READING_SHARE = 0.6
"""Of the job's progress; typing the columns is the rest."""

Fetch = Callable[[Path], object]


class IngestRequest(ReadOptions):
    name: Name
    source: str | None = Field(
        None,
        min_length=1,
        max_length=1024,
        description="A Parquet or CSV file, or a folder of them: a path or `s3://…` under TALLYWOOD_SOURCES.",
    )
    datasets: list[Name] | None = Field(
        None, min_length=1, max_length=1000, description="In place of `source`: stored datasets to stack, in order."
    )

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if (self.source is None) == (self.datasets is None):
            raise ValueError("give either `source` or `datasets`, or send a file as a multipart form")
        return self


def submit(backend: Backend, request: IngestRequest, idempotency_key: str | None) -> Job:
    if request.source:
        sources.require_allowed(request.source, backend.settings)
    stated = request.model_dump(include=set(ReadOptions.model_fields), exclude_defaults=True)

    def prepare(session: Session, job_id: str) -> Order:
        stacked = [datasets.find(session, name) for name in request.datasets or ()]
        spec = {**request.model_dump(include={"name", "source", "datasets"}), "stated": stated}
        spec["options"] = _options_for_all(stacked, stated)
        return Order(INGEST, spec, {each.name: datasets.as_input(each) for each in stacked})

    return queue.submit(backend, [INGEST, request.model_dump()], idempotency_key, prepare)


def _options_for_all(stacked: list[DatasetRow], stated: dict[str, Any]) -> dict[str, Any]:
    """A column is typed once for all its rows, so what the datasets say about that must not clash."""

    def agreed(subject: str, said: dict[str, Any]) -> Any:
        values = {value: name for name, value in said.items() if value is not None}
        if len(values) > 1:
            first, second = map(quote, list(values.values())[:2])
            detail = f"The datasets {first} and {second} differ in {subject}. State it in this request, for all."
            raise Invalid(detail, "parts_disagree")
        return next(iter(values), None)

    options = {
        option: agreed(f"`{option}`", {each.name: each.options.get(option) for each in stacked})
        for option in ("decimal", "day_first")
        if option not in stated
    }
    types = {each.name: each.options.get("types", {}) for each in stacked}
    columns = {column for own in types.values() for column in own}.difference(stated.get("types", ()))
    kinds = {
        column: agreed(f"`types` for the column {quote(column)}", {name: types[name].get(column) for name in types})
        for column in sorted(columns)
    }
    markers = [each.options.get("missing") for each in stacked]
    if markers and markers.count(markers[0]) == len(markers):
        options["missing"] = markers[0]
    merged = ReadOptions(**options | stated | {"types": kinds | stated.get("types", {})})
    return merged.model_dump(exclude_defaults=True)


def handle(task: Task) -> Outcome:
    options = ReadOptions(**task.spec["options"])
    wanted, warnings = _from_source(task, options) if task.spec["source"] else (list(_from_datasets(task)), [])
    parts = [part for part, _ in wanted]

    def copied() -> Iterator[tuple[Part, Path]]:
        for number, (part, fetch) in enumerate(wanted):
            fetch(copy := task.output / snapshots.part_file(number))
            yield part, copy
            task.run.progress(READING_SHARE * (number + 1) / len(wanted))

    def typing(done: float) -> None:
        task.run.progress(READING_SHARE + (1 - READING_SHARE) * done)

    table = table_of_parts(copied(), options, snapshots.limits(task.settings), task.scratch, typing)
    table.warnings[:0] = warnings
    snapshots.write_list(task.output, parts)
    fields = {"sha256": _hash(task.output, parts, options), "options": task.spec["options"]}
    fields |= parsing.store_table(table, task.output)
    action = "dataset_from_source" if task.spec["source"] else "dataset_stacked"
    result = {"dataset": task.spec["name"], "rows": len(table), "parts": len(parts)}
    return Outcome(result, table.warnings, dataset=NewDataset(task.spec["name"], action, fields))


def _from_source(task: Task, options: ReadOptions) -> tuple[list[tuple[Part, Fetch]], list[str]]:
    files, warnings = sources.list_files(task.spec["source"], task.settings)
    return [(Part(name=file.name, options=options, constants=file.partition), file.copy_to) for file in files], warnings


def _from_datasets(task: Task) -> Iterator[tuple[Part, Fetch]]:
    """Their files are copied, so that the stack outlives them."""

    def fetch(folder: str, file: str, destination: Path) -> None:
        path = task.artifacts.local_path(folder, file, task.scratch)
        (shutil.move if path.is_relative_to(task.scratch) else shutil.copyfile)(path, destination)

    for name in task.spec["datasets"]:
        folder, options = task.inputs[name]["folder"], task.inputs[name]["options"]
        files = {
            snapshots.part_file(number): part.model_copy(update={"name": f"{name}/{part.name}"})
            for number, part in enumerate(snapshots.read_list(task.artifacts, folder))
        }
        for file, part in (files or {ORIGINAL_FILE: Part(name=name, options=ReadOptions(**options))}).items():
            own = options | part.options.model_dump(exclude_defaults=True) | task.spec["stated"]
            yield part.model_copy(update={"options": ReadOptions(**own)}), partial(fetch, folder, file)


def _hash(folder: Path, parts: list[Part], options: ReadOptions) -> str:
    """Of what decides the rows, and not of the files' names. A lone file has the hash that its upload would."""
    hashes = [datasets.hash_file(folder / snapshots.part_file(number)) for number in range(len(parts))]
    if len(parts) == 1 and not parts[0].constants and parts[0].options == options:
        return hashes[0]
    described = [hashes, [part.model_dump(exclude={"name"}, exclude_defaults=True) for part in parts]]
    return hashlib.sha256(msgspec.json.encode(described, order="sorted")).hexdigest()
