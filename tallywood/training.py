"""From a typed table to a model, with an honest account of how good it is."""

import math
import time
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Literal

import numpy as np
import polars as pl
from pydantic import Field

from tallywood.analysis.candidates import Candidate, Learner, count_features
from tallywood.analysis.drift import reference_for
from tallywood.analysis.evaluation import Labelled, flattery, read_labelled
from tallywood.analysis.measures import cautions
from tallywood.analysis.out_of_sample import assess_on_folds, assess_on_validation, out_of_bag_frame
from tallywood.analysis.report import build_report
from tallywood.analysis.subjects import Subjects, subject_cautions
from tallywood.ensemble import model as prediction
from tallywood.ensemble.decision import Decision
from tallywood.ensemble.model import Labels, Model, decision_rule
from tallywood.features.encoding import prepare_encoded
from tallywood.learners import catalog as learning
from tallywood.learners.voting_rule import VotingParams, with_competence
from tallywood.limits import Limits
from tallywood.run import Run
from tallywood.splits.splitter import Splitter
from tallywood.tables.cells import Cells
from tallywood.tables.encoding.readers import ModelColumn
from tallywood.tables.preparing.domains import check_target
from tallywood.tables.preparing.roles import Roles, plan
from tallywood.tables.table import Column, Table

FIT_TIME, FOLDS_TIME = 0.6, 0.3
"""How a time budget is shared. The search runs again in each fold, so rows that chose a winner never score it."""


class TrainingSpec(Candidate, Roles):
    evaluation: Literal["auto", "none", "cross_validation", "holdout"] = Field(
        default="auto",
        description="How to score the model. `auto` cross-validates small tables and holds out of large ones.",
    )
    decision: Decision | None = Field(
        default=None, description="Sets the label by `costs` or by a `threshold`. Default: the likeliest class."
    )


@dataclass(frozen=True)
class Checked:
    task: str
    params: dict[str, Any]
    warnings: list[str]


@dataclass(frozen=True, eq=False)
class Trained:
    model: Model
    learnt: Labelled
    """The rows that it has just learnt from."""
    params: dict[str, Any]
    metrics: dict[str, Any] | None
    warnings: list[str]
    training_seconds: float
    """From the table in memory to the finished ensemble; evaluation is not counted."""
    report: dict[str, Any]
    out_of_sample: pl.DataFrame | None
    """Each scored row's prediction by a model that had not learnt from it."""
    out_of_bag: pl.DataFrame | None = None
    """Each training row's prediction by the members that did not see it."""
    evidence: pl.DataFrame | None = None
    """The weights and units of the `out_of_sample` rows."""


def check(spec: TrainingSpec, columns: list[Column], limits: Limits) -> Checked:
    """Raise InvalidInput for whatever can be known without the rows."""
    planned = plan(columns, spec, limits)
    learner = spec.learner(count_features(planned, columns), planned.n_classes, limits)
    target = next(column for column in columns if column.name == spec.target)
    if isinstance(learner.params, VotingParams) and len(target.commonest) == target.distinct:
        learner.params.veto_number([each.value for each in target.commonest])
    learner.check_constraints(planned, columns, spec)
    if (classes := _known_classes(target) if planned.n_classes else []) is not None:
        _check_class_names(spec, learner, classes)
    return Checked(planned.task, learner.params.model_dump(mode="json"), planned.warnings)


def _known_classes(target: Column) -> list[Any] | None:
    """All of them, if the column's summary tells."""
    if target.type == "number" and target.distinct == 2:
        return [target.minimum, target.maximum]
    return [each.value for each in target.commonest] if len(target.commonest) == target.distinct else None


def _check_class_names(spec: TrainingSpec, learner: Learner, classes: list[Any]) -> None:
    if spec.decision:
        decision_rule(spec.decision, classes)
    if isinstance(weights := learner.params.class_weight, dict):
        labels = Labels.of(classes)
        for label in weights:
            labels.number(label, "class_weight")


