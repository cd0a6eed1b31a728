"""The command that predicts."""

import hashlib
import io
import json
import math
import shutil
import sys
import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from .calling import AsJson, ModelName, ReadPairs, Url, VersionName, calling, pairs
from .output import as_text, note, say, show_json, show_table

if TYPE_CHECKING:
    from tallywood.client import RemoteModel
    from tallywood.client.batches import Row, Source
    from tallywood.prediction import Prediction

ROWS_ON_A_TERMINAL = 10
REASONS_SHOWN = 3
CLASSES_SHOWN = 3


def predict(
    name: ModelName,
    file: Annotated[Path | None, typer.Argument(help="The rows, in any format that uploads take; - for stdin.")] = None,
    row: Annotated[list[str] | None, typer.Option(metavar="JSON", help="A row as an object, in place of FILE.")] = None,
    explain: Annotated[bool, typer.Option("--explain", help="Add each column's contribution.")] = False,
    reasons: Annotated[
        int | None, typer.Option(min=1, help="Add this many columns that push toward the class.")
    ] = None,
    explain_class: Annotated[str | None, typer.Option(help="The class that those two are about.")] = None,
    votes: Annotated[bool, typer.Option("--votes", help="Add the tally; with --json, every tree's vote.")] = False,
    paths: Annotated[bool, typer.Option("--paths", help="With --json: add the rules that led to each vote.")] = False,
    interval: Annotated[float | None, typer.Option(help="For regression, such as 0.9: add low and high.")] = None,
    voting: Annotated[str | None, typer.Option(help="A voting rule in place of the model's own.")] = None,
    veto_class: Annotated[str | None, typer.Option(help="The class that a veto imposes.")] = None,
    veto_votes: Annotated[int | None, typer.Option(help="How many members it takes to veto.")] = None,
    version: VersionName = None,
    keep: Annotated[list[str] | None, typer.Option(help="Carry over this column, such as an ID; repeat it.")] = None,
    id_column: Annotated[str | None, typer.Option(help="For the log: the column of your own ids.")] = None,
    routing_key: Annotated[str | None, typer.Option(help="With a challenger, one key always gets one side.")] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Predict only this many of the first rows.")] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write CSV here, or Parquet if so named.")
    ] = None,
    read: ReadPairs = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Predict rows. A terminal gets a table of the first ten; a pipe or a file gets them all, as CSV."""
    from tallywood.client.batches import source_of

    if (file is None) == (row is None):
        raise typer.BadParameter("Give either a FILE or --row.")
    if as_json and (output or keep):
        raise typer.BadParameter("--json prints the service's answer as it is, so it takes no --output or --keep.")
    if file and output and file.resolve() == output.resolve():
        raise typer.BadParameter("--output would replace the rows with their predictions. Name another file.")
    is_for_reading = sys.stdout.isatty() and not (as_json or output)
    with calling(url) as client:
        source = _read_rows(file, pairs(read)) if file else source_of(list(map(_parse_row, row or [])))
        count = min(source.length, limit or (ROWS_ON_A_TERMINAL if is_for_reading else source.length))
        kept = {column: source.column(column)[:count] for column in keep or []}
        answer = client.model(name, version).predict(
            source,
            limit=count,
            ids=source.column(id_column)[:count] if id_column else None,
            routing_key=routing_key,
            explain=explain,
            explain_class=explain_class,
            reasons=reasons,
            votes=votes,
            paths=paths,
            interval=interval,
            voting=voting,
            veto_class=veto_class,
            veto_votes=veto_votes,
        )
        if as_json:
            show_json(answer)
        elif is_for_reading:
            _show(answer["predictions"], kept, source, explain_class)
            if file and file.is_file() and _was_trained_on(client.model(name, answer["version"]), file):
                note("The model was trained on these rows, so it is surer of them than it will be of new ones.")
            if count < source.length:
                note(
                    f"The first {count:,} of {source.length:,} rows. --limit shows more; --output FILE saves them all."
                )
        else:
            _write(_columns(answer["predictions"], min(reasons or 0, source.width)), kept, output)


def _read_rows(file: Path, reading: dict[str, str]) -> "Source":
    from tallywood.client.batches import source_of

    if file != Path("-"):
        return source_of(file, reading)
    with tempfile.NamedTemporaryFile() as copy:
        shutil.copyfileobj(sys.stdin.buffer, copy)
        copy.flush()
        return source_of(copy.name, reading)


def _was_trained_on(model: "RemoteModel", file: Path) -> bool:
    from tallywood.client import ServiceError

    # A key that may only predict cannot ask.
    with suppress(ServiceError), file.open("rb") as content:
        return model.describe()["dataset_hash"] == hashlib.file_digest(content, "sha256").hexdigest()
    return False


def _parse_row(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        raise typer.BadParameter(f"""--row takes JSON, such as '{{"age": 31}}': {error}.""") from None


def _write(results: dict[str, list[Any]], kept: dict[str, list[Any]], output: Path | None) -> None:
    import polars as pl

    from tallywood.client.remote_model import table_format
    from tallywood.tables.formats.csv_writer import side_by_side, write_for_spreadsheets
    from tallywood.tables.formats.json import series_of

    made = {name: series_of(values) for name, values in results.items()}
    columns = side_by_side({column: series_of(values) for column, values in kept.items()}, made)
    if output is None:
        # By way of Python, which tells a closed pipe from other errors.
        write_for_spreadsheets(columns, text := io.BytesIO())
        sys.stdout.buffer.write(text.getbuffer())
        return
    file_format = table_format(output)
    with output.open("wb") as file:
        if file_format == "parquet":
            pl.DataFrame(columns).write_parquet(file)
        else:
            write_for_spreadsheets(columns, file)
    note(f"Saved {len(next(iter(results.values()))):,} predictions as {output}.")


def _columns(predictions: list[Any], n_reasons: int) -> dict[str, list[Any]]:
    """Named as in a scoring job's result."""
    from tallywood.prediction import reason_columns

    first = predictions[0]
    columns = {key: [each[key] for each in predictions] for key in ("id", "label", "value") if key in first}
    labels = first.get("probabilities", ())
    columns |= {f"probability_{label}": [each["probabilities"][label] for each in predictions] for label in labels}
    if "interval" in first:
        columns |= {name: [each["interval"][end] for each in predictions] for end, name in enumerate(["low", "high"])}
    if "votes" in first:
        tallies = [each["votes"].get("tally", {}) for each in predictions]
        columns |= {f"votes_{label}": [tally.get(label, 0) for tally in tallies] for label in labels}
    if "baseline" in first:
        columns["baseline"] = [each["baseline"] for each in predictions]
        for name in first["contributions"]:
            columns[f"contribution_{name}"] = [each["contributions"][name] for each in predictions]
    return columns | reason_columns([each.get("reasons", []) for each in predictions], n_reasons)


