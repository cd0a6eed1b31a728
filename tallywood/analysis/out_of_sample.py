"""A new model's predictions of rows that it did not learn from: in folds, in a validation dataset or out of bag."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any, Self, TypeVar

import numpy as np
import polars as pl

from tallywood.analysis.candidates import Learner
from tallywood.analysis.diversity import diversity
from tallywood.analysis.evaluation import Labelled
from tallywood.analysis.importance import Permutation
from tallywood.analysis.measures import summarize
from tallywood.arrays import Floats, Integers, row_blocks
from tallywood.ensemble.answers import as_frame, label_series
from tallywood.ensemble.ensemble import Ensemble
from tallywood.ensemble.intervals import Intervals, disagreement
from tallywood.ensemble.model import Model
from tallywood.ensemble.voting.competence import shares
from tallywood.ensemble.voting.rules import BOOSTED
from tallywood.learners.algorithm import Fitted
from tallywood.metrics import Outcomes
from tallywood.run import Run, in_threads
from tallywood.splits.splitter import Split, Splitter, on_folds, outcomes_of, tested_rows
from tallywood.tables.preparing.examples import Examples
from tallywood.tables.preparing.prepare import Prepared

Key = TypeVar("Key")

MOST_VOTES = 100_000_000
"""Out of bag, rows × members: a byte each in memory."""
MOST_SCORES = 5_000_000
"""Out of bag, rows × classes: what is stored."""


@dataclass(frozen=True, eq=False)
class FoldResult:
    """What one fit showed on rows that it had not seen."""

    predicted: Floats
    spread: Floats | None
    """For regression, how far the members disagree on each row."""
    best_member: Floats | None
    """For a stack, the predictions of the member that its own training rows found best."""
    permutation: dict[int, float]
    """The loss from shuffling each column."""
    diversity: dict[str, float]
    diversity_rows: int
    """The size of the sample behind those figures."""

    @classmethod
    def measure(cls, ensemble: Ensemble, unseen: Examples, permutation: Permutation, run: Run) -> Self:
        predicted = ensemble.predict(unseen.matrix, threads=run.threads)
        best = ensemble.members.best_submodel()
        sample = np.random.default_rng(run.seed).permutation(len(unseen))[: permutation.sample_size]
        return cls(
            predicted,
            None if unseen.n_classes else disagreement(ensemble, unseen.matrix),
            best.predict(unseen.matrix) if best else None,
            permutation.losses(ensemble, unseen, predicted, run),
            diversity(ensemble, unseen.take(sample[unseen.target[sample] >= 0] if unseen.n_classes else sample)),
            len(sample),
        )

    def spread_like(self, served: Ensemble, unseen: Examples) -> Self:
        """On the served model's scale. Boosting that sizes itself takes other steps in each fit."""
        if self.spread is None or not self.spread.any():
            return self
        return replace(self, spread=self.spread * disagreement(served, unseen.matrix).mean() / self.spread.mean())

    @classmethod
    def pooled(cls, results: Sequence[Self]) -> Self:
        """Their rows end to end, their figures averaged."""
        return cls(
            np.concatenate([each.predicted for each in results]),
            _joined([each.spread for each in results]),
            _joined([each.best_member for each in results]),
            _averaged([each.permutation for each in results]),
            _averaged([each.diversity for each in results]),
            sum(each.diversity_rows for each in results),
        )


def _joined(parts: list[Floats | None]) -> Floats | None:
    present = [part for part in parts if part is not None]
    return np.concatenate(present) if len(present) == len(parts) else None


def _averaged(figures: list[dict[Key, float]]) -> dict[Key, float]:
    return {key: fmean(each[key] for each in figures if each) for key in max(figures, key=len)}


@dataclass(frozen=True, eq=False)
class Assessment:
    result: FoldResult
    outcomes: Outcomes
    rows: Integers
    """Where the scored rows are in their table."""
    metrics: dict[str, Any]

    def intervals(self, learnt_no_negative: bool) -> Intervals | None:
        outcomes, spread = self.outcomes, self.result.spread
        if spread is None:
            return None
        is_non_negative = learnt_no_negative and bool(outcomes.target.min() >= 0)
        return Intervals.calibrate(outcomes.target - outcomes.predicted[:, 0], spread, is_non_negative)

    def frame(self, model: Model) -> pl.DataFrame:
        return _rows_frame(model, self.rows, self.outcomes)

    def evidence(self) -> pl.DataFrame:
        """What scoring the rows of `frame` again needs to know of them, in the same order."""
        return pl.DataFrame({"weight": self.outcomes.weights, "unit": self.outcomes.units})[self.rows.argsort()]

    def noting(self, **facts: object) -> Self:
        return replace(self, metrics=self.metrics | facts)


