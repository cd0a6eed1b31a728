"""The job that predicts every row of a dataset."""

from pathlib import Path

import polars as pl

from app.messages import Outcome
from app.storage import RESULT_FILES
from app.worker.task import Task
from tallywood.ensemble.answers import PredictOptions, predictions_frame

BLOCK_ROWS = 50_000
FORMULA_START = r"^\s*[=+\-@]|^[\t\r]"
PLAIN_NUMBER = r"^\s*[+-]?(\d[\d.,]*|[.,]\d+)([eE][+-]?\d+)?%?\s*$"


def score(task: Task) -> Outcome:
    model, cells = task.model("model"), task.cells("dataset")
    matrix, warnings = model.schema.encode_cells(cells)
    options = PredictOptions(voting=task.spec["voting"], interval=task.spec["interval"])
    blocks = []
    for start in range(0, len(matrix), BLOCK_ROWS):
        task.run.progress(start / len(matrix))
        blocks.append(predictions_frame(model, matrix[start : start + BLOCK_ROWS], options, task.run.threads))
    predictions = pl.concat(blocks).to_dict()

    kept: dict[str, pl.Series] = {}
    for column in dict.fromkeys(task.spec["keep_columns"]):
        name = column
        while name in predictions or name in kept:
            name = f"input_{name}"
        kept[name] = cells.column(column)
    result = kept | predictions
    pl.DataFrame(result).write_parquet(task.output / RESULT_FILES["parquet"])
    write_for_spreadsheets(result, task.output / RESULT_FILES["csv"])
    return Outcome(result={"rows": len(matrix), "columns": list(result)}, warnings=warnings)


def write_for_spreadsheets(columns: dict[str, pl.Series], path: Path) -> None:
    """A CSV in which no text, the header included, can run as a formula."""
    header = pl.DataFrame([_defused(pl.Series(list(columns))).to_list()], orient="row")
    body = pl.DataFrame({str(index): _defused(values) for index, values in enumerate(columns.values())})
    with path.open("wb") as file:
        header.write_csv(file, include_header=False)
        body.write_csv(file, include_header=False)


def _defused(values: pl.Series) -> pl.Series:
    if not (values.dtype == pl.String or isinstance(values.dtype, pl.Categorical | pl.Enum)):
        return values
    text = values.cast(pl.String)
    is_formula = text.str.contains(FORMULA_START) & ~text.str.contains(PLAIN_NUMBER)
    return ("'" + text).zip_with(is_formula, text)
