"""A new model's predictions of rows that it did not learn from: in folds, in a validation dataset or out of bag."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
import polars as pl

from tallywood.analysis.candidates import Learner
from tallywood.analysis.comparison import SIGNIFICANCE, corrected_t_test
from tallywood.analysis.diversity import diversity
from tallywood.analysis.evaluation import Labelled
from tallywood.analysis.importance import permutation_losses
from tallywood.analysis.metrics import Outcomes, best_constant, main_metric, main_score, measure_with_baseline
from tallywood.arrays import Floats, Integers, row_blocks
from tallywood.ensemble.answers import as_frame, label_series
from tallywood.ensemble.ensemble import Ensemble
from tallywood.ensemble.intervals import Intervals, disagreement
from tallywood.ensemble.model import Model
from tallywood.ensemble.voting.competence import shares
from tallywood.learners.algorithm import Fitted
from tallywood.run import Run, in_threads
from tallywood.splits.splitter import Split, Splitter, on_folds, tested_rows
from tallywood.tables.examples import Examples
from tallywood.tables.prepare import Prepared


class Contest(NamedTuple):
    rival: Floats
    """The predictions of the member that the stack's own training rows found best."""
    leads: Floats
    """How much less the stack lost, summed over each group or set of copies: those are the independent cases."""


def contests(ensemble: Ensemble, unseen: Examples, predicted: Floats) -> list[Contest]:
    """One for a stack, and none for any other model."""
    if not (best := ensemble.members.best_submodel()):
        return []

    def losses(answers: Floats) -> Floats:
        wrong = answers.argmax(axis=1) != unseen.target if unseen.n_classes else answers[:, 0] - unseen.target
        return unseen.weights * wrong**2

    rival = best.predict(unseen.matrix)
    units = Splitter.of(replace(unseen, times=None)).units
    return [Contest(rival, np.bincount(units, losses(rival) - losses(predicted)).astype(np.float64))]


def gain_over_best(outcomes: Outcomes, held: Sequence[Contest]) -> dict[str, Any]:
    """Both scores, and a paired two-sided t-test."""
    rival, leads = (np.concatenate(part) for part in zip(*held, strict=True))
    p_value = corrected_t_test(leads / np.abs(leads).max(), test_share=0) if np.ptp(leads) else 1.0
    return {
        "metric": main_metric(outcomes.n_classes),
        "stack": main_score(outcomes),
        "best_member": main_score(replace(outcomes, predicted=rival)),
        "p_value": p_value,
        "significant": bool(p_value < SIGNIFICANCE and leads.sum() > 0),
    }


Key = TypeVar("Key")

CHEAP_CELLS = 500_000
FEWEST_COLUMNS_SHUFFLED = 10
MOST_COLUMNS_SHUFFLED = 50
FEWEST_ROWS_SAMPLED = 500
MOST_ROWS_SAMPLED = 5_000
MOST_REPEATS = 5


