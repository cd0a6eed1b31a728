"""Any model that Tallywood can serve exactly, from its file or from a fitted object. Nothing is ever unpickled."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from pydantic_core import from_json

from tallywood.ensemble.model import Model
from tallywood.errors import InvalidInput
from tallywood.interop.loaders import lightgbm, ubjson, xgboost
from tallywood.interop.loaders.builder import build
from tallywood.interop.loaders.foreign import Foreign, unsupported
from tallywood.interop.names import Names, renamed
from tallywood.limits import Limits

CATBOOST = (
    "a CatBoost model",
    "Train gradient_boosting here on the same rows, or bring a LightGBM, XGBoost or scikit-learn model.",
)
SAVE_MODEL = "Save it with `save_model`: LightGBM's as text, and XGBoost's under a name that ends in .json or .ubj."


def read_model(content: bytes, names: Names, limits: Limits) -> Model:
    """A file of Tallywood, LightGBM or XGBoost, from anyone. They are told apart by their bytes."""
    if content[4:9] == b"\0\0\0\0{":  # The length of a safetensors header, and its start.
        return renamed(Model.load(content), names)
    if re.match(rb"tree\r?\n", content):
        with _reading("LightGBM"):
            return build(lightgbm.from_text(content.decode()), names)
    if re.match(rb"\s*\{", content):
        with _reading("XGBoost"):
            # Unlike strict JSON, XGBoost's may hold NaN.
            document = ubjson.decode(content) if re.match(rb"\{[iUIlL]", content) else from_json(content)
            if "learner" in document:
                return build(xgboost.from_document(document, limits), names)
            if "features_info" in document:
                raise unsupported(*CATBOOST)
    if content.startswith(b"CBM1"):
        raise unsupported(*CATBOOST)
    if re.match(rb"\x80[\x02-\x05]|\x78[\x01\x5e\x9c\xda]", content):  # The second is joblib's compression.
        raise InvalidInput(
            "This file is a pickle, which could run any code, so it is never opened. Load it in Python yourself, and "
            'pass the model to `Client().import_model`, or call `tallywood.convert(model).save("model.tallywood")`.',
            "invalid_model_file",
        )
    raise InvalidInput(
        f"This is not a model file of Tallywood, LightGBM or XGBoost, or it is damaged. {SAVE_MODEL} "
        "For scikit-learn, use `tallywood.convert`.",
        "invalid_model_file",
    )


@contextmanager
def _reading(library: str) -> Iterator[None]:
    try:
        with np.errstate(all="ignore"):
            yield
    except InvalidInput:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise InvalidInput(
            f"This {library} model cannot be read ({cause[:200]}). {SAVE_MODEL}", "invalid_model_file"
        ) from error


def convert_object(model: Any, names: Names, limits: Limits) -> Model:
    foreign = _describe(model, limits)
    try:
        return build(foreign, names)
    except InvalidInput:
        raise
    except ValueError as error:
        raise unsupported(f"this {type(model).__name__}: {error}", "Check how it was trained.") from error


def _describe(model: Any, limits: Limits) -> Foreign:
    # Slow to import, and files need none of it.
    from sklearn.base import BaseEstimator
    from sklearn.pipeline import Pipeline
    from sklearn.utils.validation import check_is_fitted

    from tallywood.interop.loaders import scikit

    packages = {kind.__module__.partition(".")[0] for kind in type(model).__mro__}
    if "catboost" in packages:
        raise unsupported(*CATBOOST)
    if isinstance(model, Pipeline):
        if steps := [name for name, step in model.steps[:-1] if step not in (None, "passthrough")]:
            raise unsupported(
                f"a Pipeline with preprocessing ({', '.join(steps)})",
                "Convert its last step, `pipeline[-1]`, and send rows that `pipeline[:-1]` has transformed.",
            )
        return _describe(model[-1], limits)
    if isinstance(model, BaseEstimator):
        check_is_fitted(model)
    if hasattr(model, "best_estimator_"):
        return _describe(model.best_estimator_, limits)
    if "lightgbm" in packages:
        return lightgbm.from_object(model)
    if "xgboost" in packages:
        return xgboost.from_object(model, limits)
    if isinstance(model, scikit.ESTIMATORS):
        return scikit.from_object(model)
    raise unsupported(
        f"a {type(model).__name__}",
        "Convert a fitted model of LightGBM or XGBoost, or scikit-learn's decision tree, random forest, extra trees, "
        "GradientBoosting or HistGradientBoosting.",
    )