def train(table: Table, spec: TrainingSpec, run: Run, limits: Limits, validation: Cells | None = None) -> Trained:
    """Fit the model on all rows. It is scored on `validation` if given, else as the spec's evaluation says."""
    run = replace(run, seed=spec.seed)
    started = time.perf_counter()
    prepared = prepare_encoded(table, spec, limits)
    examples, warnings = prepared.examples, list(prepared.warnings)
    learnt = Labelled(prepared.as_served(), prepared.rows, [])
    learner = spec.learner(examples.n_features, examples.n_classes, limits)
    seconds = time.perf_counter() - started

    # What can refuse the job, or says how long it is, comes before the fitting.
    _check_class_names(spec, learner, prepared.target.classes)
    weight_column = _weight_column(table, spec)
    labelled = split = subjects = None
    if validation is not None:
        labelled = read_labelled(prepared.schema, prepared.target, weight_column, validation, spec.group_column)
        check_target(spec.loss, spec.target, labelled.examples.target, labelled.rows)
    elif spec.evaluation != "none":
        splitter, random = Splitter.of(examples), np.random.default_rng(spec.seed)
        prepared = replace(prepared, examples=splitter.examples)
        split, subjects = splitter.split(spec.evaluation, random), Subjects.find(table, spec, prepared, random)
    fits = [1, len(split.folds) if split else 0, len(subjects.folds) if subjects else 0]
    fitting, scoring, scoring_subjects = _stages(run, fits)

    started = time.perf_counter()
    fitted = learner.sharing_time(FIT_TIME if split else 1).fit(prepared.examples, fitting)
    seconds += time.perf_counter() - started
    params = learner.params.model_dump(mode="json")
    ensemble = with_competence(fitted, prepared.examples, run)
    model = Model(
        prepared.schema, prepared.target, ensemble, spec.algorithm, params, None, weight_column, examples.metric.name
    )
    model = replace(model, class_weights=learner.class_weights(examples), decision=spec.decision)
    model = model.with_rows_counted(examples.matrix)

    if labelled:
        assessment = assess_on_validation(model, fitted.notes, examples, labelled, run)
        warnings += labelled.warnings + flattery(learnt.examples, labelled.examples)
    elif split and split.folds:
        per_fold = learner.sharing_time(FOLDS_TIME / sum(math.ceil(count / run.threads) for count in fits[1:]))
        assessment = assess_on_folds(model, fitted.notes, per_fold, prepared, split, scoring)
        if subjects:
            assessment = assessment.noting(new_subjects=subjects.measure(model, per_fold, scoring_subjects))
    else:
        if split:
            warnings.append("All rows are in one group, so none could be held out and there are no metrics.")
        model = replace(model, reference=reference_for(model, learnt.examples.matrix))
        return Trained(model, learnt, params, None, warnings, seconds, build_report(model, fitted.notes), None)

    model, metrics = replace(model, intervals=assessment.intervals(examples.target.min() >= 0)), assessment.metrics
    model = replace(model, reference=reference_for(model, learnt.examples.matrix, assessment))
    warnings += cautions(model, assessment.outcomes, metrics) + subject_cautions(model, metrics)
    report = build_report(model, fitted.notes, assessment)
    out_of_bag = out_of_bag_frame(model, fitted, prepared, run.threads)
    rows, evidence = assessment.frame(model), assessment.evidence()
    return Trained(model, learnt, params, metrics, warnings, seconds, report, rows, out_of_bag, evidence)


def _stages(run: Run, fits: list[int]) -> list[Run]:
    """Each stage's stretch of the progress goes by how many fits it makes."""
    ends = np.cumsum([0, *fits]) / sum(fits)
    return [run.part(start, end) for start, end in pairwise(ends.tolist())]


def _weight_column(table: Table, spec: TrainingSpec) -> ModelColumn | None:
    column = next((column for column in table.columns if column.name == spec.weight_column), None)
    return ModelColumn(name=column.name, type="number", spelling=column.spelling) if column else None


def warm_up() -> None:
    """Load everything that a training process needs."""
    learning.warm_up()
    prediction.warm_up()
