"""From a typed table to a model, with an honest account of how good it is."""

import math
import time
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import polars as pl
from pydantic import Field

from tallywood.analysis.candidates import Candidate, count_features
from tallywood.analysis.evaluation import flattery, read_labelled
from tallywood.analysis.out_of_sample import Probe, assess_on_folds, assess_on_validation, out_of_bag_frame
from tallywood.analysis.report import build_report, impurity_shares
from tallywood.ensemble import model as prediction
from tallywood.ensemble.model import Model
from tallywood.learners import catalog as learning
from tallywood.learners.voting_rule import VotingParams, with_competence
from tallywood.limits import Limits
from tallywood.run import Run
from tallywood.splits.splitter import Splitter
from tallywood.tables.cells import Cells
from tallywood.tables.encode import ModelColumn
from tallywood.tables.prepare import prepare
from tallywood.tables.roles import Roles, plan
from tallywood.tables.table import Column, Table

FIT_TIME, FOLDS_TIME = 0.6, 0.3
"""How a time budget is shared. The search runs again in each fold, so rows that chose a winner never score it."""


class TrainingSpec(Candidate, Roles):
    evaluation: Literal["auto", "none", "cross_validation", "holdout"] = Field(
        default="auto",
        description="How to score the model. `auto` cross-validates small tables and holds out of large ones.",
    )


@dataclass(frozen=True)
class Checked:
    task: str
    params: dict[str, Any]
    warnings: list[str]


@dataclass(frozen=True, eq=False)
class Trained:
    model: Model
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


def check(spec: TrainingSpec, columns: list[Column], limits: Limits) -> Checked:
    """Raise InvalidInput for whatever can be known without the rows."""
    planned = plan(columns, spec, limits)
    learner = spec.learner(count_features(planned, columns), planned.n_classes, limits)
    target = next(column for column in columns if column.name == spec.target)
    if isinstance(learner.params, VotingParams) and len(target.commonest) == target.distinct:
        learner.params.veto_number([each.value for each in target.commonest])
    return Checked(planned.task, learner.params.model_dump(mode="json"), planned.warnings)


def train(table: Table, spec: TrainingSpec, run: Run, limits: Limits, validation: Cells | None = None) -> Trained:
    """Fit the model on all rows. It is scored on `validation` if given, else as the spec's evaluation says."""
    run = replace(run, seed=spec.seed)
    started = time.perf_counter()
    prepared = prepare(table, spec, limits)
    examples, warnings = prepared.examples, list(prepared.warnings)
    learner = spec.learner(examples.n_features, examples.n_classes, limits)
    seconds = time.perf_counter() - started

    # What can refuse the job, or says how long it is, comes before the fitting.
    weight_column = _weight_column(table, spec)
    labelled = (
        None if validation is None else read_labelled(prepared.schema, prepared.target, weight_column, validation)
    )
    split = None
    if not labelled and spec.evaluation != "none":
        splitter = Splitter.of(examples)
        split = splitter.split(spec.evaluation, np.random.default_rng(spec.seed))
    share = 1 / (1 + len(split.folds)) if split else 1

    started = time.perf_counter()
    fitted = learner.sharing_time(FIT_TIME if split else 1).fit(examples, run.part(0, share))
    seconds += time.perf_counter() - started
    params = learner.params.model_dump(mode="json")
    ensemble = with_competence(fitted, examples, run)
    model = Model(
        prepared.schema, prepared.target, ensemble, spec.algorithm, params, None, weight_column, examples.metric.name
    )

    probe = Probe.of(model.feature_columns, impurity_shares(model, fitted.notes), len(examples))
    if labelled:
        assessment = assess_on_validation(model, examples, labelled, probe, run)
        warnings += labelled.warnings + flattery(examples, labelled.examples)
    elif split and split.folds:
        per_fold = learner.sharing_time(FOLDS_TIME / math.ceil(len(split.folds) / run.threads))
        assessment = assess_on_folds(per_fold, prepared, split, probe, run.part(share, 1))
    else:
        if split:
            warnings.append("All rows are in one group, so none could be held out and there are no metrics.")
        return Trained(model, params, None, warnings, seconds, build_report(model, fitted.notes), None)

    model, metrics = replace(model, intervals=assessment.intervals()), assessment.metrics()
    report = build_report(model, fitted.notes, metrics, assessment.trial)
    out_of_bag = out_of_bag_frame(model, fitted, prepared, run.threads)
    return Trained(model, params, metrics, warnings, seconds, report, assessment.frame(model), out_of_bag)


def _weight_column(table: Table, spec: TrainingSpec) -> ModelColumn | None:
    column = next((column for column in table.columns if column.name == spec.weight_column), None)
    return ModelColumn(name=column.name, type="number", spelling=column.spelling) if column else None


def warm_up() -> None:
    """Load everything that a training process needs."""
    learning.warm_up()
    prediction.warm_up()
