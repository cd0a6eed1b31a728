"""How commands that run on the server reach its database and storage."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NoReturn

import typer

if TYPE_CHECKING:
    from app.services.backend import Backend


def fail(message: str) -> NoReturn:
    typer.echo(f"Error: {message}", err=True)
    raise typer.Exit(1)


@contextmanager
def connected() -> Iterator["Backend"]:
    """The backend that the settings name, migrated. What an operator can mend is told without a traceback."""
    from alembic.util import CommandError
    from pydantic import ValidationError
    from sqlalchemy.exc import ArgumentError

    from app.config import Settings
    from app.logs import configure_logging
    from app.problems import Problem
    from app.services.backend import Backend

    try:
        settings = Settings()
        configure_logging(settings)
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
