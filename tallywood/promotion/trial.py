"""Trying a model file as a server would use it, before anyone depends on it."""

from pathlib import Path

import numpy as np

from tallywood.arrays import Floats
from tallywood.ensemble.model import Model
from tallywood.errors import InvalidInput

ROWS_TRIED = 200


def try_saved(model: Model, path: Path, matrix: Floats) -> None:
    """Raise InvalidInput unless the file that the model was saved to answers some of these rows as the model does."""
    rows = np.ascontiguousarray(matrix[:: -(-len(matrix) // ROWS_TRIED)])
    try:
        answers = finite_answers(Model.load(path), rows)
    except InvalidInput as error:
        raise _unusable(f"its file is refused ({error.detail})") from None
    if not np.allclose(answers, finite_answers(model, rows), rtol=1e-6, atol=0):
        raise _unusable("its file gives other answers than it did")


def try_loaded(model: Model) -> None:
    """Raise InvalidInput unless it answers made-up rows: a model from elsewhere comes with no real ones."""
    random = np.random.default_rng(0)
    shape = (ROWS_TRIED, len(model.schema.categories))
    numbers = random.normal(size=shape) * 10.0 ** random.integers(-2, 7, (ROWS_TRIED, 1))
    finite_answers(
        model, np.where(model.schema.categories > 0, np.floor(random.random(shape) * model.schema.categories), numbers)
    )


def finite_answers(model: Model, matrix: Floats) -> Floats:
    """For these rows, and then for one with no values."""
    model.warm()
    matrix = np.vstack([matrix, np.full((1, matrix.shape[1]), np.nan)])
    if model.schema.exposure_feature is not None:
        matrix[:, model.schema.exposure_feature] = 1
    with np.errstate(all="ignore"):
        answers = model.ensemble.predict(matrix)
    if not np.isfinite(answers).all():
        raise InvalidInput("The model's answers are not finite numbers. Train it again.", "invalid_model_file")
    return answers


def _unusable(cause: str) -> InvalidInput:
    return InvalidInput(
        f"The model was trained but cannot be served, as {cause}. Look for extreme values among the parameters, "
        "the weights and the target, and train again.",
        "unusable_model",
    )
