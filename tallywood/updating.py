"""From an online forest and new labelled rows alone to the next model."""

import time
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from tallywood.analysis.candidates import Candidate
from tallywood.analysis.drift import with_more_rows
from tallywood.analysis.evaluation import read_labelled, read_weights
from tallywood.analysis.out_of_sample import assess_on_validation
from tallywood.analysis.report import build_report
from tallywood.arrays import Floats, Integers
from tallywood.ensemble.ensemble import Ensemble
from tallywood.ensemble.model import Model
from tallywood.errors import InvalidInput
from tallywood.learners.algorithm import Fitted
from tallywood.learners.class_weights import weighted_by_class
from tallywood.learners.forests.online_forest import OnlineForestParams, fit_more
from tallywood.learners.voting_rule import FEWEST_ROWS_JUDGED, with_competence
from tallywood.limits import Limits
from tallywood.run import Run
from tallywood.tables.cells import Cells
from tallywood.tables.encoding.extending import extend_schema, extend_target
from tallywood.tables.messages import counted, listed, quote
from tallywood.tables.preparing.examples import Examples
from tallywood.training import Trained


class Learnt(NamedTuple):
    model: Model
    notes: dict[str, object]
    warnings: list[str]


def update(model: Model, cells: Cells, run: Run, limits: Limits) -> Trained:
    """Learn the rows. The metrics are the given model's on them, since the new one has seen them all."""
    started = time.perf_counter()
    updated, notes, warnings = learn_more(model, cells, run, limits)
    seconds = time.perf_counter() - started

    labelled = read_labelled(model.schema, model.target, model.weight_column, cells)
    assessment = assess_on_validation(model, notes, labelled.examples, labelled, run).noting(method="before_update")
    if len(labelled.rows) >= FEWEST_ROWS_JUDGED:
        updated = replace(
            updated, intervals=assessment.intervals(bool(model.intervals and model.intervals.is_non_negative))
        )
    report = build_report(model, notes, assessment)
    learnt = read_labelled(updated.schema, updated.target, model.weight_column, cells)
    updated = with_more_rows(model, updated, learnt.examples.matrix, assessment)
    rows, evidence = assessment.frame(model), assessment.evidence()
    return Trained(updated, learnt, model.params, assessment.metrics, warnings, seconds, report, rows, None, evidence)


def learn_more(model: Model, cells: Cells, run: Run, limits: Limits) -> Learnt:
    """A model that has also learnt these rows, and their new classes and categories. The given one is unchanged."""
    trees = model.ensemble.members.online_trees()
    if trees is None:
        raise cannot_update(model.algorithm)
    used, weights = _usable_rows(model, cells)
    schema, target = extend_schema(model.schema, used), extend_target(model.target, used, limits)
    updated = replace(model, schema=schema, target=target)
    matrix, warnings = schema.encode_cells(used)
    examples = Examples(matrix, updated.schema.categories, target.encode_cells(used), len(target.classes), weights)
    examples = weighted_by_class(replace(examples, classes=tuple(target.classes)), model.class_weights)

    outputs = np.array([target.classes.index(label) for label in model.target.classes] or [0])
    candidate = Candidate(algorithm="online_forest", params=model.params)
    params = candidate.learner(examples.n_features, examples.n_classes, limits).params
    fitted = fit_more(trees, outputs, examples, cast(OnlineForestParams, params), run)
    updated = replace(updated, ensemble=_voting_as_before(model.ensemble, fitted, outputs, examples, run))
    updated = updated.with_rows_counted(matrix)
    if model.intervals and examples.target.min() < 0:
        updated = replace(updated, intervals=replace(model.intervals, is_non_negative=False))
    if left_out := len(cells) - len(used):
        warnings.append(f"Left out {counted(left_out, 'row')} with no weight or no value for {quote(target.name)}.")
    return Learnt(updated, fitted.notes, warnings + _novelties(model, updated))


def cannot_update(algorithm: str) -> InvalidInput:
    return InvalidInput(
        f"Only an online forest learns more rows, and this model is {quote(algorithm)}. Train it again on all rows, "
        'or with the algorithm "online_forest".',
        "not_updatable",
    )


def _usable_rows(model: Model, cells: Cells) -> tuple[Cells, Floats]:
    """The rows that have a target and some weight, with their weights."""
    weights = read_weights(model.weight_column, cells)
    rows = np.flatnonzero(~np.isnan(model.target.encode_cells(cells)) & (weights > 0))
    if not len(rows):
        raise InvalidInput(
            f"No row has some weight and a value for {quote(model.target.name)}. Update with labelled rows.",
            "no_labelled_rows",
        )
    return cells.take(rows), weights[rows]


def _voting_as_before(before: Ensemble, fitted: Fitted, outputs: Integers, examples: Examples, run: Run) -> Ensemble:
    """The trees' competence is measured again on the new rows, unless they are too few to say much."""
    ensemble = with_competence(fitted, examples, run) if len(examples) >= FEWEST_ROWS_JUDGED else fitted.ensemble
    competence = ensemble.competence or before.competence
    if competence is not None and competence is before.competence and examples.n_classes:
        trust = np.zeros((len(competence.trust), examples.n_classes))
        trust[:, outputs] = competence.trust
        competence = replace(competence, trust=trust)
    veto_class = None if before.veto_class is None else int(outputs[before.veto_class])
    return replace(before, members=ensemble.members, base=ensemble.base, competence=competence, veto_class=veto_class)


def _novelties(before: Model, after: Model) -> list[str]:
    known = set(before.target.classes)
    new = {after.target.name: [label for label in after.target.classes if label not in known]}
    for old, column in zip(before.schema.columns, after.schema.columns, strict=True):
        new[column.name] = list(column.categories[len(old.categories) :])
    return [f"Column {quote(name)}: learnt {listed(values)} as new." for name, values in new.items() if values]
