"""The command line."""

import logging
import warnings
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from benchmarks import paper, results, suites
from benchmarks.options import Options, Plan
from benchmarks.report import page
from benchmarks.suites import CASES, SUITES
from tallywood.run import available_threads

RESULTS = Path(__file__).with_name("results")
PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
NAMES = [*SUITES, "paper"]
CORES = available_threads()


def main(
    words: Annotated[list[str] | None, Argument(metavar="[DATA_FOLDER] [SUITE]...", help=", ".join(NAMES))] = None,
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
    mlserver: Annotated[Path | None, Option(exists=True, help="http: an environment with MLServer.")] = None,
    bentoml: Annotated[Path | None, Option(exists=True, help="http: an environment with bentoml.")] = None,
    lleaves: Annotated[Path | None, Option(exists=True, help="prediction: an environment with lleaves.")] = None,
    seconds: Annotated[int, Option(min=1, help="http: the length of each load.")] = 3,
    minutes: Annotated[float, Option(min=0, help="soak: its length.")] = 1,
) -> None:
    """Time Tallywood beside its peers, and write docs/performance.md. By default every suite runs but paper.

    DATA_FOLDER holds tables/*.csv.gz and paper/*.arff, each with the target last; without it, data is generated.
    A run without it, or with --data, --rows, --trees or --threads, is a trial: it prints its page and keeps nothing.
    """
    names = list(words or [])
    folder = Path(names.pop(0)) if names and names[0] not in NAMES and Path(names[0]).is_dir() else None
    if unknown := [name for name in names if name not in NAMES]:
        raise typer.BadParameter(f'"{unknown[0]}" is no folder and no suite. The suites are: {", ".join(NAMES)}.')
    environments = {"mlserver": mlserver, "bentoml": bentoml, "lleaves": lleaves}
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
        environments={name: path.absolute() for name, path in environments.items() if path},
        seconds=seconds,
        minutes=minutes,
    )
    # The peers' advice on their own settings, and the service's on generated tables, would bury the figures.
    warnings.filterwarnings("ignore", module="(?!tallywood|app|benchmarks)")
    logging.getLogger("tallywood.client").setLevel(logging.ERROR)
    if "paper" in names:
        paper.run(options)
    if timed := [name for name in names or SUITES if name in SUITES]:
        publish(timed, options)


def publish(names: list[str], options: Options) -> None:
    """The page is rewritten after each case, so a run that is cut short keeps what it measured."""
    done = []
    for name in names:
        for result in suites.run(name, options):
            done.append(result)
            if not options.is_trial:
                result.save(RESULTS)
                PAGE.write_text(page.render(results.saved(RESULTS, CASES), CASES))
    if not done:
        known = ", ".join(case for name in names for case in SUITES[name].cases)
        raise typer.BadParameter(f"No case matches. The cases are: {known}.")
    print(page.render(done, CASES) if options.is_trial else f"Wrote {PAGE}.")
    if any(result.failure for result in done):
        raise typer.Exit(1)


if __name__ == "__main__":
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command()(main)
    app()
