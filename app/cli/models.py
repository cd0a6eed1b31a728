"""Commands for stored models."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from app.cli.calling import AsJson, ModelName, Url, VersionName, calling
from app.cli.showing import headline, moment, note, say, show_json, show_metrics, show_table

if TYPE_CHECKING:
    from tallywood.client import RemoteModel
    from tallywood.client.shapes import NamedModel

COLUMNS_SHOWN = 3


def models(
    name: Annotated[str | None, typer.Argument(metavar="MODEL", help="List this model's versions.")] = None,
    version: Annotated[str | None, typer.Argument(help="Show this version: a number or an alias.")] = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """List the models or one model's versions, or show a version."""
    with calling(url) as client:
        if name is None:
            (show_json if as_json else _show_models)(client.models())
        elif version is None:
            (show_json if as_json else _show_versions)(client.model(name).history())
        else:
            show_version(client.model(name, version), as_json)


def promote(
    name: ModelName,
    version: Annotated[str, typer.Argument(help="A number or an alias.")],
    alias: Annotated[str, typer.Option(help="The alias to move.")] = "default",
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Serve a version, or point another alias at it."""
    with calling(url) as client:
        model = client.model(name, version)
        model.promote(alias)
        (show_json if as_json else _show_versions)(model.history())


def export(
    name: ModelName,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Default: MODEL.FORMAT.")] = None,
    file_format: Annotated[
        Literal["tallywood", "onnx"] | None,
        typer.Option("--format", help="Default: tallywood, unless OUTPUT ends in .onnx."),
    ] = None,
    version: VersionName = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Save a model as a file, to load with no server or to import into another."""
    with calling(url) as client:
        number = client.model(name, version).describe()["version"]
        path = client.model(name, number).download(output or f"{name}.{file_format or 'tallywood'}", file_format)
    if as_json:
        show_json({"model": name, "version": number, "path": str(path)})
    else:
        note(f"Saved version {number} of {name} as {path}.")


def import_model(
    name: ModelName,
    file: Annotated[Path, typer.Argument(help="A file made by `export`.")],
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Make an exported file the next version of a model."""
    with calling(url) as client:
        show_version(client.import_model(name, file), as_json)


def show_version(model: "RemoteModel", as_json: bool) -> None:
    version = model.describe()
    if as_json:
        show_json(version)
        return
    purpose = f'a {version["task"]} of "{version["target"]}"'
    say(f"{model.name}, version {version['version']}: {version['algorithm']}, {purpose}.")
    if version["state"] != "ready":
        say(f"It is being trained by job {version['job']}.")
        return
    if metrics := version["metrics"]:
        say(f"Scored on {metrics['rows']:,} unseen rows ({metrics['method'].replace('_', ' ')}):")
        say()
        show_metrics(metrics)
    importance = model.report().get("importance", [])[:COLUMNS_SHOWN]
    if used := [each["column"] for each in importance if (each["permutation"] or each["impurity"]) > 0]:
        say()
        say(f"It relies most on: {', '.join(used)}.")


def _show_models(found: list["NamedModel"]) -> None:
    if not found:
        return note("There are no models yet. `tallywood train FILE --target COLUMN` makes one.")
    rows = []
    for model in found:
        served = next((each for each in model["versions"] if each["version"] == model["default_version"]), None)
        about = (served["version"], served["algorithm"], headline(served["metrics"])) if served else (None,) * 3
        rows.append((model["name"], model["target"], len(model["versions"]), *about))
    return show_table(["model", "target", "versions", "served", "algorithm", "score"], rows)


def _show_versions(model: "NamedModel") -> None:
    rows = [
        (
            each["version"],
            "served" if each["version"] == model["default_version"] else each["state"],
            each["algorithm"],
            headline(each["metrics"]),
            each["dataset"],
            ", ".join(alias for alias, number in model["aliases"].items() if number == each["version"]) or None,
            moment(each["created_at"]),
        )
        for each in model["versions"]
    ]
    show_table(["version", "state", "algorithm", "score", "dataset", "aliases", "made"], rows)
