"""Datasets: files kept as they were sent, beside the typed table read from them."""

import hashlib
import shutil
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import polars as pl
from pydantic import BaseModel, Field
from sqlalchemy import select
from sqlalchemy.orm import Session

from tallywood.tables.cells import absent_columns
from tallywood.tables.formats.csv_writer import write_for_spreadsheets
from tallywood.tables.options import ReadOptions
from tallywood.tables.table import Column, preview

from ..db import now
from ..models import DatasetRow, VersionRow
from ..problems import Conflict, NotFound, Oversized
from ..storage import ORIGINAL_FILE, TABLE_FILE
from . import folders, history, snapshots
from .backend import Backend, Page, Window, page
from .parsing import ParseRequest

MAX_PAGE_CELLS = 2_000_000
"""A page of the default length, on the widest table that is allowed by default."""


class Dataset(BaseModel):
    name: str
    rows: int
    columns: list[Column]
    warnings: list[str] = Field(description="What was skipped or assumed in reading the file.")
    options: dict[str, Any] = Field(description="The reading options that were given.")
    sha256: str = Field(description="Of the file as it was uploaded, or of all the parts.")
    created_at: datetime


@dataclass(frozen=True)
class Upload:
    name: str
    folder: Path
    """In scratch space; holds the original file."""
    options: ReadOptions


@dataclass(frozen=True)
class PageOfRows:
    rows: int
    columns: int
    total: int
    """The dataset's rows."""
    read: Callable[[], list[dict[str, Any]]]


def add(backend: Backend, upload: Upload, parse: Callable[[ParseRequest], dict[str, Any]]) -> tuple[Dataset, bool]:
    """The dataset, and whether it is new."""
    with ThreadPoolExecutor(1) as beside_parsing:
        sha256 = beside_parsing.submit(hash_file, upload.folder / ORIGINAL_FILE)
        with backend.database.read() as session:
            if same := _same_dataset(session, upload, sha256):
                return same, False
        description = parse(ParseRequest(upload.folder, upload.options))
    with folders.provisional(backend) as folder:
        backend.artifacts.store(upload.folder, folder)
        with backend.database.write() as session:
            if same := _same_dataset(session, upload, sha256):
                return same, False
            folders.adopt(session, folder)
            row = DatasetRow(
                name=upload.name,
                folder=folder,
                sha256=sha256.result(),
                options=upload.options.model_dump(exclude_defaults=True),
                created_at=now(session),
                **description,
            )
            session.add(row)
            history.record(session, "dataset_uploaded", None, subject=row.name, new=_in_brief(row))
    return _view(row), True


def copy_original(backend: Backend, name: str, folder: Path) -> None:
    with backend.database.read() as session:
        stored = find(session, name).folder
    if snapshots.read_list(backend.artifacts, stored):
        raise Conflict(
            f'The dataset "{name}" was made of parts. To read them with other options, stack it alone: send '
            f'{{"name": …, "datasets": ["{name}"]}} and the options to POST /api/v1/datasets.',
            "dataset_has_parts",
        )
    shutil.copyfile(backend.artifacts.local_path(stored, ORIGINAL_FILE, folder.parent), folder / ORIGINAL_FILE)


def describe_file(original: Path, options: ReadOptions) -> dict[str, Any]:
    return {"sha256": hash_file(original), "options": options.model_dump(exclude_defaults=True)}


def name_taken(session: Session, name: str, fields: dict[str, Any] | None = None) -> Conflict | None:
    """Why a job may not make a dataset of this name. Given its `fields`, making the same one again is no conflict."""
    row = session.get(DatasetRow, name)
    if row is None or (fields and _is_same(row, fields["sha256"], ReadOptions(**fields["options"]))):
        return None
    detail = f'A dataset named "{name}" exists, and datasets never change. Choose another `name`, or delete that one.'
    return Conflict(detail, "dataset_exists")


