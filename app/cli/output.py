"""Printing. Results go to standard output, everything else to standard error, and data never drives the terminal."""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

METRICS = (
    "accuracy",
    "balanced_accuracy",
    "f1",
    "auc",
    "average_precision",
    "log_loss",
    "deviance",
    "pinball",
    "rmse",
    "mae",
    "r2",
)
SEGMENT_FIGURES = ("auc", "precision", "recall", "expected_cost", "mean_prediction", "mean_outcome")
UNLIMITED_WIDTH = 100_000


def printable(text: str) -> str:
    """With control characters, such as a terminal's escapes, spelt out."""
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)


def say(text: str = "") -> None:
    print(printable(text), flush=True)


def note(text: str) -> None:
    print(printable(text), file=sys.stderr)


def show_json(answer: object) -> None:
    print(json.dumps(answer, indent=2 if sys.stdout.isatty() else None))


def as_text(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if 9999.5 <= abs(value) < 1e15 else f"{value:.4g}"
    return "" if value is None else json.dumps(value) if isinstance(value, bool) else str(value)


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Columns that are empty throughout are left out. A cell that is a list takes a line for each item."""
    from rich.box import SIMPLE_HEAD
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    listed = list(rows)
    places = [place for place in range(len(header)) if any(row[place] is not None for row in listed)]
    table = Table(box=SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for place in places:
        is_numeric = all(isinstance(row[place], int | float | None) for row in listed)
        title = Text(printable(header[place]))
        # The first column holds names and ids, which must stay in one piece to be copied.
        table.add_column(title, justify="right" if is_numeric else "left", overflow="fold", no_wrap=not place)
    for row in listed:
        table.add_row(*(Text(_cell_text(row[place])) for place in places))
    Console(width=None if sys.stdout.isatty() else UNLIMITED_WIDTH).print(table)


def _cell_text(cell: object) -> str:
    return "\n".join(printable(as_text(line)) for line in (cell if isinstance(cell, list) else [cell]))


def show_metrics(metrics: Mapping[str, Any]) -> None:
    """The headline metric comes first, with its interval."""
    first, new = metrics["metric"], metrics.get("new_subjects", {})
    rows = [
        (name, metrics[name], _interval(metrics) if name == first else None, metrics[f"baseline_{name}"], new.get(name))
        for name in dict.fromkeys([first, *METRICS, "expected_cost"])
        if name in metrics
    ]
    show_table(["metric", "model", "95% interval", "baseline", f"for a new {new.get('column')}"], rows)
    if "mean_outcome" in metrics:
        about = f" of {as_text(metrics['positive_class'])}" if "positive_class" in metrics else ""
        predicted, actual = as_text(metrics["mean_prediction"]), as_text(metrics["mean_outcome"])
        say(f"Mean prediction{about}: {predicted}. Mean outcome: {actual}.")
    if "recall" in metrics:
        precision, recall = (as_text(metrics[name]) or "undefined" for name in ("precision", "recall"))
        say(f"The label {as_text(metrics['positive_class'])} has precision {precision} and recall {recall}.")
    if "class_weight" in metrics:
        say(f"Only {first} is weighted by class.")


def show_segments(metrics: Mapping[str, Any], column: str) -> None:
    first = metrics["metric"]
    others = [name for name in SEGMENT_FIGURES if name != first]
    rows = [
        (as_text(each["value"]) or "(missing)", each["rows"], each[first], _interval(each), *map(each.get, others))
        for each in metrics["segments"]
    ]
    say()
    show_table([column, "rows", first, "95% interval", *others], rows)


def _interval(metrics: Mapping[str, Any]) -> str | None:
    return " to ".join(map(as_text, metrics.get("confidence_interval") or ())) or None


def headline(metrics: Mapping[str, Any] | None) -> str | None:
    """The one metric to show in a list."""
    if not metrics:
        return None
    name, interval = metrics["metric"], _interval(metrics)
    return f"{name} {as_text(metrics[name])}" + (f" ({interval})" if interval else "")


def moment(timestamp: str) -> str:
    return f"{datetime.fromisoformat(timestamp).astimezone():%Y-%m-%d %H:%M}"