def assess_on_folds(
    model: Model, notes: dict[str, Any], learner: Learner, prepared: Prepared, split: Split, run: Run
) -> Assessment:
    """The model is not scored itself, as it learnt from every row: the learner fits one like it in each fold."""
    examples, tested = prepared.examples, tested_rows(split.folds)
    permutation = Permutation.plan(model, notes, len(examples), len(split.folds))
    is_sized_anew = "chosen" in notes and model.ensemble.voting == BOOSTED and model.ensemble.link != "exp"

    def try_fold(learnt: Examples, unseen: Examples, share: Run) -> FoldResult:
        result = FoldResult.measure(learner.fit(learnt, share).ensemble, unseen, permutation, share)
        return result.spread_like(model.ensemble, unseen) if is_sized_anew else result

    result = FoldResult.pooled(on_folds(try_fold, examples, split.folds, run))
    outcomes = outcomes_of(examples.take(tested), result.predicted)
    learnt = np.unique(np.concatenate([fold.train for fold in split.folds]))
    metrics = summarize(model, outcomes, *examples.labels_of(learnt))
    how = {"method": split.method, "folds": len(split.folds), "held_out": split.description}
    return Assessment(result, outcomes, prepared.rows[tested], metrics | how | {"time_column": prepared.time_column})


def assess_on_validation(
    model: Model, notes: dict[str, Any], learnt: Examples, labelled: Labelled, run: Run
) -> Assessment:
    result = FoldResult.measure(model.ensemble, labelled.examples, Permutation.plan(model, notes, len(learnt)), run)
    outcomes = outcomes_of(labelled.examples, result.predicted)
    metrics = summarize(model, outcomes, learnt.target, learnt.weights, learnt.exposure)
    return Assessment(result, outcomes, labelled.rows, metrics | {"method": "validation_dataset"})


def out_of_bag_frame(model: Model, fitted: Fitted, prepared: Prepared, threads: int) -> pl.DataFrame | None:
    """Each row by the members that saw neither it, nor a copy of it, nor its group.

    They count equally, as weights by competence were learnt from these very rows. A row with no such member is
    left out. None if all are, or if the table is past the limits above.
    """
    examples, members = prepared.examples, model.ensemble.members
    is_modest = len(examples) * len(members) <= MOST_VOTES and len(examples) * examples.n_classes <= MOST_SCORES
    if fitted.out_of_bag is None or not is_modest:
        return None
    unseen = np.array([fitted.out_of_bag(member) for member in range(len(members))])
    splitter = Splitter.of(replace(examples, times=None))
    if splitter.n_units < len(examples):
        unseen = np.array([np.bincount(splitter.units, ~flags)[splitter.units] == 0 for flags in unseen])
    rows = np.flatnonzero(unseen.any(axis=0))
    if not len(rows):
        return None
    blocks = [rows[block] for block in row_blocks(len(rows), len(members))]
    means = in_threads(
        lambda block: members.total(examples.matrix[block], shares(np.ascontiguousarray(unseen[:, block].T))),
        blocks,
        threads,
    )
    outcomes = Outcomes(examples.target[rows], model.ensemble.finish(np.concatenate(means)), examples.weights[rows])
    return _rows_frame(model, prepared.rows[rows], outcomes)


def _rows_frame(model: Model, rows: Integers, outcomes: Outcomes) -> pl.DataFrame:
    """Each scored row's number, its true value and its prediction."""
    actual = label_series(model.labels, outcomes.classes) if model.labels else outcomes.target
    return pl.DataFrame({"row": rows, "actual": actual}).hstack(as_frame(model, outcomes.predicted)).sort("row")


def stored_predictions(model: Model, frame: pl.DataFrame) -> Floats:
    """Rows × outputs, from a frame of scored rows."""
    names = [f"probability_{key}" for key in model.target.keys] or ["value"]
    # An update's predictions are its predecessor's, which may have had fewer classes.
    return np.column_stack([frame[name] if name in frame.columns else np.zeros(len(frame)) for name in names])


def stored_outcomes(model: Model, frame: pl.DataFrame, evidence: pl.DataFrame | None) -> Outcomes:
    """Of a classifier. With no evidence, the rows count equally and independently."""
    numbers = {label: number for number, label in enumerate(model.target.classes)}
    target = np.array([numbers.get(label, -1) for label in frame["actual"].to_list()], np.float64)
    if evidence is None:
        return Outcomes(target, stored_predictions(model, frame), np.ones(len(frame)))
    return Outcomes(
        target, stored_predictions(model, frame), evidence["weight"].to_numpy(), evidence["unit"].to_numpy()
    )


def relabelled(model: Model, frame: pl.DataFrame) -> pl.DataFrame:
    """A frame of scored rows, with the labels that this model gives them."""
    return frame.with_columns(as_frame(model, stored_predictions(model, frame))["label"])
