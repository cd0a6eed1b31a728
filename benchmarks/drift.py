"""How often drift is flagged on held-out rows, and how often a changed column is found.

    python -m benchmarks.drift DATA/tables

Each CSV file's last column is its target. Half of its rows train a small forest, and the others are sent.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import polars as pl
import typer

from tallywood.analysis.drift import tally
from tallywood.arrays import Floats
from tallywood.drift.reference import Fences
from tallywood.drift.verdict import Verdict, judge
from tallywood.ensemble.model import Model
from tallywood.limits import Limits
from tallywood.run import Run
from tallywood.tables.options import ReadOptions
from tallywood.tables.read import read_table, table_from_frame
from tallywood.training import TrainingSpec, train

MOST_ROWS = 10_000
SIZES, DRAWS = (100, 1_000, 10_000), 10
CHANGED_ROWS, SAMPLED_ROWS = 1_000, 200
CHANGES: dict[str, Callable[[Floats, float], Floats]] = {
    "shifted by half a standard deviation": lambda values, deviation: values + deviation / 2,
    "doubled": lambda values, deviation: values * 2,
    "times 100": lambda values, deviation: values * 100,
    "emptied": lambda values, deviation: values * np.nan,
}

Finding = tuple[str, str, bool]
"""What was asked, of which column, and the answer."""


def main(folder: Path, algorithm: str = "random_forest", trees: int = 10, verbose: bool = False) -> None:
    asked: Counter[str] = Counter()
    flagged: Counter[str] = Counter()
    for path in sorted(folder.glob("*.csv*")):
        model, held_out = _train(path, algorithm, trees)
        for question, column, answer in [*_false_alarms(model, held_out), *_changes(model, held_out)]:
            asked[question] += 1
            flagged[question] += answer
            if verbose and answer == question.startswith("held out"):
                print(f"{path.name}: {question}: {column}")
    print("| rows | flagged | of | share |\n| --- | --- | --- | --- |")
    for question, count in sorted(asked.items()):
        print(f"| {question} | {flagged[question]:,} | {count:,} | {flagged[question] / count:.2%} |")


def _train(path: Path, algorithm: str, trees: int) -> tuple[Model, Floats]:
    table = read_table(path, ReadOptions(), Limits())
    frame = pl.DataFrame({each.name: table.values(each.name) for each in table.columns})
    frame = frame.sample(min(len(frame), 2 * MOST_ROWS), shuffle=True, seed=0)
    spec = TrainingSpec(target=frame.columns[-1], algorithm=algorithm, params={"n_estimators": trees})
    model = train(table_from_frame(frame[: len(frame) // 2]), spec, Run(threads=1), Limits()).model
    return model, model.schema.encode_frame(frame[len(frame) // 2 :]).matrix


def _judged(model: Model, matrix: Floats) -> Verdict:
    assert model.reference
    predicted = model.ensemble.predict(matrix)
    return judge(model.reference, tally(model, matrix, predicted, np.ones(len(matrix)), SAMPLED_ROWS))


def _false_alarms(model: Model, held_out: Floats) -> Iterator[Finding]:
    for size in SIZES:
        for draw in range(min(DRAWS, len(held_out) // size)):
            verdict = _judged(model, held_out[draw * size : (draw + 1) * size])
            yield from ((f"held out, {size:,}: columns", each.column, each.drifted) for each in verdict.columns)
            for name, part in (("prediction", verdict.prediction), ("disagreement", verdict.disagreement)):
                if part:
                    yield f"held out: {name}", f"{size:,} rows", part.drifted
    fences = Fences(model.schema, model.reference)
    for row in held_out:
        warnings = fences.warnings(row[None])
        yield "held out: rows warned of", "".join(warnings), bool(warnings)


def _changes(model: Model, held_out: Floats) -> Iterator[Finding]:
    """One column at a time, and only where the change alters at least one cell in fifty."""
    sent, fences = held_out[:CHANGED_ROWS], Fences(model.schema, model.reference)
    for column, feature in zip(model.schema.columns, model.schema.first_features, strict=True):
        values = sent[:, feature]
        for name in CHANGES if column.type == "number" else ["emptied"]:
            changed = sent.copy()
            changed[:, feature] = CHANGES[name](values, float(np.nanstd(values)))
            if np.isclose(changed[:, feature], values, equal_nan=True).mean() <= 0.98:
                found = {each.column: each.drifted for each in _judged(model, changed).columns}
                yield f"{name}: columns", column.name, found[column.name]
                if name == "times 100":
                    yield f"{name}: requests warned of", column.name, bool(fences.warnings(changed))


if __name__ == "__main__":
    typer.run(main)
