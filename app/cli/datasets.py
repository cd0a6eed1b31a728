"""Commands for datasets."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from app.cli.calling import AsJson, ReadPairs, Url, calling, pairs
from app.cli.showing import as_text, moment, note, say, show_json, show_table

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
