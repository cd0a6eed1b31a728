"""The `tallywood` command. Commands import what they need when they run, so that all start quickly."""

import typer

from app.cli import keys, running

main = typer.Typer(
    name="tallywood",
    help="Tree ensembles that show how every tree voted.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
main.command()(running.serve)
main.command()(running.worker)
main.add_typer(keys.commands, name="keys")
