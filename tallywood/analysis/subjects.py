"""A column that names a repeated subject, such as a patient. A model may know its subjects and nothing of new ones."""

import re
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from tallywood.analysis.candidates import Learner
from tallywood.analysis.measures import figure, summarize
from tallywood.arrays import Floats, Integers
from tallywood.ensemble.model import Model
from tallywood.run import Run
from tallywood.splits.copies import numbered
from tallywood.splits.splitter import FOLDS, Fold, Splitter, on_folds, outcomes_of, tested_rows
from tallywood.tables.messages import quote
from tallywood.tables.preparing.examples import Examples
from tallywood.tables.preparing.prepare import Prepared, group_numbers
from tallywood.tables.preparing.roles import Roles
from tallywood.tables.table import Column, Table, is_id_name

FEWEST_SUBJECTS = 20
FEWEST_NAMED_SUBJECTS = 5
LEAST_SHARE_EXPLAINED = 0.1
MOST_SIZE_VARIATION = 1.2
CLASSES_COMPARED = 10
CELLS_SAMPLED = 60_000
MOST_ROWS_CROSS_VALIDATED = 2_000
MOST_ROWS_LEARNT = 50_000
NOTABLE_SHARE_LOST = 0.1
_SUBJECT = re.compile(r"(?i)(subject|patient|participant|person|speaker|user|customer|device)(.?(no|num|number|#))?$")


@dataclass(frozen=True, eq=False)
class Subjects:
    column: str
    examples: Examples
    """Grouped by the column."""
    folds: list[Fold]

    @classmethod
    def find(cls, table: Table, roles: Roles, prepared: Prepared, random: np.random.Generator) -> Self | None:
        """The likeliest column, learnt from or not: other columns may give its subjects away."""
        if roles.group_column or not (column := _likeliest_column(table, roles, prepared, random)):
            return None
        examples = replace(prepared.examples, groups=group_numbers(table.values(column).gather(prepared.rows)))
        splitter = Splitter.of(examples)
        if splitter.n_units < FEWEST_NAMED_SUBJECTS:
            return None
        if len(examples) <= MOST_ROWS_CROSS_VALIDATED:
            return cls(column, examples, splitter.folds(FOLDS, random))
        [fold] = splitter.split("holdout", random).folds
        # One more fit, and never a long one: on whole subjects, taken in random order.
        by_subject = np.argsort(random.permutation(splitter.n_units)[splitter.units[fold.train]], kind="stable")
        return cls(column, examples, [Fold(np.sort(fold.train[by_subject[:MOST_ROWS_LEARNT]]), fold.test)])

    def measure(self, model: Model, learner: Learner, run: Run) -> dict[str, Any]:
        """The metrics on subjects that a fit had not seen."""

        def predict_fold(learnt: Examples, unseen: Examples, share: Run) -> Floats:
            return learner.fit(learnt, share).ensemble.predict(unseen.matrix, threads=share.threads)

        examples = self.examples
        predicted = np.concatenate(on_folds(predict_fold, examples, self.folds, run))
        outcomes = outcomes_of(examples.take(tested_rows(self.folds)), predicted)
        learnt = np.unique(np.concatenate([fold.train for fold in self.folds]))
        return {"column": self.column} | summarize(model, outcomes, *examples.labels_of(learnt))


def subject_cautions(model: Model, metrics: dict[str, Any]) -> list[str]:
    """A warning if the model does clearly worse on the `new_subjects` of these metrics."""
    metric, new = model.metric, metrics.get("new_subjects")
    if not new or not new["confidence_interval"] or metrics[metric.name] is None:
        return []
    score, baseline = metrics[metric.name], metrics[f"baseline_{metric.name}"]
    is_beyond_chance = all(metric.sign * (end - score) > 0 for end in new["confidence_interval"])
    if not is_beyond_chance or abs(new[metric.name] - score) < NOTABLE_SHARE_LOST * abs(baseline - score):
        return []
    column = quote(new["column"])
    return [
        f"Rows repeat each {column}, and the metrics hold only for those that the model has seen. For a new {column} "
        f"its {metric.title} is {figure(new[metric.name])}, not {figure(score)}, against the baseline's "
        f"{figure(new[f'baseline_{metric.name}'])}. If it will meet new ones, set `group_column` to {column}."
    ]


