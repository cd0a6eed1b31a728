"""Commands that run on the server and reach its database directly: serve, worker and keys."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from ..scopes import KeyScope

if TYPE_CHECKING:
    from ..config import Settings
    from ..services.backend import Backend


def fail(message: str) -> NoReturn:
    typer.echo(f"Error: {message}", err=True)
    raise typer.Exit(1)


@contextmanager
def connected(must_exist: bool = False) -> Iterator["Backend"]:
    """The backend that the settings name, migrated. What an operator can mend is told without a traceback."""
    from alembic.util import CommandError
    from pydantic import ValidationError
    from sqlalchemy.exc import ArgumentError

    from ..config import Settings
    from ..logs import configure_logging
    from ..problems import Problem
    from ..services.backend import Backend

    try:
        settings = Settings()
        configure_logging(settings)
        if must_exist:
            _require_service(settings)
        backend = Backend.connect(settings)
        backend.database.migrate()
    except ValidationError as error:
        fail(" ".join(f"TALLYWOOD_{str(each['loc'][0]).upper()}: {each['msg']}." for each in error.errors()))
    except CommandError as error:
        fail(f"The database was made by a newer Tallywood; upgrade this one. ({error})")
    except ImportError as error:
        fail(f"{error}. Postgres needs `pip install 'tallywood[postgres]'`, and S3 `'tallywood[s3]'`.")
    except (ArgumentError, OSError, ValueError, Problem) as error:
        cause = getattr(error.__cause__, "orig", error)
        fail(f"Cannot use TALLYWOOD_DATA_DIR, TALLYWOOD_DATABASE_URL or TALLYWOOD_STORAGE_URL: {cause}")
    try:
        yield backend
    except Problem as problem:
        fail(problem.detail)


def _require_service(settings: "Settings") -> None:
    """In the wrong folder, a command would make a new database and seem to work."""
    folder = settings.data_dir
    is_new_volume = "data_dir" in settings.model_fields_set and folder.is_dir() and not any(folder.iterdir())
    if not (settings.database_url or (folder / "tallywood.db").exists() or is_new_volume):
        fail(
            f"No service keeps its data here: {folder.resolve()} has no database. Run this in the folder where the "
            "service was started, or with its TALLYWOOD_DATA_DIR or TALLYWOOD_DATABASE_URL."
        )


def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port; 0 picks a free one.")] = 8000,
    processes: Annotated[int, typer.Option(min=1, help="How many processes answer requests.")] = 1,
    worker: Annotated[bool, typer.Option(help="Run jobs here too.")] = True,
    demo: Annotated[bool, typer.Option("--demo", help="Train on a small table and show a prediction.")] = False,
) -> None:
    """Serve the API, and run its jobs."""
    from .. import main
    from .welcome import Welcome

    with connected() as backend, main.sharing_admin_key(backend) as key_file:
        welcome = Welcome(backend, key_file, demo)
        main.serve(welcome.backend, host, port, processes, worker, welcome.start)


def worker() -> None:
    """Run jobs for the servers that share this database and storage."""
    from .. import main

    with connected() as backend:
        main.work(backend)


key_commands = typer.Typer(help="Make, list and revoke API keys.", no_args_is_help=True)


@key_commands.command()
def create(
    name: Annotated[str, typer.Option(help="What the key is for.")] = "",
    scope: Annotated[KeyScope, typer.Option(help="`predict` allows predictions and nothing else.")] = KeyScope.ADMIN,
    if_none: Annotated[bool, typer.Option("--if-none", help="Do nothing if there has ever been a key.")] = False,
) -> None:
    """Make a key and print it."""
    from ..services import keys

    if not name.isprintable():
        fail("A key's name cannot hold control characters.")
    with connected(must_exist=True) as backend:
        if if_none and keys.any_exist(backend):
            return
        key_id, key = keys.create(backend, name, scope)
    typer.echo(f"Made {scope} key {key_id}. Keep it now: only its hash is stored.", err=True)
    typer.echo(key)


@key_commands.command("list")
def list_keys() -> None:
    """Show each key's id, scope, state, date and name."""
    from ..services import keys

    with connected(must_exist=True) as backend:
        for key in keys.list_all(backend):
            state = "revoked" if key.revoked_at else "active"
            typer.echo(f"{key.id}  {key.scope:7}  {state:7}  {key.created_at:%Y-%m-%d}  {key.name}".rstrip())


@key_commands.command()
def revoke(key_id: Annotated[str, typer.Argument(metavar="ID", help="As `keys list` shows it.")]) -> None:
    """Stop a key from working, in every process within a second."""
    from ..services import keys

    with connected(must_exist=True) as backend:
        keys.revoke(backend, key_id)
    typer.echo(f"Revoked key {key_id}.")
