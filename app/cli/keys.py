"""Commands for API keys. They work on the database, so they need no key and no running server."""

from typing import Annotated

import typer

from app.cli.connecting import connected, fail
from app.scopes import KeyScope

commands = typer.Typer(help="Make, list and revoke API keys.", no_args_is_help=True)


@commands.command()
def create(
    name: Annotated[str, typer.Option(help="What the key is for.")] = "",
    scope: Annotated[KeyScope, typer.Option(help="`predict` allows predictions and nothing else.")] = KeyScope.ADMIN,
    if_none: Annotated[bool, typer.Option("--if-none", help="Do nothing if there has ever been a key.")] = False,
) -> None:
    """Make a key and print it. From the first key on, every call needs one."""
    from app.services import keys

    if not name.isprintable():
        fail("A key's name cannot hold control characters.")
    with connected() as backend:
        if if_none and keys.any_exist(backend):
            return
        key_id, key = keys.create(backend, name, scope)
    typer.echo(f"Made {scope} key {key_id}. Keep it now: only its hash is stored.", err=True)
    typer.echo(key)


@commands.command("list")
def list_keys() -> None:
    """Show each key's id, scope, state, date and name."""
    from app.services import keys

    with connected() as backend:
        for key in keys.list_all(backend):
            state = "revoked" if key.revoked_at else "active"
            typer.echo(f"{key.id}  {key.scope:7}  {state:7}  {key.created_at:%Y-%m-%d}  {key.name}".rstrip())


@commands.command()
def revoke(key_id: Annotated[str, typer.Argument(metavar="ID", help="As `keys list` shows it.")]) -> None:
    """Stop a key from working, in every process within a second."""
    from app.services import keys

    with connected() as backend:
        keys.revoke(backend, key_id)
    typer.echo(f"Revoked key {key_id}.")
