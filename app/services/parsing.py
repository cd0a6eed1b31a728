"""Reading uploads in child processes, where no file can stall predictions or take the server down."""

import queue
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from app.children import Child, ChildDied
from app.config import Settings
from app.problems import Invalid
from tallywood.tables.options import ReadOptions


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
            self._idle.put(Child("app.services.parsing_child", settings))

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
