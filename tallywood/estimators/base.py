"""What every estimator does. A subclass only names its algorithm."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_consistent_length, check_random_state
from sklearn.utils.validation import validate_data

from tallywood.analysis.candidates import Candidate
from tallywood.analysis.importance import impurity_shares
from tallywood.arrays import Floats
from tallywood.ensemble.model import Model
from tallywood.errors import InvalidInput
from tallywood.estimators.inputs import as_table, read_features, read_labels, read_values, read_weights
from tallywood.features.encoding import with_encodings
from tallywood.learners.base.params import OPTIONS
from tallywood.learners.catalog import ALGORITHMS
from tallywood.predictor import NO_LIMITS, Predictor, are_records, count_threads
from tallywood.run import Run
from tallywood.tables.encoding.readers import ModelColumn
from tallywood.tables.encoding.schema import Schema, Target
from tallywood.tables.formats.frames import cells_of, is_named, named_columns
from tallywood.tables.layout import distinct_names
from tallywood.tables.messages import listed
from tallywood.tables.preparing.domains import check_exposure, check_target
from tallywood.tables.preparing.examples import Examples
from tallywood.tables.preparing.prepare import check_magnitude, examples_of, with_exposure
from tallywood.tables.preparing.roles import check_classes, check_exposure_column
from tallywood.updating import learn_more

SHARED_PARAMETERS = {
    "random_state": (None, "A number gives the same model every time, and the one that the service trains with it."),
    "n_jobs": (-1, "Threads for fitting and predicting; -1 is every core."),
}
DECISION = {
    "decision": (None, 'Sets the label: `{"costs": {actual: {answered: cost}}}` or `{"threshold": {class: p}}`.')
}


class Estimator(BaseEstimator):
    algorithm: ClassVar[str]
    random_state: int | np.random.RandomState | None
    n_jobs: int | None
    own_parameters: ClassVar[dict[str, tuple[object, str]]] = {}
    """Beside the algorithm's and the shared ones: each one's default and description."""

    def __init_subclass__(cls, algorithm: str | None = None, **options: Any) -> None:
        """Derive the constructor and its documentation from the algorithm's parameter class."""
        if algorithm is not None:
            fields = ALGORITHMS[algorithm].params.model_fields
            parameters = {name: (field.default, field.description) for name, field in fields.items()}
            parameters |= cls.own_parameters
            if issubclass(cls, ClassifierMixin):
                parameters |= DECISION
            else:
                del parameters["class_weight"]
            cls.algorithm = algorithm
            cls.__doc__ = f"{ALGORITHMS[algorithm].summary}\n\nParameters\n----------\n"
            for name, (default, description) in (parameters | SHARED_PARAMETERS).items():
                cls.__doc__ += f"{name} : default={default!r}\n    {description}\n"
                setattr(cls, name, default)
            cls.__annotations__ = dict.fromkeys(parameters | SHARED_PARAMETERS, Any)
            dataclass(cls, kw_only=True, repr=False, eq=False)
        super().__init_subclass__(**options)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "predictor_" in vars(self)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """X is an array or a data frame, with its missing values, categories and dates as they are."""
        return self._fit(X, y, sample_weight)

    def votes(self, X: Any, **options: Any) -> list[dict[str, Any]]:
        """For each row, every member's vote. Takes the service's options, such as `paths` and `voting`."""
        return self._predictor().votes(self._rows(X), **options)

    def predictions(self, X: Any, **options: Any) -> list[dict[str, Any]]:
        """As the service answers, with its options, such as `explain`."""
        return self._predictor().predictions(self._rows(X), **options)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model file, which `tallywood.load` reads and a server imports."""
        self._predictor().save(path)

    def save_onnx(self, path: str | PathLike[str]) -> None:
        """Raises InvalidInput if ONNX cannot express the model exactly."""
        self._predictor().save_onnx(path)

    def _fit(self, rows: Any, y: Any, sample_weight: Any, classes: Any = None) -> Self:
        self.__dict__.pop("predictor_", None)  # If this fit fails, the old model must not answer in the new classes.
        table = as_table(rows)
        header = pl.DataFrame(schema=list(map(str, table))) if isinstance(table, Mapping) else table
        validate_data(self, header, y, skip_check_array=True)
        schema, matrix, texts = read_features(table)
        candidate = Candidate(algorithm=self.algorithm, params=self._given_params())
        schema = self._with_roles(schema, matrix, candidate)
        name = getattr(y, "name", None)
        names, _ = distinct_names([*schema.encoder.names, name if name and isinstance(name, str) else "target"])
        target, values = self._read_target(names[-1], y, classes)
        check_consistent_length(matrix, values)
        check_target(candidate.loss, target.name, values)
        examples = examples_of(schema, target, matrix, values, read_weights(sample_weight, len(values)))
        schema, examples = with_encodings(schema, *_with_some_weight(examples, texts))

        learner = candidate.learner(examples.n_features, examples.n_classes, NO_LIMITS)
        fitted = learner.fit(examples, self._run())
        model = Model(schema, target, fitted.ensemble, self.algorithm, learner.params.model_dump(mode="json"))
        model = model.with_rows_counted(examples.matrix)
        model = replace(model, class_weights=learner.class_weights(examples))
        return self._keep(model.deciding(getattr(self, "decision", None)), fitted.notes)

    def _read_target(self, name: str, y: Any, classes: Any) -> tuple[Target, Floats]:
        raise NotImplementedError

    def _with_roles(self, schema: Schema, matrix: Floats, candidate: Candidate) -> Schema:
        return schema

    def _keep(self, model: Model, notes: dict[str, Any]) -> Self:
        self.predictor_ = Predictor(model)
        self.feature_importances_ = impurity_shares(model, notes)
        return self

    def _given_params(self) -> dict[str, Any]:
        """Those at their defaults are left out, because some defaults depend on what else is given."""
        given = {}
        for name, field in ALGORITHMS[self.algorithm].params.model_fields.items():
            value = getattr(self, name, field.default)
            value = value.item() if isinstance(value, np.generic) else value
            if type(value) is not type(field.default) or value != field.default:
                given[name] = value
        # As is usual in scikit-learn, options for another kind of member are ignored: a grid may mix kinds.
        taken = OPTIONS.get(str(getattr(self, "estimator", None)))
        ignored = set().union(*OPTIONS.values()).difference(taken) if taken else set()
        return {name: value for name, value in given.items() if name not in ignored}

    def _run(self) -> Run:
        state, seed = check_random_state(self.random_state), self.random_state
        return Run(
            int(seed if isinstance(seed, int | np.integer) else state.randint(2**31)), count_threads(self.n_jobs)
        )

    def _predictor(self) -> Predictor:
        # check_is_fitted alone would take about as long as predicting a row.
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        self.predictor_.n_jobs = self.n_jobs
        return self.predictor_

    def _rows(self, rows: Any) -> Any:
        if are_records(rows):
            return rows
        table = as_table(rows)
        if not is_named(table) and table.shape[1] != self.n_features_in_:
            validate_data(self, table, reset=False, skip_check_array=True)
        return table


def _with_some_weight(examples: Examples, texts: dict[str, list[str]]) -> tuple[Examples, dict[str, list[str]]]:
    if examples.weights.all():
        return examples, texts
    rows = np.flatnonzero(examples.weights)
    return examples.take(rows), {name: [cells[row] for row in rows] for name, cells in texts.items()}


class Classifier(ClassifierMixin, Estimator):
    def predict(self, X: Any) -> np.ndarray:
        chosen = self._predictor().model.decide(self.predict_proba(X))
        return self.classes_[chosen]

    def set_decision(self, decision: Mapping[str, Any] | None) -> Self:
        """Change `decision` without fitting again."""
        self.predictor_ = self._predictor().with_decision(decision)
        return self.set_params(decision=decision)

    def predict_proba(self, X: Any) -> Floats:
        """Rows × classes, in the order of `classes_`."""
        return self._predictor().predict_proba(self._rows(X))

    def _read_target(self, name: str, y: Any, classes: Any) -> tuple[Target, Floats]:
        found, numbers = read_labels(y)
        self.classes_ = found if classes is None else np.union1d(found, classes)
        check_classes(name, len(self.classes_), NO_LIMITS)
        target = Target(name=name, task="classification", classes=np.array(self.classes_.tolist()).tolist())
        return target, self.classes_.searchsorted(found).astype(np.float64)[numbers]


class Regressor(RegressorMixin, Estimator):
    def predict(self, X: Any) -> Floats:
        return self._predictor().predict(self._rows(X))

    def _read_target(self, name: str, y: Any, classes: Any) -> tuple[Target, Floats]:
        values = read_values(y)
        check_magnitude(name, pl.Series(values))
        return Target(name=name, task="regression"), values


class RateRegressor(Regressor):
    exposure_column: str | None
    own_parameters: ClassVar = {
        "exposure_column": (None, "The column of X that multiplies the rate: x0 is an array's first.")
    }

    def _with_roles(self, schema: Schema, matrix: Floats, candidate: Candidate) -> Schema:
        if (name := self.exposure_column) is None:
            return schema
        types = {column.name: column.type for column in schema.columns}
        if name not in types or len(types) == 1:
            raise InvalidInput(
                f"exposure_column must name a column of X, and not its only one. X has {listed(types)}.",
                "unknown_column",
            )
        check_exposure_column(name, types[name], candidate.loss)
        schema = Schema(columns=with_exposure(schema.columns, name))
        check_exposure(name, matrix[:, schema.exposure_feature])
        return schema


class Online(Estimator):
    def _learn_more(self, rows: Any, y: np.ndarray, sample_weight: Any) -> Self:
        model, table = self.predictor_.model, self.predictor_.in_named_columns(self._rows(rows))
        names = self.predictor_.columns
        given = dict(named_columns(table)) if is_named(table) else dict(zip(names, table.T, strict=True))
        *_, weight_name = distinct_names([*names, model.target.name, "weight"])[0]
        cells = cells_of((given | {model.target.name: y, weight_name: read_weights(sample_weight, len(y))}).items())
        weights = ModelColumn(name=weight_name, type="number")
        learnt = learn_more(replace(model, weight_column=weights), cells, self._run(), NO_LIMITS)
        return self._keep(replace(learnt.model, weight_column=None), learnt.notes)


class OnlineClassifier(Classifier, Online):
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn these rows too. New classes and categories may come at any time; `classes` names some in advance."""
        if not self.__sklearn_is_fitted__():
            return self._fit(X, y, sample_weight, classes)
        found, numbers = read_labels(y)
        self._learn_more(X, found[numbers], sample_weight)
        dtype = np.result_type(self.classes_, found) if self.classes_.dtype.kind == found.dtype.kind else None
        self.classes_ = np.array(self.predictor_.model.target.classes, dtype)
        return self


class OnlineRegressor(Regressor, Online):
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn these rows too. New categories may come at any time."""
        if not self.__sklearn_is_fitted__():
            return self._fit(X, y, sample_weight)
        return self._learn_more(X, read_values(y), sample_weight)
