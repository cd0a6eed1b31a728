"""How much input the library accepts."""

from pydantic import BaseModel, PositiveInt


class Limits(BaseModel):
    max_upload_bytes: PositiveInt = 2 * 2**30
    max_columns: PositiveInt = 20_000
    max_classes: PositiveInt = 1_000
    max_trees: PositiveInt = 100_000
    max_prediction_bytes: PositiveInt = 64 * 2**20
    max_prediction_rows: PositiveInt = 100_000
    max_votes: PositiveInt = 2_000_000
    max_explained_nodes: PositiveInt = 2_000_000_000
