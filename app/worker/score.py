"""The job that predicts every row of a dataset."""

import polars as pl

from app.messages import Outcome
from app.storage import RESULT
from app.worker.task import Task
from tallywood.ensemble.answers import PredictOptions, predictions_frame
from tallywood.tables.formats.csv_writer import side_by_side

BLOCK_ROWS = 50_000


def score(task: Task) -> Outcome:
    model, cells = task.model("model"), task.cells("dataset")
    matrix, warnings = model.schema.encode_cells(cells)
    options = PredictOptions(voting=task.spec["voting"], interval=task.spec["interval"])
    blocks = []
    for start in range(0, len(matrix), BLOCK_ROWS):
        task.run.progress(start / len(matrix))
        blocks.append(predictions_frame(model, matrix[start : start + BLOCK_ROWS], options, task.run.threads))
    predictions = pl.concat(blocks).to_dict()

    result = side_by_side({name: cells.column(name) for name in task.spec["keep_columns"]}, predictions)
    task.save_table(RESULT, result)
    return Outcome(result={"rows": len(matrix), "columns": list(result)}, warnings=warnings)
