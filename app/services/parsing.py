"""Reading uploads in child processes, where no file can stall predictions or take the server down."""

import queue
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tallywood.tables.options import ReadOptions
from tallywood.tables.read import read_table
from tallywood.tables.table import Table

from ..children import Child, ChildDied
from ..config import Settings
from ..problems import Invalid
from ..storage import ORIGINAL_FILE, TABLE_FILE


@dataclass(frozen=True)
class ParseRequest:
    folder: Path
    options: ReadOptions


class Parsers:
    def __init__(self, settings: Settings) -> None:
        self._seconds = settings.max_parse_seconds
        # Last in, first out: the warm child is used again, and others start only when uploads overlap.
        self._idle: queue.LifoQueue[Child] = queue.LifoQueue()
        for _ in range(settings.concurrent_uploads):
            self._idle.put(Child(__name__, settings))

    def warm_up(self) -> None:
        self._with_child(Child.warm_up)

    def parse(self, request: ParseRequest) -> dict[str, Any]:
        try:
            return self._with_child(lambda child: child.call(request, self._seconds))
        except ChildDied:
            raise Invalid(
                "Reading the file ended the reader's process: it is damaged, or too large for the server's "
                "memory. Save it again, or send fewer rows.",
                "unreadable_file",
            ) from None

    def _with_child(self, use: Callable[[Child], Any]) -> Any:
        child = self._idle.get()
        try:
            return use(child)
        finally:
            self._idle.put(child)


def work(request: ParseRequest, settings: Settings, progress: Callable[[float], None]) -> dict[str, Any]:
    """Write the typed table beside the original, and describe it."""
    return store_table(read_table(request.folder / ORIGINAL_FILE, request.options, settings), request.folder)


def store_table(table: Table, folder: Path) -> dict[str, Any]:
    table.write(folder / TABLE_FILE)
    columns = [column.model_dump(mode="json") for column in table.columns]
    return {"rows": len(table), "columns": columns, "warnings": table.warnings}


def warm_up(settings: Settings) -> None:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, ORIGINAL_FILE).write_text("size,kind\n1.5,a\n2,b\n")
        work(ParseRequest(Path(folder), ReadOptions()), settings, lambda _: None)
