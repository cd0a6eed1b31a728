"""Numbers and tables as Markdown."""

from collections.abc import Callable, Iterable, Sequence

from benchmarks.results import Figure, Unit

Row = Sequence[object]


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def times(ratio: float) -> str:
    return f"{number(ratio)}×"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def amount(cost: float, unit: Unit = "seconds") -> str:
    if unit == "count":
        return f"{cost:,.0f}"
    if unit == "seconds a request":
        return f"{number(1 / cost)} a second"
    scales = {"GB": 1e9, "MB": 1e6, "kB": 1e3} if unit == "bytes" else {"s": 1, "ms": 1e-3, "µs": 1e-6}
    name = next((name for name, scale in scales.items() if cost >= scale), [*scales][-1])
    return f"{number(cost / scales[name])} {name}"


def ours(figure: Figure) -> str:
    return amount(figure.ours.cost, figure.unit)


def ours_and_lead(figure: Figure) -> str:
    return f"{ours(figure)} ({times(figure.lead)})" if figure.scores else ours(figure)


def other(figure: Figure, name: str) -> str:
    score = figure.others[name]
    return f"{name}: {score if isinstance(score, str) else amount(score.cost, figure.unit)}"


def others(figure: Figure) -> str:
    return "; ".join(other(figure, name) for name in figure.others)


def row(cells: Row) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def heading(columns: Row) -> str:
    return f"{row(columns)}\n{row(['---'] * len(columns))}"


def table(columns: Row, rows: Iterable[Row]) -> str:
    """Nothing, if there are no rows."""
    lines = list(map(row, rows))
    return "\n".join([heading(columns), *lines]) if lines else ""


def grid(corner: str, cells: Iterable[tuple[str, str, str]]) -> str:
    """From each cell's row, column and text. Rows and columns keep the order in which they first come."""
    texts = {(down, across): text for down, across, text in cells}
    downs, acrosses = (dict.fromkeys(place[side] for place in texts) for side in (0, 1))
    return table([corner, *acrosses], ([down, *(texts.get((down, each), "") for each in acrosses)] for down in downs))


def grouped(figures: Iterable[Figure], key: Callable[[Figure], str]) -> dict[str, list[Figure]]:
    groups: dict[str, list[Figure]] = {}
    for figure in figures:
        groups.setdefault(key(figure), []).append(figure)
    return groups
