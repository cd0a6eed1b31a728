"""What the child process that reads uploads does. Only it imports the readers of every format."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from app.config import Settings
from app.services.parsing import ParseRequest
from app.storage import ORIGINAL_FILE, TABLE_FILE, flushing_early
from tallywood.tables.options import ReadOptions
from tallywood.tables.read import read_table


def work(request: ParseRequest, settings: Settings, progress: Callable[[float], None]) -> dict[str, Any]:
    """Write the typed table beside the original, and describe it."""
    with flushing_early(request.folder, settings):
        table = read_table(request.folder / ORIGINAL_FILE, request.options, settings)
        table.write(request.folder / TABLE_FILE)
    columns = [column.model_dump(mode="json") for column in table.columns]
    return {"rows": len(table), "columns": columns, "warnings": table.warnings}


def warm_up(settings: Settings) -> None:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, ORIGINAL_FILE).write_text("size,kind\n1.5,a\n2,b\n")
        work(ParseRequest(Path(folder), ReadOptions()), settings, lambda _: None)
