"""Logging, set up alike in every process: one line per event, as JSON or for a terminal."""

import json
import logging
import sys
import traceback
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

from .config import Settings

request_id: ContextVar[bytes | None] = ContextVar("request_id", default=None)


def configure_logging(settings: Settings) -> None:
    as_text = settings.log_format == "text" if settings.log_format else sys.stderr.isatty()
    handler = logging.StreamHandler()
    handler.setFormatter(_Lines(as_text, with_error_text=settings.log_level == "debug"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.captureWarnings(True)
    logging.getLogger(__package__).setLevel(settings.log_level.upper())


class _Lines(logging.Formatter):
    """Adds the fields given as `extra={"fields": {...}}`. Control characters are escaped in both forms."""

    def __init__(self, as_text: bool, with_error_text: bool) -> None:
        super().__init__()
        self._as_text = as_text
        self._with_error_text = with_error_text

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        fields: dict[str, Any] = dict(getattr(record, "fields", {}))
        if current := request_id.get():
            fields["request_id"] = current.decode()
        trace = self._trace(record.exc_info[1]) if record.exc_info and record.exc_info[1] else ""
        if self._as_text:
            pairs = [f"{name}={json.dumps(value)}" for name, value in fields.items()]
            line = " ".join([time, record.levelname, _escaped(record.getMessage()), *pairs])
            return "\n  ".join([line, *map(_escaped, trace.splitlines())])
        head = {"time": time, "level": record.levelname.lower(), "logger": record.name, "pid": record.process}
        return json.dumps(head | {"message": record.getMessage()} | fields | ({"error": trace} if trace else {}))

    def _trace(self, error: BaseException) -> str:
        if self._with_error_text:
            return "".join(traceback.format_exception(error))
        # Parsers and drivers quote the value that they choked on, and that may be a cell of someone's table.
        frames = "".join(traceback.format_tb(error.__traceback__))
        kind = type(error).__name__
        return f"Traceback (most recent call last):\n{frames}{kind} (TALLYWOOD_LOG_LEVEL=debug adds its text)"


def _escaped(text: str) -> str:
    return json.dumps(text)[1:-1].replace('\\"', '"')
