"""A trained model in use, with no server: what `load` gives, and what an estimator predicts with."""

import sys
import warnings
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from pydantic_core import to_json

from tallywood.arrays import Floats
from tallywood.ensemble import model_file
from tallywood.ensemble.answers import PredictOptions, answer
from tallywood.ensemble.model import Model
from tallywood.errors import InvalidInput
from tallywood.interop.importing import convert_object, read_model
from tallywood.interop.names import Names, renamed
from tallywood.limits import Limits
from tallywood.run import available_threads
from tallywood.tables.encoding.sent import sent_in_frame, sent_in_rows
from tallywood.tables.formats.frames import array_name, column_names, is_named, named_columns

NO_LIMITS = Limits(**dict.fromkeys(Limits.model_fields, sys.maxsize))
"""Limits protect a shared server. In the caller's own process, memory is the limit."""


def load(source: str | PathLike[str] | bytes, n_jobs: int | None = -1) -> "Predictor":
    """A model file of Tallywood, LightGBM or XGBoost, from its path or its bytes. None of it is run as code."""
    content = source if isinstance(source, bytes) else Path(source).read_bytes()
    return Predictor(read_model(content, Names(), NO_LIMITS), n_jobs)


def convert(
    model: Any,
    *,
    target: str | None = None,
    classes: Iterable[Any] | None = None,
    columns: Iterable[str] | None = None,
    categories: Mapping[str, Iterable[Any]] | None = None,
    n_jobs: int | None = -1,
) -> "Predictor":
    """A fitted LightGBM, XGBoost or scikit-learn tree model, with exactly its answers, or else InvalidInput.

    The names add to, or replace, those that the model knows. `classes` and `columns` are in the model's order, and
    each column's `categories` in the order of their codes.
    """
    given = {"target": target, "classes": classes, "columns": columns, "categories": categories}
    names = Names.model_validate_json(to_json(given, fallback=lambda values: values.tolist()))
    own = getattr(model, "predictor_", model)
    if isinstance(own, Predictor):
        return Predictor(renamed(own.model, names), n_jobs)
    return Predictor(convert_object(model, names, NO_LIMITS), n_jobs)


def count_threads(n_jobs: int | None) -> int:
    """As in scikit-learn: None is one thread, −1 is every core, and −2 all but one."""
    if n_jobs is None:
        return 1
    if not isinstance(n_jobs, int | np.integer) or n_jobs == 0:
        raise InvalidInput(f"n_jobs must be a number of threads, or -1 for every core, not {n_jobs!r}.")
    cores = available_threads()
    return int(min(n_jobs, cores) if n_jobs > 0 else max(cores + 1 + n_jobs, 1))


def are_records(rows: Any) -> bool:
    return isinstance(rows, list) and (not rows or isinstance(rows[0], Mapping))


class Predictor:
    """Rows are a data frame or a list of dicts, by column name, or an array with the columns in training order."""

    def __init__(self, model: Model, n_jobs: int | None = -1) -> None:
        self.model = model
        self.n_jobs = n_jobs

    def __repr__(self) -> str:
        return f"<Tallywood {self.model.algorithm}: {self.model.target.task} of {self.model.target.name!r}>"

    def __reduce__(self) -> tuple[Callable[..., "Predictor"], tuple[bytes, int | None]]:
        return load, (self.to_bytes(), self.n_jobs)

    @property
    def columns(self) -> list[str]:
        return self.model.schema.encoder.names

    @cached_property
    def classes_(self) -> np.ndarray:
        """In the order of the probabilities; empty for regression."""
        return np.array(self.model.target.classes)

    def predict(self, rows: Any) -> np.ndarray:
        """A label or a value for each row."""
        outputs = self._outputs(rows)
        return self.classes_[self.model.decide(outputs)] if len(self.classes_) else outputs[:, 0]

    def predict_proba(self, rows: Any) -> Floats:
        """Rows × classes."""
        if not self.model.target.classes:
            raise InvalidInput("This model is a regression, which has no probabilities. Call predict.")
        return self._outputs(rows)

    def predictions(self, rows: Any, **options: Any) -> list[dict[str, Any]]:
        """As the service answers, with its options: `votes`, `paths`, `voting`, `explain`, `reasons` and the rest."""
        threads = count_threads(self.n_jobs)
        sent = sent_in_rows(rows) if are_records(rows) else sent_in_frame(self.in_named_columns(rows), self.columns)
        predictions = answer(self.model, self._encode(rows), PredictOptions(**options), NO_LIMITS, threads, sent)
        return msgspec.to_builtins(predictions)

    def votes(self, rows: Any, **options: Any) -> list[dict[str, Any]]:
        """For each row, every member's vote: `link(base + Σ weight × scores)` is the prediction."""
        return [prediction["votes"] for prediction in self.predictions(rows, votes=True, **options)]

    def with_decision(self, decision: Mapping[str, Any] | None) -> "Predictor":
        """The same model, with its labels set by `{"costs": …}` or `{"threshold": …}`; with None, the likeliest."""
        return Predictor(self.model.deciding(decision), self.n_jobs)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model file, which `load` reads and a server imports."""
        self.model.save(path)

    def to_bytes(self) -> bytes:
        """The model file's content."""
        return model_file.write(self.model)

    def save_onnx(self, path: str | PathLike[str]) -> None:
        """Raises InvalidInput if ONNX cannot express the model exactly."""
        from tallywood.interop.onnx_export import to_onnx

        Path(path).write_bytes(to_onnx(self.model))

    def in_named_columns(self, rows: Any) -> Any:
        """A model that learnt from an array knows no names, so it takes a frame's columns in their order."""
        if self.model.algorithm == "lightgbm" and is_named(rows):
            rows = self._as_lightgbm_names_them(rows)
        if not (self._is_nameless and is_named(rows)) or self.columns[0] in column_names(rows):
            return rows
        columns = [values for _, values in named_columns(rows)]
        return dict(zip(self.columns, columns, strict=True)) if len(columns) == len(self.columns) else rows

    @cached_property
    def _is_nameless(self) -> bool:
        return all(name in (array_name(at), f"Column_{at}") for at, name in enumerate(self.columns))  # Or LightGBM's.

    def _as_lightgbm_names_them(self, frame: Any) -> Any:
        """LightGBM wrote `_` for each space in the names of the frame that it learnt from."""
        lost = set(self.columns).difference(column_names(frame))
        names = {name: name.replace(" ", "_") for name in map(str, column_names(frame))}
        if lost.isdisjoint(names.values()):
            return frame
        return {names[name] if names.get(name) in lost else name: values for name, values in named_columns(frame)}

    def _outputs(self, rows: Any) -> Floats:
        matrix = self._encode(rows)
        return self.model.ensemble.predict(matrix, threads=count_threads(self.n_jobs) if len(matrix) > 1 else 1)

    def _encode(self, rows: Any) -> Floats:
        schema = self.model.schema
        encoded = schema.encode_rows(rows) if are_records(rows) else schema.encode_frame(self.in_named_columns(rows))
        for warning in encoded.warnings:
            warnings.warn(warning, stacklevel=4)
        return encoded.matrix
