"""The job that makes a dataset of the log's kept rows that have outcomes."""

import csv
from collections.abc import Container
from pathlib import Path
from typing import Any

import msgspec
import polars as pl
from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy.orm import Session

from tallywood.tables.cells import Cells
from tallywood.tables.encoding.schema import label_key
from tallywood.tables.formats.json import series_of
from tallywood.tables.infer import type_cells
from tallywood.tables.options import ReadOptions
from tallywood.tables.table import json_values
from tallywood.tables.values.spelling import tidy

from ..problems import Conflict
from ..services import datasets, parsing, registry
from ..services.backend import Backend, Name
from ..services.monitoring import kept_rows, outcomes
from ..services.monitoring.upkeep import LOG_DATASET
from ..storage import ORIGINAL_FILE
from . import queue
from .queue import Job, NewDataset, Order, Outcome
from .task import Task

MADE = "dataset_from_log"


class LogDatasetRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: Name = Field(description="Of the new dataset.")


def submit(backend: Backend, name: str, request: LogDatasetRequest, idempotency_key: str | None) -> Job:
    def prepare(session: Session, job_id: str) -> Order:
        version = registry.find_ready(session, name, None)
        if not kept_rows.require(session, name).outcomes:
            raise _no_outcomes()
        if taken := datasets.name_taken(session, request.name):
            raise taken
        # Codes such as 75001 would otherwise come back as numbers, and change what the next version takes.
        words = {each["name"]: each["type"] for each in version.details["columns"] if each["type"] in WORDS}
        spec = {"name": request.name, "target": version.summary["target"], "types": words}
        return Order(LOG_DATASET, spec, {}, name, version.number)

    return queue.submit(backend, [LOG_DATASET, name, request.model_dump()], idempotency_key, prepare)


WORDS = ("category", "text")


def handle(task: Task) -> Outcome:
    parts = [batch.drop_nulls("actual").select("id", "time", "row", "reading", "actual") for batch in task.kept_rows()]
    labelled = outcomes.first_of(pl.concat(parts), "id")
    if labelled.is_empty():
        raise _no_outcomes()
    if labelled["reading"].n_unique() > 1:
        parts = [_respelt(part, task.spec["types"]) for part in labelled.with_row_index().partition_by("reading")]
        labelled = pl.concat(parts).sort("index")
    names = _write_csv(labelled, task.spec["target"], task.output / ORIGINAL_FILE)
    options = _options(labelled["reading"][0], task.spec["types"], names, separator=",", header=True)
    description = parsing.work(parsing.ParseRequest(task.output, options), task.settings, task.run.progress)
    fields = datasets.describe_file(task.output / ORIGINAL_FILE, options) | description
    result = {"dataset": task.spec["name"], "rows": description["rows"]}
    return Outcome(result, description["warnings"], dataset=NewDataset(task.spec["name"], MADE, fields))


def _options(reading: str | None, types: dict[str, Any], names: Container[str], **more: Any) -> ReadOptions:
    own_types = {name: kind for name, kind in types.items() if name in names}
    return ReadOptions(**msgspec.json.decode(reading or "{}"), types=own_types, **more)


def _respelt(entries: pl.DataFrame, types: dict[str, Any]) -> pl.DataFrame:
    """Entries of one reading, in cells that need none: a file has one, and `1.500` or `03/04` depends on it."""
    if (reading := entries["reading"][0]) is None:
        return entries
    rows = outcomes.decoded(entries["row"])
    names = dict.fromkeys(name for row in rows for name in row)
    options = _options(reading, types, names)
    cells = Cells({name: series_of([row.get(name) for row in rows]) for name in names}, options=options)
    table = type_cells(cells, options)
    records = zip(*(json_values(table.values(name)) for name in names), strict=True)
    texts = [msgspec.json.encode(dict(zip(names, record, strict=True))).decode() for record in records]
    return entries.with_columns(row=pl.Series(texts), reading=pl.lit(None, pl.String))


def _write_csv(labelled: pl.DataFrame, target: str, path: Path) -> list[str]:
    """The cells as they were sent, so that the next version learns its callers' spelling. Gives the columns."""
    sent = dict.fromkeys(name for row in labelled["row"] for name in msgspec.json.decode(row))
    names = list(dict.fromkeys([*(name for name in map(tidy, sent) if name != target), target]))
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, names)
        writer.writeheader()
        for row, actual in labelled.select("row", "actual").iter_rows():
            cells = {tidy(name): cell for name, cell in msgspec.json.decode(row).items()}
            writer.writerow(
                {name: _text(cell) for name, cell in (cells | {target: msgspec.json.decode(actual)}).items()}
            )
    return names


def _text(cell: Any) -> str:
    return "" if cell is None else label_key(cell)


def _no_outcomes() -> Conflict:
    return Conflict("No kept row has an outcome yet. Send outcomes for the log's ids, then try again.", "no_outcomes")
