"""Commands that train models and judge them."""

import json
import re
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from .calling import AsJson, DataName, ModelName, Promote, ReadPairs, Url, VersionName, calling, pairs, typed_pairs
from .output import note, say, show_json, show_metrics, show_segments, show_table
from .resources import show_version

if TYPE_CHECKING:
    from tallywood.client.shapes import Candidate, Decision

COLUMNS = "Columns"

Target = Annotated[str, typer.Option("--target", "-t", help="The column to predict.")]
Task = Annotated[
    Literal["classification", "regression"] | None, typer.Option(help="Default: from the target's values.")
]
Features = Annotated[
    list[str] | None,
    typer.Option("--features", help="Learn only from this column; repeat it.", rich_help_panel=COLUMNS),
]
Ignore = Annotated[list[str] | None, typer.Option(help="Leave out this column; repeat it.", rich_help_panel=COLUMNS)]
WeightColumn = Annotated[str | None, typer.Option(help="Says how much each row counts.", rich_help_panel=COLUMNS)]
ExposureColumn = Annotated[
    str | None,
    typer.Option(help="Multiplies the rate that a poisson, gamma or tweedie loss learns.", rich_help_panel=COLUMNS),
]
GroupColumn = Annotated[
    str | None, typer.Option(help="Rows that share its value stay on one side of a split.", rich_help_panel=COLUMNS)
]
TimeColumn = Annotated[
    str | None, typer.Option(help="A date or a number: the latest rows are held out.", rich_help_panel=COLUMNS)
]
Metric = Annotated[
    str | None, typer.Option(help="What to judge by, such as auc or mae. Default: log_loss, or rmse for numbers.")
]
Costs = Annotated[
    str | None,
    typer.Option(metavar="JSON", help="""Answer at least cost[actual][answered], as in '{"bad": {"good": 10}}'."""),
]
Threshold = Annotated[
    str | None, typer.Option(metavar="CLASS=P", help="Answer this class from this probability up, as in bad=0.1.")
]
Seed = Annotated[int, typer.Option(help="The same seed and rows give the same result.")]


