"""A trained model: an ensemble with the columns that it reads and the target that it answers in."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np

from tallywood.arrays import Flags, Floats, Integers
from tallywood.drift.reference import Reference
from tallywood.engine.binning import Bins
from tallywood.engine.nodes import LEAF
from tallywood.ensemble import model_file
from tallywood.ensemble.decision import Decision, LeastCost, Threshold, parse_decision
from tallywood.ensemble.ensemble import Ensemble
from tallywood.ensemble.intervals import Intervals
from tallywood.ensemble.members.rotated import Axes
from tallywood.ensemble.members.trees import Trees
from tallywood.ensemble.scaling import UnitSpace
from tallywood.ensemble.voting.centroids import ANONYMOUS_ROWS
from tallywood.ensemble.voting.competence import keep_rows
from tallywood.ensemble.voting.locality import Locality
from tallywood.errors import InvalidInput
from tallywood.features.text import TextScores
from tallywood.metrics import Loss, Metric, Outcomes, choose_metric
from tallywood.tables.encoding.readers import ModelColumn
from tallywood.tables.encoding.schema import Feature, Label, Schema, Target, label_key
from tallywood.tables.messages import listed, quote
from tallywood.tables.preparing.examples import Examples


class Labels:
    def __init__(self, classes: Sequence[Label], keys: Sequence[str]) -> None:
        self.classes = list(classes)
        self.keys = list(keys)
        self.by_number = np.array([*classes, None], object)
        """The number −1 stands for no class."""
        self.typed = np.array(classes, object if any(isinstance(label, str) for label in classes) else None)
        """As a tensor holds them."""
        self.per_class = _object_with_keys(self.keys)
        """Makes a JSON object from one number per class."""

    @classmethod
    def of(cls, classes: Sequence[Label]) -> Self:
        return cls(classes, list(map(label_key, classes)))

    def number(self, label: Label, option: str) -> int:
        """The number of the class that an option names, by its value or its text."""
        for spellings in (self.keys, self.classes):
            if label in spellings:
                return spellings.index(label)  # type: ignore[arg-type]
        raise InvalidInput(
            f"{option} {quote(label)} is not a class of this model. Use one of {listed(self.keys)}.", "unknown_class"
        )


def decision_rule(decision: Decision, classes: Sequence[Label]) -> LeastCost | Threshold:
    """Raises InvalidInput unless the decision fits these classes."""
    if not classes:
        raise InvalidInput("A regression has no label to decide on. Leave out `decision`.", "invalid_decision")
    return decision.rule(Labels.of(classes).number, len(classes))


def _object_with_keys(keys: list[str]) -> Callable[..., object]:
    # A Struct is built and encoded about twice as fast as a dict, but refuses keys that JSON must escape.
    names = {f"class_{number}": key for number, key in enumerate(keys)}
    try:
        return msgspec.defstruct("PerClass", list(names), rename=names, gc=False)
    except ValueError:
        return lambda *numbers: dict(zip(keys, numbers, strict=True))


@dataclass(frozen=True, eq=False)
class Model:
    schema: Schema
    target: Target
    ensemble: Ensemble
    algorithm: str
    params: dict[str, Any]
    intervals: Intervals | None = None
    """For a regression that was evaluated."""
    weight_column: ModelColumn | None = None
    """The column that weighted the training rows, which an update reads too."""
    metric_name: str | None = None
    """None stands for the task's default."""
    category_rows: dict[str, list[int]] = field(default_factory=dict)
    """By column, how many training rows had each category. One that is not listed counts as rare."""
    reference: Reference | None = None
    """Counts of the training rows, to measure drift against."""
    class_weights: dict[str, float] = field(default_factory=dict)
    """Those that it was trained with, and is judged by. A class that is not listed has the weight 1."""
    decision: Decision | None = None
    """With none, the label is the likeliest class."""

    @property
    def metric(self) -> Metric:
        """What the model is judged by."""
        metric = choose_metric(self.metric_name, len(self.target.classes), self.loss)
        if not self.class_weights:
            return metric
        return metric.weighing([self.class_weights.get(key, 1.0) for key in self.target.keys])

    @property
    def loss(self) -> Loss | None:
        """What it was trained to minimise, if that has a metric of its own."""
        return Loss.of(self.params)

    @cached_property
    def decision_rule(self) -> LeastCost | Threshold | None:
        return None if self.decision is None else decision_rule(self.decision, self.target.classes)

    def decide(self, probabilities: Floats) -> Integers:
        """The number of each row's label. Every label that anyone is given comes from here."""
        rule = self.decision_rule
        return probabilities.argmax(axis=1) if rule is None else rule.choose(probabilities)

    def decided(self, outcomes: Outcomes) -> Outcomes:
        """Its predictions, with the labels that it gives them unless they came with some."""
        if not self.labels or outcomes.answers is not None:
            return outcomes
        return replace(outcomes, answers=self.decide(outcomes.predicted))

    def deciding(self, decision: Decision | Mapping[str, Any] | None) -> Self:
        """The same model under another decision. Raises InvalidInput for one that does not fit it."""
        model = replace(self, decision=parse_decision(decision))
        _ = model.decision_rule
        return model

    @cached_property
    def labels(self) -> Labels | None:
        """None for regression."""
        return Labels(self.target.classes, self.target.keys) if self.target.task == "classification" else None

    @property
    def nbytes(self) -> int:
        """The size of the stored arrays."""
        return model_file.array_bytes(self)

    @cached_property
    def common_categories(self) -> list[Flags]:
        """Per feature, the categories that so many rows had that naming one tells of no one."""
        return [self._rows_per_category(feature) >= ANONYMOUS_ROWS for feature in self.schema.features]

    def with_rows_counted(self, matrix: Floats) -> Self:
        """With these training rows' categories added to its counts."""
        counts = {}
        for feature, codes in zip(self.schema.features, matrix.T, strict=True):
            if feature.categories:
                new = np.bincount(codes[codes >= 0].astype(np.intp), minlength=len(feature.categories))
                counts[self.schema.columns[feature.column].name] = (self._rows_per_category(feature) + new).tolist()
        return replace(self, category_rows=counts)

    def _rows_per_category(self, feature: Feature) -> Integers:
        known = self.category_rows.get(self.schema.columns[feature.column].name, [])[: len(feature.categories)]
        return np.array(known + [0] * (len(feature.categories) - len(known)))

    def sum_by_column(self, per_feature: Floats) -> Floats:
        """Add up the last axis, so that a date's features count as the one column that they come from."""
        return np.add.reduceat(per_feature, np.flatnonzero(np.diff(self.schema.feature_columns, prepend=-1)), axis=-1)

    def warm(self) -> None:
        """Build what prediction derives on first use, so that no request waits for it."""
        blank = self.schema.encode_rows([self.schema.blank_row()])
        self.ensemble.predict(blank.matrix)
        _ = self.labels, self.decision_rule

    def check(self) -> None:
        """Raise ValueError unless the parts fit together: the kernels check no bounds."""
        self.schema.check()
        n_outputs = len(self.labels.keys) if self.labels else 1
        if (n_outputs > 1) != bool(self.labels) or len(self.target.classes) != (n_outputs if self.labels else 0):
            raise ValueError("the classes do not fit the task")
        if len(set(self.target.keys)) < len(self.target.classes) or len(set(map(type, self.target.classes))) > 1:
            raise ValueError("the classes are not distinct values of one type")
        if self.ensemble.exposure_feature != self.schema.exposure_feature:
            raise ValueError("its columns and its ensemble differ about the exposure")
        if not all(key in self.target.keys and 0 < weight < np.inf for key, weight in self.class_weights.items()):
            raise ValueError("a class weight is out of range, or names no class")
        _ = self.metric, self.decision_rule
        if self.intervals:
            self.intervals.check()
        if self.reference:
            self.reference.check(self.schema)
        self.ensemble.check(self.schema.categories, n_outputs)

    def save(self, path: str | PathLike[str]) -> None:
        Path(path).write_bytes(model_file.write(self))

    @classmethod
    def load(cls, source: str | PathLike[str] | bytes) -> Self:
        """Read a model file from anyone. A damaged or newer one raises InvalidInput."""
        return model_file.read(source if isinstance(source, bytes) else Path(source).read_bytes(), cls)


