"""What the commands that call a service share: options, the client, and exit codes."""

import json
import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from enum import IntEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tallywood.errors import Fault, InvalidInput

from .output import note

if TYPE_CHECKING:
    from tallywood.client import Client

MOST_FAULTS_SHOWN = 5

Url = Annotated[
    str | None,
    typer.Option(help="The service. Default: TALLYWOOD_URL, or http://127.0.0.1:8000.", show_default=False),
]
Promote = Annotated[
    bool | None,
    typer.Option(
        "--promote/--no-promote",
        help="Serve the new version whatever it is like, or not until it is promoted. "
        "Default: serve it, unless it would break callers or is clearly worse.",
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the service's answer as JSON.")]
ModelName = Annotated[str, typer.Argument(metavar="MODEL", help="The model's name.")]
VersionName = Annotated[str | None, typer.Option("--version", help="A number or an alias. Default: the one served.")]
DataName = Annotated[str, typer.Argument(metavar="DATA", help="A file, which is uploaded, or a dataset's name.")]
ReadPairs = Annotated[
    list[str] | None,
    typer.Option("--read", metavar="NAME=VALUE", help="How to read the file, such as separator=';' or sheet=2."),
]


class ExitCode(IntEnum):
    """2 is a wrong command line and 130 is Ctrl-C, as usual."""

    REFUSED = 1
    JOB_FAILED = 3
    UNAVAILABLE = 4


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(f"Warning: {record.getMessage()}")


@contextmanager
def calling(url: str | None) -> Iterator["Client"]:
    """A client whose errors end the command with a message and an exit code."""
    from tallywood.client import Client, JobFailed, ServiceError, Unreachable

    logging.getLogger("tallywood.client").handlers = [_Warnings()]
    try:
        with Client(url) as client:
            yield client
    except ServiceError as error:
        remedy = " This command takes its key from TALLYWOOD_API_KEY." if error.status == 401 else ""
        code = ExitCode.UNAVAILABLE if error.status >= 500 else ExitCode.REFUSED
        faults = [] if error.code == "missing_column" else error.errors  # Its detail lists them.
        raise _stop(_in_commands(error.detail) + remedy, code, faults) from None
    except JobFailed as error:
        raise _stop(error.detail, ExitCode.JOB_FAILED, error.errors) from None
    except Unreachable as error:
        raise _stop(error.detail, ExitCode.UNAVAILABLE) from None
    except InvalidInput as error:
        raise _stop(error.detail, ExitCode.REFUSED, error.faults) from None
    except BrokenPipeError:  # The reader, such as `head`, has had enough; Typer ends quietly.
        raise
    except OSError as error:
        raise _stop(f"{error.strerror}: {error.filename}" if error.filename else str(error), ExitCode.REFUSED) from None


def pairs(texts: Iterable[str] | None) -> dict[str, str]:
    found = {}
    for text in texts or ():
        name, sign, value = text.partition("=")
        if not sign:
            raise typer.BadParameter(f"{text!r} must look like NAME=VALUE.")
        found[name] = value
    return found


def typed_pairs(texts: Iterable[str] | None) -> dict[str, Any]:
    """Each value is JSON if it can be, and text if not."""
    return {name: _json_or_text(value) for name, value in pairs(texts).items()}


def _json_or_text(text: str) -> Any:
    try:
        return json.loads(text, parse_constant=str)
    except ValueError:
        return text


def _in_commands(detail: str) -> str:
    """Where the service points to a list, point to the command that shows it."""
    return re.sub(r"GET /api/v1/([\w./-]+)(?= lists)", lambda path: f"`tallywood {path[1].replace('/', ' ')}`", detail)


def _stop(detail: str, code: ExitCode, faults: Iterable[Fault] = ()) -> typer.Exit:
    note(f"Error: {detail}")
    # The detail already spells out the first.
    cells = [fault for fault in faults if "line" in fault or "row" in fault]
    for fault in cells[1:MOST_FAULTS_SHOWN]:
        place = f"Line {fault['line']}" if "line" in fault else f"Row {fault['row']}"
        column = f', column "{fault["column"]}"' if "column" in fault else ""
        note(f"  {place}{column}: {fault['message']}")
    return typer.Exit(code)
