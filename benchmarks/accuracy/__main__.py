"""The command line: prints the tables of docs/choosing.md, and draws their plot."""

import json
from pathlib import Path
from statistics import geometric_mean, median
from typing import Annotated

import typer
from threadpoolctl import threadpool_limits
from typer import Option

from benchmarks.accuracy import contenders
from benchmarks.accuracy.contenders import Score
from benchmarks.accuracy.tables import tasks
from benchmarks.report.markdown import table
from tallywood.training import warm_up

PEERS = {"catboost": "CatBoost", "autogluon": "AutoGluon", "lightgbm": "LightGBM"}
ALGORITHMS = ["auto", "gradient_boosting", "flt", "random_forest", "adaboost"]
SOLVED = 0.001
"""Below this share of a constant's error, one row decides a ratio, so such a table stays out of the means."""
RESULTS = Path(__file__).parents[1] / "results" / "accuracy"

Scores = dict[str, dict[str, Score]]
"""By contender, then by table."""


def main(
    data: Annotated[Path, typer.Argument(exists=True, help="Holds tables/, mixed/ and paper/.")],
    peers: Annotated[Path | None, Option(exists=True, help="An environment with the three peers.")] = None,
    half: Annotated[str, Option(help="`tuning` is for choosing defaults.")] = "reporting",
    algorithm: Annotated[list[str], Option(help="May repeat, and be followed by a space and JSON.")] = ALGORITHMS,
    seed: int = 0,
    results: Annotated[Path, Option(help="Where the splits and the peers' results are kept.")] = RESULTS,
    plot: Annotated[Path | None, Option(help="A picture to write.")] = None,
) -> None:
    warm_up()
    scores: Scores = {}
    constants = {}
    for task in tasks(data, results, half):
        constants[task.name] = contenders.constant(task)
        for module, name in PEERS.items():
            if score := contenders.peer(task, module, peers and peers / "bin" / "python"):
                scores.setdefault(name, {})[task.name] = score
        for choice in algorithm:
            name, _, params = choice.partition(" ")
            with threadpool_limits(1):
                scores.setdefault(choice, {})[task.name] = contenders.ours(task, name, json.loads(params or "{}"), seed)
    if "CatBoost" not in scores:
        raise typer.BadParameter("Errors are given as shares of CatBoost's, so --peers is needed.")
    solved = {each for own in scores.values() for each, score in own.items() if score.error < SOLVED * constants[each]}
    unsolved = {name: {each: own[each] for each in own if each not in solved} for name, own in scores.items()}
    print(summary(unsolved, constants), by_table(scores), f"Left out of the means: {sorted(solved)}", sep="\n\n")
    if plot:
        draw(unsolved, plot)


def ratios(scores: Scores, name: str, against: str = "CatBoost") -> list[float]:
    return [
        score.error / scores[against][each].error for each, score in scores[name].items() if each in scores[against]
    ]


def summary(scores: Scores, constants: dict[str, float]) -> str:
    rows = []
    for name, own in scores.items():
        errors = ratios(scores, name)
        beside_autogluon = f"{geometric_mean(ratios(scores, name, 'AutoGluon')):.3f}" if "AutoGluon" in scores else ""
        predict_seconds = geometric_mean(score.predict_seconds for score in own.values())
        rows.append(
            [
                name,
                *(f"{figure(errors):.3f}" for figure in (geometric_mean, median, max)),
                str(sum(error < 1 for error in errors)),
                beside_autogluon,
                f"{max(score.error / constants[each] for each, score in own.items()):.3f}",
                f"{geometric_mean(score.fit_seconds for score in own.values()):.2f}",
                f"{1000 * predict_seconds:.0f}" if predict_seconds < float("inf") else "",
            ]
        )
    heads = [
        "model",
        "error over CatBoost's",
        "median",
        "worst",
        f"wins of {len(scores['CatBoost'])}",
        "over AutoGluon's",
    ]
    return table([*heads, "over a constant's, at worst", "fit, CPU s", "10,000 rows, ms"], rows)


def by_table(scores: Scores) -> str:
    others, boosted = [name for name in scores if name != "CatBoost"], scores.get("gradient_boosting", {})
    rows = []
    for each, score in scores["CatBoost"].items():
        errors = (f"{scores[name][each].error / score.error:.3f}" for name in others)
        slowness = f"{boosted[each].predict_seconds / score.predict_seconds:.2f}" if boosted else ""
        rows.append([each, f"{score.error:.4g}", *errors, slowness])
    return table(["table", "CatBoost's error", *others, "boosting's time to predict"], rows)


def draw(scores: Scores, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    axes.axhline(1, color="0.85", zorder=0)
    quickest = min(geometric_mean(score.fit_seconds for score in own.values()) for own in scores.values())
    for name, own in scores.items():
        point = geometric_mean(score.fit_seconds for score in own.values()), geometric_mean(ratios(scores, name))
        axes.scatter(*point, color="0.45" if name in PEERS.values() else "#1f7a4d")
        # The quickest crowd together, so their names go to the left.
        side, offset = ("right", -7) if point[0] < 1.2 * quickest else ("left", 7)
        axes.annotate(name, point, xytext=(offset, 2), textcoords="offset points", ha=side)
    axes.set(xscale="log", xlabel="CPU seconds to fit", ylabel="held-out error, over CatBoost's")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.margins(x=0.25, y=0.1)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command()(main)
    app()