@dataclass(frozen=True, eq=False)
class Probe:
    """Which columns to shuffle, and on how many rows, so that the cost stays a small share of training's."""

    columns: Integers
    features: list[Integers]
    sample_size: int

    @classmethod
    def of(cls, feature_columns: Integers, impurity: Floats, n_rows: int) -> Self:
        """`impurity` ranks the columns, where there are too many to shuffle them all."""
        # Each shuffle predicts the whole sample again, at a cost that grows with the table's width.
        cheap_rows = CHEAP_CELLS // max(len(feature_columns), MOST_COLUMNS_SHUFFLED)
        n_columns = np.clip(cheap_rows // 100, FEWEST_COLUMNS_SHUFFLED, MOST_COLUMNS_SHUFFLED)
        columns = np.argsort(-impurity, kind="stable")[:n_columns]
        affordable = max(n_rows, cheap_rows) // len(columns)
        sample_size = np.clip(affordable, min(n_rows, FEWEST_ROWS_SAMPLED), MOST_ROWS_SAMPLED)
        features: list[Integers] = [np.flatnonzero(feature_columns == column) for column in columns]
        return cls(columns, features, int(sample_size))

    def shared_by(self, trials: int) -> Self:
        return replace(self, sample_size=math.ceil(self.sample_size / trials))


@dataclass(frozen=True, eq=False)
class Trial:
    outcomes: Outcomes
    spread: Floats | None
    """For regression, how far the members disagree on each row."""
    permutation: dict[int, float]
    """The loss from shuffling each of the probe's columns."""
    diversity: dict[str, float]
    contests: list[Contest]


def run_trial(ensemble: Ensemble, unseen: Examples, probe: Probe, run: Run) -> Trial:
    random = np.random.default_rng(run.seed)
    rows = random.permutation(len(unseen))[: probe.sample_size]
    # A few rows are shuffled several times over, to steady the estimate.
    repeated = np.tile(rows, min(MOST_REPEATS, probe.sample_size // len(rows)))
    losses = permutation_losses(ensemble, unseen.take(repeated), probe.features, random, run)
    predicted = ensemble.predict(unseen.matrix, threads=run.threads)
    return Trial(
        Outcomes(unseen.target, predicted, unseen.weights),
        None if unseen.n_classes else disagreement(ensemble, unseen.matrix),
        dict(zip(probe.columns.tolist(), losses.tolist(), strict=True)),
        diversity(ensemble, unseen.take(rows[unseen.target[rows] >= 0] if unseen.n_classes else rows)),
        contests(ensemble, unseen, predicted),
    )


def pooled(trials: Sequence[Trial]) -> Trial:
    """Several trials as one: their rows end to end, their figures averaged."""
    outcomes = [trial.outcomes for trial in trials]
    spreads = [trial.spread for trial in trials if trial.spread is not None]
    return Trial(
        Outcomes(
            np.concatenate([part.target for part in outcomes]),
            np.concatenate([part.predicted for part in outcomes]),
            np.concatenate([part.weights for part in outcomes]),
        ),
        np.concatenate(spreads) if spreads else None,
        _averaged([trial.permutation for trial in trials]),
        _averaged([trial.diversity for trial in trials]),
        [contest for trial in trials for contest in trial.contests],
    )


def _averaged(figures: list[dict[Key, float]]) -> dict[Key, float]:
    return {key: fmean(each[key] for each in figures if each) for key in max(figures, key=len)}


@dataclass(frozen=True, eq=False)
class Assessment:
    trial: Trial
    rows: Integers
    """Where the trial's rows are in their table."""
    constant: Floats
    """The trivial prediction."""
    how: dict[str, Any]

    def metrics(self) -> dict[str, Any]:
        return measure_with_baseline(self.trial.outcomes, self.constant) | self.how | {"rows": len(self.rows)}

    def intervals(self) -> Intervals | None:
        outcomes, spread = self.trial.outcomes, self.trial.spread
        return None if spread is None else Intervals.calibrate(outcomes.target - outcomes.predicted[:, 0], spread)

    def frame(self, model: Model) -> pl.DataFrame:
        return rows_frame(model, self.rows, self.trial.outcomes)


def rows_frame(model: Model, rows: Integers, outcomes: Outcomes) -> pl.DataFrame:
    """Each scored row's number, its true value and its prediction."""
    actual = label_series(model.labels, outcomes.classes) if model.labels else outcomes.target
    return pl.DataFrame({"row": rows, "actual": actual}).hstack(as_frame(model, outcomes.predicted)).sort("row")


def assess_on_folds(learner: Learner, prepared: Prepared, split: Split, probe: Probe, run: Run) -> Assessment:
    examples = prepared.examples

    def try_fold(learnt: Examples, unseen: Examples, share: Run) -> Trial:
        return run_trial(learner.fit(learnt, share).ensemble, unseen, probe.shared_by(len(split.folds)), share)

    trial = pooled(on_folds(try_fold, examples, split.folds, run))
    learnt = np.unique(np.concatenate([fold.train for fold in split.folds]))
    constant = best_constant(examples.target[learnt], examples.weights[learnt], examples.n_classes)
    how = {"method": split.method, "folds": len(split.folds), "held_out": split.description}
    return Assessment(trial, prepared.rows[tested_rows(split.folds)], constant, how)


def assess_on_validation(model: Model, learnt: Examples, labelled: Labelled, probe: Probe, run: Run) -> Assessment:
    trial = run_trial(model.ensemble, labelled.examples, probe, run)
    constant = best_constant(learnt.target, learnt.weights, learnt.n_classes)
    return Assessment(trial, labelled.rows, constant, {"method": "validation_dataset"})


MOST_VOTES = 100_000_000
"""Rows × members: a byte each in memory."""
MOST_SCORES = 5_000_000
"""Rows × classes: what is stored."""


def out_of_bag_frame(model: Model, fitted: Fitted, prepared: Prepared, threads: int) -> pl.DataFrame | None:
    """The members count equally, as weights by competence were learnt from these very rows.

    A row that every member saw is left out. None if all are, or if the table is past the limits above.
    """
    examples, members = prepared.examples, model.ensemble.members
    is_modest = len(examples) * len(members) <= MOST_VOTES and len(examples) * examples.n_classes <= MOST_SCORES
    if fitted.out_of_bag is None or not is_modest:
        return None
    unseen = np.array([fitted.out_of_bag(member) for member in range(len(members))])
    rows = np.flatnonzero(unseen.any(axis=0))
    if not len(rows):
        return None
    blocks = [rows[block] for block in row_blocks(len(rows), len(members))]
    means = in_threads(
        lambda block: members.total(examples.matrix[block], shares(np.ascontiguousarray(unseen[:, block].T))),
        blocks,
        threads,
    )
    outcomes = Outcomes(examples.target[rows], np.concatenate(means), examples.weights[rows])
    return rows_frame(model, prepared.rows[rows], outcomes)
