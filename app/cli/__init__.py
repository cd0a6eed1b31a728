"""The `tallywood` command. Commands import what they need when they run, so that all start quickly."""

import typer

from . import monitoring, predicting, resources, server, training

CALLING = "Commands that call a running service"

main = typer.Typer(
    name="tallywood",
    help="Tree ensembles that show how every tree voted.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
main.command()(server.serve)
main.command()(server.worker)
for command in (
    resources.upload,
    resources.read_source,
    resources.stack,
    training.train,
    training.update,
    training.decide,
    predicting.predict,
    training.evaluate,
    training.compare,
    resources.reread,
    resources.datasets,
    resources.models,
    training.algorithms,
    resources.jobs,
    resources.promote,
    resources.events,
    resources.export,
):
    main.command(rich_help_panel=CALLING)(command)
main.command("import", rich_help_panel=CALLING)(resources.import_model)
for live_command in (
    monitoring.drift,
    monitoring.logging,
    monitoring.log,
    monitoring.outcomes,
    monitoring.performance,
    monitoring.replay,
    monitoring.challenge,
    monitoring.log_dataset,
):
    main.command(rich_help_panel="Commands for a live model")(live_command)
main.add_typer(server.key_commands, name="keys")