def train(
    data: DataName,
    target: Target,
    name: Annotated[str | None, typer.Option(help="The model's name. Default: from DATA.")] = None,
    algorithm: Annotated[str, typer.Option("--algorithm", "-a", help="`tallywood algorithms` lists them.")] = "flt",
    param: Annotated[
        list[str] | None, typer.Option("--param", "-p", metavar="NAME=VALUE", help="Such as n_estimators=200.")
    ] = None,
    task: Task = None,
    features: Features = None,
    ignore: Ignore = None,
    weight_column: WeightColumn = None,
    exposure_column: ExposureColumn = None,
    group_column: GroupColumn = None,
    time_column: TimeColumn = None,
    metric: Metric = None,
    costs: Costs = None,
    threshold: Threshold = None,
    evaluation: Annotated[
        Literal["auto", "none", "cross_validation", "holdout"], typer.Option(help="How to score the model.")
    ] = "auto",
    validation: Annotated[str | None, typer.Option(metavar="DATA", help="Take the metrics from these rows.")] = None,
    seed: Seed = 0,
    promote: Promote = None,
    read: ReadPairs = None,
    wait: Annotated[bool, typer.Option(help="Wait for the model, or only print the job's id.")] = True,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Train the next version of a model, and show how good it is."""
    with calling(url) as client:
        job = client.start_training(
            data,
            target,
            name=name,
            algorithm=algorithm,
            params=typed_pairs(param),
            task=task,
            features=features,
            ignore=ignore,
            weight_column=weight_column,
            exposure_column=exposure_column,
            group_column=group_column,
            time_column=time_column,
            metric=metric,
            decision=_decision(costs, threshold),
            evaluation=evaluation,
            validation=validation,
            promote=promote,
            seed=seed,
            reading=pairs(read),
        )
        if not wait:
            return show_json(job) if as_json else say(job["id"])
        model = client.model(str(job["model"]), client.wait(job)["version"])
        show_version(model, as_json)
        if as_json:
            return None
        if (served := model.history()["default_version"]) != model.version:
            state = f"Version {served} is served" if served else "No version is served"
            return note(f"{state}. To change that: tallywood promote {model.name} {model.version}")
        file = shlex.quote(data) if Path(data).is_file() else "FILE"
        return note(f"Next: tallywood predict {model.name} {file}")


def update(
    name: ModelName,
    data: DataName,
    promote: Promote = None,
    read: ReadPairs = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Teach an online forest more rows, as its next version."""
    with calling(url) as client:
        show_version(client.model(name).update(data, promote=promote, reading=pairs(read)), as_json)


def decide(
    name: ModelName,
    costs: Costs = None,
    threshold: Threshold = None,
    version: VersionName = None,
    promote: Promote = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Set a model's label by costs or a threshold, as its next version. Nothing is trained."""
    if (decision := _decision(costs, threshold)) is None:
        raise typer.BadParameter("Give --costs or --threshold.")
    with calling(url) as client:
        show_version(client.model(name, version).decide(decision, promote=promote), as_json)


def _decision(costs: str | None, threshold: str | None) -> "Decision | None":
    """The service judges the classes and the numbers."""
    decision: Decision = {}
    try:
        if costs is not None:
            decision["costs"] = json.loads(costs)
        if threshold is not None:
            label, probability = threshold.rsplit("=", 1)  # A class such as <=50K has a sign of its own.
            decision["threshold"] = {label: float(probability)}
    except ValueError:
        raise typer.BadParameter("""Write --costs as '{"bad": {"good": 10}}', and --threshold as bad=0.1.""") from None
    return decision or None


def evaluate(
    name: ModelName,
    data: DataName,
    by: Annotated[str | None, typer.Option(metavar="COLUMN", help="Also score each of its values apart.")] = None,
    version: VersionName = None,
    read: ReadPairs = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Score a model on other labelled rows."""
    with calling(url) as client:
        metrics = client.model(name, version).evaluate(data, by=by, reading=pairs(read))
    (show_json if as_json else show_metrics)(metrics)
    if by is not None and not as_json:
        show_segments(metrics, by)


def compare(
    data: DataName,
    target: Target,
    algorithms: Annotated[
        list[str] | None,
        typer.Option(
            "--algorithm",
            "-a",
            help="A candidate, such as flt or 'flt max_depth=3'; repeat it. "
            "Default: flt, random_forest and gradient_boosting.",
        ),
    ] = None,
    folds: Annotated[int | None, typer.Option(help="Default: 5.")] = None,
    repeats: Annotated[int | None, typer.Option(help="How many times to draw the folds. Default: 2.")] = None,
    task: Task = None,
    features: Features = None,
    ignore: Ignore = None,
    weight_column: WeightColumn = None,
    exposure_column: ExposureColumn = None,
    group_column: GroupColumn = None,
    time_column: TimeColumn = None,
    metric: Metric = None,
    seed: Seed = 0,
    read: ReadPairs = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Tell which algorithm suits a table, and whether the difference is more than luck."""
    with calling(url) as client:
        result = client.compare(
            data,
            target,
            list(map(_candidate, algorithms)) if algorithms else None,
            folds=folds,
            repeats=repeats,
            task=task,
            features=features,
            ignore=ignore,
            weight_column=weight_column,
            exposure_column=exposure_column,
            group_column=group_column,
            time_column=time_column,
            metric=metric,
            seed=seed,
            reading=pairs(read),
        )
    (show_json if as_json else _show_comparison)(result)


def algorithms(
    name: Annotated[str | None, typer.Argument(help="Show this algorithm's parameters.")] = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """List the algorithms, or the parameters of one."""
    with calling(url) as client:
        found = {each["name"]: each for each in client.algorithms()}
    if name and name not in found:
        raise typer.BadParameter(f"Use one of: {', '.join(found)}.")
    if as_json:
        show_json(found[name] if name else list(found.values()))
    elif name:
        fields = found[name]["params"]["properties"].items()
        rows = [
            (key, _as_typed(each.get("default")), " ".join(each.get("description", "").split())) for key, each in fields
        ]
        show_table(["parameter", "default", "meaning"], rows)
    else:
        show_table(["algorithm", "what it is"], [(each["name"], each["summary"]) for each in found.values()])


def _as_typed(value: object) -> str:
    """As `-p` would read it: `max_features` 1.0 is every column, and 1 is one."""
    return "" if value is None else value if isinstance(value, str) else json.dumps(value)


def _candidate(text: str) -> "Candidate":
    algorithm, _, rest = text.strip().partition(" ")
    # A value, such as a JSON list, may have spaces of its own.
    params = re.split(r"\s+(?=\w+=)", rest.strip()) if rest else []
    return {"algorithm": algorithm, "params": typed_pairs(params)}


def _show_comparison(result: dict[str, Any]) -> None:
    best = result["best"]
    against_best = {
        pair["second"] if pair["first"] == best else pair["first"]: pair["p_value"]
        for pair in result["pairs"]
        if best in (pair["first"], pair["second"])
    }
    rows = [(each["name"], each["mean"], each["std"], against_best.get(each["name"])) for each in result["candidates"]]
    header = ["candidate", result["metric"], "std", "p against the best"]
    show_table(header, [*rows, ("(baseline)", result["baseline"], None, None)])
    say()
    say(result["verdict"])