def _likeliest_column(table: Table, roles: Roles, prepared: Prepared, random: np.random.Generator) -> str | None:
    taken = (roles.target, roles.weight_column, roles.exposure_column, prepared.time_column)
    columns = [each for each in table.columns if each.name not in taken and _could_name_subjects(each, len(table))]
    if not columns:
        return None
    examples = prepared.examples
    # Copies would make any column look like one.
    originals = np.unique(np.asarray(examples.copies), return_index=True)[1]
    rows = random.permutation(originals)[: max(CELLS_SAMPLED // len(columns), MOST_ROWS_CROSS_VALIDATED)]
    targets, explained = _target_columns(examples, rows), {}
    for column in columns:
        subjects = numbered(group_numbers(table.values(column.name).gather(prepared.rows[rows])))
        is_named = _is_named(column)
        share = _share_explained(subjects, targets, may_be_quantity=column.type == "number" and not is_named)
        if share >= LEAST_SHARE_EXPLAINED and (is_named or _are_alike_in_size(subjects)):
            explained[column.name] = (is_named, share)
    return max(explained, key=explained.__getitem__, default=None)


def _are_alike_in_size(subjects: Integers) -> bool:
    """As patients are in their visits. Of a category such as a job title, a few values have most of the rows."""
    sizes = np.bincount(subjects)
    return bool(sizes.std() <= MOST_SIZE_VARIATION * sizes.mean())


def _is_named(column: Column) -> bool:
    return is_id_name(column.name) or _SUBJECT.search(column.name) is not None


def _could_name_subjects(column: Column, n_rows: int) -> bool:
    if column.type == "datetime" or (column.type == "number" and not column.whole):
        return False
    fewest = FEWEST_NAMED_SUBJECTS if _is_named(column) else FEWEST_SUBJECTS
    # Measurements repeat a little too.
    rows_each = 2 if column.type == "number" and not _is_named(column) else 1.25
    return fewest <= (column.distinct or 0) <= (n_rows - column.missing) / rows_each


def _target_columns(examples: Examples, rows: Integers) -> Floats:
    """Centred: the target's ranks, or an indicator of each common class."""
    target = examples.target[rows]
    if examples.n_classes:
        commonest = np.argsort(-np.bincount(target.astype(np.int64)), kind="stable")[:CLASSES_COMPARED]
        columns = (target == commonest[:, None]).astype(float)
    else:
        columns = numbered(target)[None, :].astype(float)
    return columns - columns.mean(axis=1, keepdims=True)


def _share_explained(subjects: Integers, targets: Floats, may_be_quantity: bool) -> float:
    """The intraclass correlation: how much of the target's variance is the subject's. 0 if that could be chance."""
    from scipy.special import fdtrc

    sizes = np.bincount(subjects)
    means = np.array([np.bincount(subjects, column) / sizes for column in targets])
    total, freedom = float((targets**2).sum()), len(subjects) - len(sizes)
    if not total or not freedom or len(sizes) < 2:
        return 0.0
    between = float((sizes * means**2).sum())
    within = max(total - between, total * 1e-12) / freedom
    if may_be_quantity:
        # An age or a year moves the target smoothly, so only the jumps between neighbouring values count.
        jumps = (np.diff(means) ** 2).sum(axis=0) / (1 / sizes[1:] + 1 / sizes[:-1])
        if jumps.sum() < between / 2:
            return 0.0
        between = min(between, float(jumps.sum()))
    if fdtrc(len(sizes) - 1, freedom, between / (len(sizes) - 1) / within) > 0.001:
        return 0.0
    return (between - within * (len(sizes) - 1)) / (total * freedom / (len(subjects) - 1))
