"""Commands for stored datasets, models and jobs."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from .calling import AsJson, ModelName, Promote, ReadPairs, Url, VersionName, calling, pairs
from .output import as_text, headline, moment, note, say, show_json, show_metrics, show_table

if TYPE_CHECKING:
    from tallywood.client.shapes import Dataset

VALUES_SHOWN = 3


def upload(
    file: Annotated[Path, typer.Argument(help="CSV, Excel, Parquet, JSON or ARFF.")],
    name: Annotated[str | None, typer.Option(help="The dataset's name. Default: from the file's.")] = None,
    read: ReadPairs = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Store a table, and show how each column was understood."""
    with calling(url) as client:
        dataset = client.upload(file, name, reading=pairs(read))
    (show_json if as_json else _show_dataset)(dataset)


def reread(
    dataset: Annotated[str, typer.Argument(help="The dataset whose file to read.")],
    name: Annotated[str, typer.Argument(help="The new dataset's name.")],
    read: ReadPairs = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Read a dataset's file again with other options, as a new dataset."""
    with calling(url) as client:
        made = client.reread(dataset, name, reading=pairs(read))
    (show_json if as_json else _show_dataset)(made)


def read_source(
    name: Annotated[str, typer.Argument(help="The new dataset's name.")],
    source: Annotated[str, typer.Argument(help="A full path or s3://… under the service's TALLYWOOD_SOURCES.")],
    read: ReadPairs = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Have the service read a Parquet or CSV file, or a folder of them."""
    with calling(url) as client:
        dataset = client.read_source(name, source, reading=pairs(read))
    (show_json if as_json else _show_dataset)(dataset)


def stack(
    name: Annotated[str, typer.Argument(help="The new dataset's name.")],
    parts: Annotated[list[str], typer.Argument(metavar="DATASET...", help="Stored datasets, in order.")],
    read: ReadPairs = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Make one dataset of the rows of several."""
    with calling(url) as client:
        dataset = client.stack(name, parts, reading=pairs(read))
    (show_json if as_json else _show_dataset)(dataset)


def datasets(
    name: Annotated[str | None, typer.Argument(help="Show this dataset's columns.")] = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """List the datasets, or show one."""
    with calling(url) as client:
        if name:
            (show_json if as_json else _show_dataset)(client.dataset(name))
        else:
            (show_json if as_json else _show_datasets)(client.datasets())


def _show_datasets(found: list["Dataset"]) -> None:
    if not found:
        return note("There are no datasets yet. `tallywood upload FILE` stores one.")
    rows = [(each["name"], each["rows"], len(each["columns"]), moment(each["created_at"])) for each in found]
    return show_table(["dataset", "rows", "columns", "uploaded"], rows)


def _show_dataset(dataset: "Dataset") -> None:
    say(f"Dataset {dataset['name']}: {dataset['rows']:,} rows.")
    say()
    rows = [
        (each["name"], each["type"], each["missing"], each["distinct"], _values(each)) for each in dataset["columns"]
    ]
    show_table(["column", "type", "missing", "distinct", "values"], rows)


def _values(column: dict[str, Any]) -> str:
    if column["minimum"] is not None:
        return f"{as_text(column['minimum'])} to {as_text(column['maximum'])}"
    shown = [as_text(each["value"]) for each in column["commonest"][:VALUES_SHOWN]]
    return ", ".join([*shown, "…"] if shown and column["distinct"] > len(shown) else shown)


if TYPE_CHECKING:
    from tallywood.client import RemoteModel
    from tallywood.client.shapes import Event, NamedModel, VersionSummary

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


def events(
    name: Annotated[str | None, typer.Argument(metavar="MODEL", help="Only this model's.")] = None,
    limit: Annotated[int, typer.Option(min=1, help="How many to list.")] = 20,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Show who trained, imported, updated, promoted or deleted what, the newest first."""
    with calling(url) as client:
        (show_json if as_json else _show_events)(client.events(name, limit))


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
    file: Annotated[Path, typer.Argument(help="LightGBM's text, XGBoost's JSON or UBJSON, or what `export` made.")],
    target: Annotated[str | None, typer.Option(help="The name of what it predicts.")] = None,
    classes: Annotated[str | None, typer.Option(help="Its labels in its own order: no,yes or a JSON list.")] = None,
    dataset: Annotated[str | None, typer.Option(help="A file or dataset of labelled rows to measure it on.")] = None,
    columns: Annotated[str | None, typer.Option(help="Names for its columns, in order: a,b or a JSON list.")] = None,
    categories: Annotated[
        str | None, typer.Option(help='Names for category codes, in order, as JSON: {"town": ["Ely", "York"]}.')
    ] = None,
    promote: Promote = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Make a model file, Tallywood's own or another library's, the next version of a model."""
    names: dict[str, Any] = {"classes": _listed(classes), "columns": _listed(columns), "categories": categories}
    with calling(url) as client:
        show_version(client.import_model(name, file, target=target, dataset=dataset, promote=promote, **names), as_json)


def _listed(text: str | None) -> str | list[str] | None:
    """JSON goes to the service as it is."""
    return text if text is None or text.lstrip().startswith("[") else [each.strip() for each in text.split(",")]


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
    if version["needs_promotion"]:
        for reason in version["held_back"]:
            say(f"Held back: {reason}")
        say(f"It is not served until you promote it: tallywood promote {model.name} {version['version']}")
    if version["decision"]:
        say(f"Decision: {json.dumps(version['decision'], ensure_ascii=False)}")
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


def _show_events(found: list["Event"]) -> None:
    if not found:
        return note("There are no events.")
    rows = [
        (
            moment(event["created_at"]),
            event["key_name"],
            event["action"].replace("_", " "),
            event["model"],
            event["version"],
            event["subject"],
            _in_lines(event["old"]),
            _in_lines(event["new"]),
        )
        for event in found
    ]
    return show_table(["when", "key", "what", "model", "version", "subject", "old", "new"], rows)


def _in_lines(value: object) -> object:
    """Hashes and parameters are left to `--json`."""
    if not isinstance(value, dict):
        return value
    return [f"{key}: {as_text(each)}" for key, each in value.items() if key not in ("params", "dataset_hash", "sha256")]


def _state(version: "VersionSummary") -> str:
    if version["state"] == "ready" and version["needs_promotion"]:
        return "held back" if version["held_back"] else "not promoted"
    return version["state"]


def _show_versions(model: "NamedModel") -> None:
    rows = [
        (
            each["version"],
            "served" if each["version"] == model["default_version"] else _state(each),
            each["algorithm"],
            headline(each["metrics"]),
            each["dataset"],
            ", ".join(alias for alias, number in model["aliases"].items() if number == each["version"]) or None,
            moment(each["created_at"]),
        )
        for each in model["versions"]
    ]
    show_table(["version", "state", "algorithm", "score", "dataset", "aliases", "made"], rows)


if TYPE_CHECKING:
    from tallywood.client.shapes import Job


def jobs(
    job_id: Annotated[str | None, typer.Argument(metavar="ID", help="Show this job.")] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Wait for the job to end.")] = False,
    cancel: Annotated[bool, typer.Option("--cancel", help="Stop the job.")] = False,
    state: Annotated[
        Literal["queued", "running", "succeeded", "failed", "cancelled"] | None, typer.Option(help="List only these.")
    ] = None,
    limit: Annotated[int, typer.Option(min=1, help="How many to list.")] = 20,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """List the newest jobs, or show, wait for or cancel one."""
    if job_id is None and (wait or cancel):
        raise typer.BadParameter("--wait and --cancel need a job's ID.")
    with calling(url) as client:
        if job_id is None:
            return (show_json if as_json else _show_jobs)(client.jobs(state, limit))
        job = (client.cancel if cancel else client.wait if wait else client.job)(job_id)
    return show_json(job) if as_json else _show_jobs([job])


def _show_jobs(found: list["Job"]) -> None:
    if not found:
        return note("There are no jobs.")
    rows = [
        (
            job["id"],
            job["kind"],
            f"running {job['progress']:.0%}" if job["state"] == "running" else job["state"],
            job["model"] and f"{job['model']} v{job['version']}",
            moment(job["created_at"]),
            job["error"],
        )
        for job in found
    ]
    return show_table(["id", "kind", "state", "model", "made", "error"], rows)