def warm_up() -> None:
    """Compile the prediction kernels, or load them from disk, on an ensemble of one leaf."""
    matrix, categories = np.zeros((2, 2)), np.zeros(2, np.int32)
    trees = Trees(
        Bins(np.zeros(0), np.zeros(3, np.int64), categories),
        starts=np.array([0, 1], np.int64),
        feature=np.array([LEAF], np.uint16),
        test=np.zeros(1, np.uint32),
        cover=np.ones(1, np.float32),
        subsets=np.zeros(0, np.uint8),
        values=np.zeros((0, 2)),
        outputs=np.zeros(1, np.int32),
        n_outputs=2,
    )
    locality = Locality(UnitSpace.fit(matrix, categories), np.zeros((2, 1), np.float32), "exponential", 1.0)
    ensemble = Ensemble(trees, np.ones(1), np.zeros(2), "softmax", "distance", locality)
    kept = Examples(matrix, categories, np.zeros(2), 2, np.ones(2))
    for nearness in (locality, None):
        keep_rows(trees, nearness, kept, np.ones((2, 1), np.bool_)).local_merits(trees, matrix)
    Axes(np.zeros((1, 1), np.uint32), np.ones((1, 1))).rotate(np.zeros((2, 2), np.float32), matrix)
    ensemble.contributions(matrix, ensemble.predict(matrix).argmax(axis=1))
    TextScores(0, (), np.zeros(0, np.int32), np.zeros((0, 2), np.float32), np.zeros(1), 1.0).encode(matrix, ["a text"])
