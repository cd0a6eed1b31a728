"""A dataset's files as they were written: one upload, or a list of parts and a copy of each."""

from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from tallywood.limits import Limits
from tallywood.tables.cells import Cells
from tallywood.tables.layout import KnownColumns
from tallywood.tables.options import ReadOptions
from tallywood.tables.parts import Part, cells_of_parts
from tallywood.tables.read import read_cells

from ..config import Settings
from ..problems import NotFound
from ..storage import ORIGINAL_FILE, PARTS_FILE, Artifacts

_PARTS = TypeAdapter(list[Part])


def part_file(number: int) -> str:
    return f"part-{number}"


def write_list(folder: Path, parts: list[Part]) -> None:
    (folder / PARTS_FILE).write_bytes(_PARTS.dump_json(parts, exclude_defaults=True))


def read_list(artifacts: Artifacts, folder: str) -> list[Part]:
    """Empty for an upload."""
    try:
        return _PARTS.validate_json(artifacts.read(folder, PARTS_FILE))
    except NotFound:
        return []


def limits(settings: Settings) -> Limits:
    """A part is no upload: only the job's memory bounds it."""
    most = max(settings.max_upload_bytes, settings.max_job_memory_bytes)
    return settings.model_copy(update={"max_upload_bytes": most})


def read_input(dataset: dict[str, Any], scratch: Path, settings: Settings, model: KnownColumns | None = None) -> Cells:
    """In a child process: the cells of what `datasets.as_input` gave."""
    artifacts, folder, options = Artifacts(settings), dataset["folder"], ReadOptions(**dataset["options"])
    if not (parts := read_list(artifacts, folder)):
        return read_cells(artifacts.local_path(folder, ORIGINAL_FILE, scratch), options, settings, model)
    files = ((part, artifacts.local_path(folder, part_file(number), scratch)) for number, part in enumerate(parts))
    return cells_of_parts(files, options, limits(settings), scratch, model)
