"""The command line."""

import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from benchmarks import cases, footprint, library, paper, report, serving, soak
from benchmarks.options import Options, Plan
from tallywood.run import available_threads


def training(options: Options) -> None:
    library.run(cases.TRAINING, library.training, options)
    library.run(cases.FOOTPRINT, footprint.compare, options)


SUITES: dict[str, Callable[[Options], None]] = {
    "accuracy": partial(library.run, cases.ACCURACY, library.accuracy),
    "training": training,
    "prediction": partial(library.run, cases.PREDICTION, library.prediction),
    "http": serving.run,
    "shapes": partial(library.run, cases.SHAPES, library.training),
    "auto": partial(library.run, cases.AUTO, library.training),
    "soak": soak.run,
    "paper": paper.run,
}
ON_REQUEST = ["auto", "soak", "paper"]
CORES = available_threads()


def main(
    words: Annotated[list[str] | None, Argument(metavar="[DATA_FOLDER] [SUITE]...", help=", ".join(SUITES))] = None,
    case: Annotated[list[str] | None, Option(help="Only this case; may repeat, and * matches anything.")] = None,
    data: Annotated[list[str] | None, Option(help="This data set in place of a case's own; may repeat.")] = None,
    rows: Annotated[int | None, Option(min=50, help="Use at most this many rows of each data set.")] = None,
    trees: Annotated[int | None, Option(min=1, help="Trees or rounds, in place of a case's own.")] = None,
    full: Annotated[bool, Option("--full", help="100 trees, every row and every slow peer everywhere.")] = False,
    threads: Annotated[int, Option(min=1, help="Threads for each library; processes for paper.")] = CORES,
    folds: Annotated[int, Option(min=2, help="paper: folds.")] = 10,
    repeats: Annotated[int, Option(min=1, help="paper: repeats of the cross-validation.")] = 10,
    large_repeats: Annotated[int | None, Option(min=1, help="paper: repeats on sets of 3,000 rows or more.")] = None,
    large_folds: Annotated[int | None, Option(min=2, help="paper: folds on those sets.")] = None,
    mlserver: Annotated[Path | None, Option(help="http: a virtual environment with mlserver-sklearn.")] = None,
    seconds: Annotated[int, Option(min=1, help="http: the length of each load.")] = 4,
    minutes: Annotated[float, Option(min=0, help="soak: its length.")] = 10,
) -> None:
    """Time Tallywood beside its peers, and print Markdown tables.

    DATA_FOLDER holds tables/*.csv.gz and paper/*.arff, each with the target last; without it, data is generated.
    By default every suite runs but auto, soak and paper.
    """
    suites = list(words or [])
    folder = Path(suites.pop(0)) if suites and suites[0] not in SUITES and Path(suites[0]).is_dir() else None
    if unknown := [name for name in suites if name not in SUITES]:
        raise typer.BadParameter(f'"{unknown[0]}" is no folder and no suite. The suites are: {", ".join(SUITES)}.')
    options = Options(
        folder=folder,
        cases=case or [],
        data=data or [],
        rows=rows,
        trees=trees,
        full=full,
        threads=threads,
        plan=Plan(repeats, folds),
        large_plan=Plan(large_repeats or repeats, large_folds or folds),
        mlserver=mlserver,
        seconds=seconds,
        minutes=minutes,
    )
    # The peers' advice on their own settings would land in the middle of the tables.
    warnings.filterwarnings("ignore", module="(?!tallywood|app|benchmarks)")
    report.machine()
    for name in suites or [name for name in SUITES if name not in ON_REQUEST]:
        report.say(f"## {name}")
        start = time.monotonic()
        SUITES[name](options)
        report.say(f"{name} took {time.monotonic() - start:.0f} s.")


if __name__ == "__main__":
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command()(main)
    app()
