"""The performance page, from the results. Each section gives a table and the words that go above it."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from benchmarks.report import verdicts
from benchmarks.report.markdown import counted, grid, grouped, other, others, ours, ours_and_lead, table, times
from benchmarks.report.summary import Summary
from benchmarks.results import Figure, Result

INTRODUCTION = """# Performance

`python -m benchmarks DATA_FOLDER` writes this page. [Running the benchmarks](benchmarks.md) has the method and the
data. A lead is the best peer's cost over Tallywood's, so above 1× Tallywood is ahead; over several data sets it is
their geometric mean. Every core is used unless a case says otherwise."""
MANY_TABLES = 5
"""From here on, a case also shows each table."""

Parts = Iterator[tuple[str, str]]


def render(results: Sequence[Result], cases: Sequence[tuple[str, str]]) -> str:
    """`cases` are the suite and name of all that should have a result."""
    figures: verdicts.Figures = {}
    for result in results:
        figures.setdefault(result.suite, []).extend(result.figures)
    blocks = [INTRODUCTION, "\n".join(circumstances(results, cases))]
    blocks += section("Targets", targets(figures)) + section("Where Tallywood loses", losses(figures))
    for suite, (title, parts) in SECTIONS.items():
        if found := figures.get(suite):
            blocks += section(title, parts(found)) + absences(found)
    return "\n\n".join(blocks) + "\n"


def section(title: str, parts: Parts) -> list[str]:
    blocks = [block for words, body in parts if body for block in (words, body) if block]
    return [f"## {title}", *blocks] if blocks else []


def circumstances(results: Sequence[Result], cases: Sequence[tuple[str, str]]) -> Iterator[str]:
    yield f"- **Machine:** {'; '.join(dict.fromkeys(result.machine for result in results))}."
    yield f"- **Versions:** {', '.join(dict.fromkeys(each for result in results for each in result.versions))}."
    yield from (f"- **Failed:** `{each.suite} --case {each.case}`: {each.failure}" for each in results if each.failure)
    done = {(result.suite, result.case) for result in results}
    if missing := Counter(suite for suite, case in cases if (suite, case) not in done):
        listed = (f"{counted(count, 'case')} of `{suite}`" for suite, count in missing.items())
        yield f"- **Not run:** {', '.join(listed)}."


def absences(figures: list[Figure]) -> list[str]:
    absent = Counter((name, why) for each in figures for name, why in each.others.items() if isinstance(why, str))
    listed = "; ".join(f"{name} ({why}) in {counted(count, 'figure')}" for (name, why), count in absent.items())
    return [f"Left out: {listed}."] if absent else []


def targets(figures: verdicts.Figures) -> Parts:
    rows = [(target.title, *verdict) for target in verdicts.TARGETS if (verdict := target.verdict(figures))]
    words = (
        f"A lead counts only if no data set is behind, mean accuracy is within {verdicts.EQUAL_POINTS} points of the "
        f"peers', and RMSE within {verdicts.EQUAL_ERROR:.0%}."
    )
    yield words, table(["work", "target", "measured", "verdict"], rows)


def losses(figures: verdicts.Figures) -> Parts:
    words = (
        f"Every figure in which a peer is faster, or ahead by {verdicts.LOST_POINTS} point of accuracy, "
        f"{verdicts.LOST_ERROR:.0%} of RMSE or {verdicts.LOST_LOG_LOSS:.0%} of mean log loss."
    )
    yield words, table(["suite", "work", "where"], verdicts.losses(figures))


def summaries(figures: list[Figure]) -> dict[str, Summary]:
    found = {work: Summary(each) for work, each in grouped(figures, lambda figure: figure.work).items()}
    return {work: summary for work, summary in found.items() if summary.figures}


def setting(summary: Summary) -> str:
    return ", ".join(filter(None, [counted(len(summary.figures), "table"), summary.figures[0].setting]))


def gaps(summary: Summary) -> tuple[str, str]:
    return (
        f"{summary.accuracy_gap:+z.2f}" if summary.points else "",
        f"{summary.error_gap:+z.1%}" if summary.errors else "",
    )


def leads(figures: list[Figure]) -> Parts:
    columns = ["work", "on", "best peers", "lead", "worst", "accuracy, points", "RMSE"]
    found = summaries(figures)
    rows = [
        (work, setting(each), each.peers, f"**{times(each.lead)}**", times(each.worst.lead), *gaps(each))
        for work, each in found.items()
    ]
    peers = ", ".join(dict.fromkeys(name for figure in figures for name in figure.scores))
    yield f"The same settings on both sides. The peers are {peers}.", table(columns, rows)
    detailed = [figure for each in found.values() if len(each.figures) >= MANY_TABLES for figure in each.figures]
    yield "Tallywood's time on each table, and its lead:", by_variant("table", detailed)


def by_variant(corner: str, figures: list[Figure]) -> str:
    return grid(corner, ((figure.variant, figure.work, ours_and_lead(figure)) for figure in figures))


def shapes(figures: list[Figure]) -> Parts:
    cells = ((each.variant, each.work.split("-")[0], f"{ours_and_lead(each)}, {each.setting}") for each in figures)
    yield "Generated tables: time to fit, and the lead.", grid("shape", cells)


def listing(figures: list[Figure]) -> Parts:
    def ratio(figure: Figure) -> str:
        if not figure.scores:
            return ""
        return f"costs {times(1 / figure.lead)}" if figure.is_floor else f"lead **{times(figure.lead)}**"

    for words, found in grouped(figures, lambda figure: figure.setting).items():
        rows = [(figure.work, ours(figure), others(figure), ratio(figure)) for figure in found]
        width = 4 if any(figure.others for figure in found) else 2
        yield words, table(["work", "Tallywood", "beside", "ratio"][:width], (row[:width] for row in rows))


def interfaces(figures: list[Figure]) -> Parts:
    cells = [(each.work, each.variant, ours(each)) for each in figures]
    cells += [
        (each.work, "beside", ("floor, " if each.is_floor else "") + other(each, each.fastest))
        for each in figures
        if each.scores
    ]
    yield figures[0].setting, grid("work", cells)


def estimators(figures: list[Figure]) -> Parts:
    yield figures[0].setting, by_variant("`X`", figures)


def growth(figures: list[Figure]) -> Parts:
    for words, found in grouped(figures, lambda figure: figure.setting).items():
        cells = ((each.work, each.variant, f"{times(1 / each.lead)} to {ours(each)}") for each in found)
        yield words, grid("work", cells)


SECTIONS: dict[str, tuple[str, Callable[[list[Figure]], Parts]]] = {
    "training": ("Training", leads),
    "shapes": ("Unusual shapes", shapes),
    "prediction": ("Prediction", leads),
    "http": ("HTTP", listing),
    "interfaces": ("Every feature through every interface", interfaces),
    "estimators": ("Estimators on data frames", estimators),
    "growth": ("Growth", growth),
    "soak": ("Soak", listing),
}
