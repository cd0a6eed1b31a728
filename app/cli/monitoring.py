"""Commands for a live model: its drift, log, outcomes, performance, replays and challengers."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from .calling import AsJson, ModelName, ReadPairs, Url, VersionName, calling, pairs
from .output import as_text, headline, moment, note, say, show_json, show_table


def drift(
    name: ModelName,
    version: VersionName = None,
    since: Annotated[str | None, typer.Option(metavar="YYYY-MM-DD", help="Default: the last seven days.")] = None,
    reference: Annotated[
        str | None, typer.Option(metavar="DATA", help="First give training counts to a version that has none.")
    ] = None,
    read: ReadPairs = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Show how the rows that a model was sent differ from those that it learnt."""
    with calling(url) as client:
        model = client.model(name, version)
        if reference:
            model.add_drift_reference(reference, reading=pairs(read))
        report = model.drift(since)
    if as_json:
        return show_json(report)
    say(f"Version {report['version']} was sent {report['rows']:,} rows since {report['since']}.")
    if not report["rows"]:
        return None
    prediction = [report["prediction"] | {"column": "(the prediction)"}] if report["prediction"] else []
    rows = [
        (each["column"], round(each["score"], 3), "yes" if each["drifted"] else "no", _largest_gain(each))
        for each in (*report["columns"], *prediction)
    ]
    show_table(["column", "score", "drifted", "grew most"], rows)
    if trees := report["disagreement"]:
        finding = "disagree" if trees["drifted"] else "do not clearly disagree"
        figures = f"{as_text(trees['sent'])} against {as_text(trees['held_out'])}"
        say(f"The trees {finding} more than on held-out rows: {figures}.")
    return None


def _largest_gain(column: dict[str, Any]) -> str | None:
    most = max(column["bins"], key=lambda each: each["sent"] - each["training"])
    return f"{most['label']}: {most['training']:.0%} → {most['sent']:.0%}" if column["drifted"] else None


def logging(
    name: ModelName,
    keep: Annotated[Literal["nothing", "answers", "rows"] | None, typer.Option(help="What to keep.")] = None,
    days: Annotated[float | None, typer.Option(help="How long to keep it.")] = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Show or change what a model's prediction log keeps."""
    with calling(url) as client:
        model = client.model(name)
        settings = model.logging()
        if keep or days is not None:
            settings = model.set_logging(keep or settings["keep"], days)
    if as_json:
        return show_json(settings)
    return say(f"The log of {name} keeps {settings['keep']}. Entries stay for {as_text(settings['days'])} days.")


def log(
    name: ModelName,
    entry_id: Annotated[str, typer.Argument(metavar="ID", help="The prediction's id.")],
    erase: Annotated[bool, typer.Option("--erase", help="Remove it, and its outcome, from the storage.")] = False,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Show a logged prediction, or erase it."""
    with calling(url) as client:
        if erase:
            client.model(name).erase(entry_id)
            return note("Erased.")
        first = client.model(name).logged(entry_id)
    if as_json:
        return show_json(first)
    rows = [
        (
            moment(each["created_at"]),
            each["version"],
            each["key_name"],
            each["answer"].get("label", each["answer"].get("value")),
            first["actual"],
            each["row"] and [f"{column}: {as_text(cell)}" for column, cell in each["row"].items()],
        )
        for each in (first, *first["repeats"])
    ]
    return show_table(["when", "version", "key", "answer", "actual", "row"], rows)


def outcomes(
    name: ModelName,
    file: Annotated[Path, typer.Argument(help="A table with the columns id and actual.")],
    read: ReadPairs = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Tell what really happened to logged predictions."""
    with calling(url) as client:
        answer = client.model(name).add_outcomes(file, reading=pairs(read))
    return show_json(answer) if as_json else say(f"Received: {answer['received']:,}.")


def performance(
    name: ModelName,
    since: Annotated[str | None, typer.Option(metavar="YYYY-MM-DD", help="The first day, in UTC.")] = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Show how each version has done on the outcomes, in all and by day, and how its challengers compare."""
    with calling(url) as client:
        report = client.model(name).performance(since)
    if as_json:
        return show_json(report)
    if not report["versions"]:
        return note(f"The log is empty. `tallywood logging {name} --keep rows` turns it on.")
    rows = [
        (period["day"], each["version"], each["predictions"], each["rows"], headline(each["metrics"]))
        for period in ({"day": "all", **report}, *report["days"])
        for each in period["versions"]
    ]
    show_table(["day", "version", "predictions", "outcomes", "score"], rows)
    for contest in report["challengers"]:
        say()
        say(f"On the alias {contest['alias']}{'' if contest['is_running'] else ', earlier'}:")
        sides = [(side, contest[side]) for side in ("champion", "challenger")]
        scores = [(side, each["version"], each["rows"], headline(each["metrics"])) for side, each in sides]
        show_table(["side", "version", "outcomes", "score"], scores)
        say(_verdict(contest, f"Version {contest['better']} is"))
    return None


def replay(
    name: ModelName,
    version: Annotated[str, typer.Argument(help="A number or an alias.")],
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Have a version answer the log's kept rows, and show what would have changed."""
    with calling(url) as client:
        result = client.model(name, version).replay()
    if as_json:
        return show_json(result)
    say(f"Version {version} changes {result['changed']:,} of {result['rows']:,} answers.")
    if result["outcomes"]:
        rows = [(side, result["outcomes"], headline(result[side])) for side in ("logged", "replayed")]
        show_table(["answers", "outcomes", "score"], rows)
    return say(_verdict(result, f"The {result['better']} answers are"))


def _verdict(comparison: dict[str, Any], winner_is: str) -> str:
    if comparison["p_value"] is None:
        return "It takes outcomes to tell which is better."
    finding = f"{winner_is} better by more than chance" if comparison["better"] else "The difference could be chance"
    return f"{finding} (p = {comparison['p_value']:.2g})."


def log_dataset(
    name: ModelName,
    dataset: Annotated[str, typer.Argument(help="The new dataset's name.")],
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Make a dataset of the log's kept rows that have outcomes."""
    with calling(url) as client:
        made = client.model(name).log_dataset(dataset)
    return show_json(made) if as_json else say(f"Dataset {made['name']}: {made['rows']:,} rows.")


def challenge(
    name: ModelName,
    version: Annotated[str, typer.Argument(help="The challenger: a number or an alias.")],
    share: Annotated[float, typer.Option(help="The share of requests that it answers.")] = 0.1,
    alias: Annotated[str, typer.Option(help="The alias whose requests are shared.")] = "default",
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Give a version a share of the live requests. `tallywood promote` of either side ends the trial."""
    with calling(url) as client:
        answer = client.model(name, version).challenge(share, alias)
    if as_json:
        return show_json(answer)
    challenger = answer["challenger"]["version"]
    return say(
        f"Version {challenger} answers {100 * share:g}% of the requests, and version {answer['version']} the rest."
    )