def _show(predictions: list["Prediction"], kept: dict[str, list[Any]], source: "Source", about: str | None) -> None:
    from tallywood.tables.encoding.schema import label_key

    rows = source.take(0, len(predictions))
    cells = [
        (
            source.lines[place] if source.lines else place,
            *(values[place] for values in kept.values()),
            each.get("label"),
            f"{each['probabilities'][label_key(each['label'])]:.3f}" if "probabilities" in each else None,
            each.get("value"),
            " to ".join(map(as_text, each.get("interval", ()))) or None,
            _tally(each),
            _reasons(each, rows[place]),
        )
        for place, each in enumerate(predictions)
    ]
    header = ["line" if source.lines else "row", *kept, "label", "probability", "value", "interval", "votes", "why"]
    show_table(header, cells)
    if "reasons" in predictions[0]:
        way = "up" if "value" in predictions[0] else f"toward {about or 'its label'}"
        say()
        say(f"why: the columns that pushed each answer hardest {way}.")
    elif "contributions" in predictions[0]:
        ways = "up (+) or down (-)" if "value" in predictions[0] else f"toward {about or 'it'} (+) or away (-)"
        say()
        say(f"why: the columns that moved each answer most, {ways}. --json has them all.")


def _tally(prediction: "Prediction") -> list[str] | None:
    tally = prediction["votes"].get("tally", {}) if "votes" in prediction else {}
    return [f"{count} for {label}" for label, count in Counter(tally).most_common(CLASSES_SHOWN)] or None


def _reasons(prediction: "Prediction", row: "Row") -> list[str] | None:
    strongest = sorted(prediction.get("contributions", {}).items(), key=lambda pair: -abs(pair[1]))[:REASONS_SHOWN]
    if "reasons" in prediction:
        strongest = [(reason["column"], reason["contribution"]) for reason in prediction["reasons"]]
    if not strongest:
        return None
    decimals = max(0, 2 - math.floor(math.log10(abs(strongest[0][1]) or 1))) if "value" in prediction else 3
    return [
        f"{share:+,.{decimals}f}  {column} = {as_text(row.get(column)).strip() or '(missing)'}"
        for column, share in strongest
    ]
