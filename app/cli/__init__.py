"""The `tallywood` command. Commands import what they need when they run, so that all start quickly."""

import typer

from app.cli import datasets, jobs, keys, models, predicting, running, training

CALLING = "Commands that call a running service"

main = typer.Typer(
    name="tallywood",
    help="Tree ensembles that show how every tree voted.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
main.command()(running.serve)
main.command()(running.worker)
for command in (
    datasets.upload,
    training.train,
    predicting.predict,
    training.evaluate,
    training.compare,
    datasets.datasets,
    models.models,
    training.algorithms,
    jobs.jobs,
    models.promote,
    models.export,
):
    main.command(rich_help_panel=CALLING)(command)
main.command("import", rich_help_panel=CALLING)(models.import_model)
main.add_typer(keys.commands, name="keys")