def publish(session: Session, name: str, folder: str, fields: dict[str, Any], action: str, model: str | None) -> None:
    """List a dataset whose files a job has stored. `action` is the history's word for how it was made."""
    if session.get(DatasetRow, name):  # The same one, or `name_taken` would have said so.
        folders.discard(session, folder)
        return
    session.add(row := DatasetRow(name=name, folder=folder, created_at=now(session), **fields))
    history.record(session, action, model, subject=name, new=_in_brief(row))


def find(session: Session, name: str) -> DatasetRow:
    if (row := session.get(DatasetRow, name)) is None:
        raise NotFound(f'No dataset is named "{name}". Upload it to /api/v1/datasets.', "dataset_not_found")
    return row


def as_input(dataset: DatasetRow) -> dict[str, Any]:
    """What a job needs in order to read the dataset."""
    return {"folder": dataset.folder, "options": dataset.options}


def save_table(folder: Path, stem: str, columns: dict[str, pl.Series]) -> None:
    """In each format that can be downloaded."""
    pl.DataFrame(columns).write_parquet(folder / f"{stem}.parquet")
    with (folder / f"{stem}.csv").open("wb") as file:
        write_for_spreadsheets(columns, file)


def require_columns(dataset: DatasetRow, names: Iterable[str]) -> None:
    present = dict.fromkeys(column["name"] for column in dataset.columns)
    if absent := [name for name in names if name not in present]:
        raise absent_columns(absent, list(present))


def get(backend: Backend, name: str) -> Dataset:
    with backend.database.read() as session:
        return _view(find(session, name))


def list_page(backend: Backend, window: Window) -> Page[Dataset]:
    with backend.database.read() as session:
        return page(session, select(DatasetRow).order_by(DatasetRow.name), window, _view)


def page_of_rows(backend: Backend, name: str, window: Window) -> PageOfRows:
    with backend.database.read() as session:
        dataset = find(session, name)
    n_rows, n_columns = min(window.limit, max(dataset.rows - window.offset, 0)), len(dataset.columns)
    if n_rows > (most := max(MAX_PAGE_CELLS // n_columns, 1)):
        raise Oversized(
            f"{n_rows:,} rows × {n_columns:,} columns is past the limit of {MAX_PAGE_CELLS:,} cells in a page. "
            f"Ask for at most {most:,} rows at a time with `limit`.",
            "answer_too_large",
        )

    def read() -> list[dict[str, Any]]:
        with backend.artifacts.open(dataset.folder, TABLE_FILE) as file:
            return preview(file, window.offset, window.limit)

    return PageOfRows(n_rows, n_columns, dataset.rows, read)


def remove(backend: Backend, name: str) -> None:
    with backend.database.write() as session:
        dataset = find(session, name)
        folders.require_unneeded(session, f'dataset "{name}"', {dataset.folder})
        folders.discard(session, dataset.folder)
        session.delete(dataset)
        history.record(session, "dataset_deleted", None, subject=name, old=_in_brief(dataset))
    folders.sweep(backend)


def _in_brief(dataset: DatasetRow) -> dict[str, Any]:
    return {"rows": dataset.rows, "sha256": dataset.sha256}


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _is_same(row: DatasetRow, sha256: str, options: ReadOptions) -> bool:
    return row.sha256 == sha256 and ReadOptions(**row.options) == options


def _same_dataset(session: Session, upload: Upload, sha256: Future[str]) -> Dataset | None:
    if (row := session.get(DatasetRow, upload.name)) is None:
        return None
    if not _is_same(row, sha256.result(), upload.options):
        raise Conflict(
            f'A dataset named "{upload.name}" exists with other content or reading options, and datasets '
            "never change. Choose another `name`, or delete that one first.",
            "dataset_exists",
        )
    return _view(row)


def _view(row: DatasetRow) -> Dataset:
    return Dataset.model_validate(row, from_attributes=True)


def training_rows(session: Session, version: VersionRow) -> DatasetRow | None:
    """None if the dataset is gone, even if another now has its name."""
    dataset = session.get(DatasetRow, version.summary.get("dataset") or "")
    return dataset if dataset and dataset.sha256 == version.summary["dataset_hash"] else None
