"""The out-of-sample evidence about a newly trained model, from folds of its table or from validation rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from tallywood.analysis.candidates import Learner
from tallywood.analysis.evaluation import Labelled
from tallywood.analysis.metrics import Outcomes, best_constant, measure_with_baseline
from tallywood.analysis.trials import Probe, Trial, pooled, run_trial
from tallywood.arrays import Floats, Integers
from tallywood.ensemble.answers import as_frame, label_series
from tallywood.ensemble.intervals import Intervals
from tallywood.ensemble.model import Model
from tallywood.learners.splits import Split, on_folds, tested_rows
from tallywood.run import Run
from tallywood.tables.examples import Examples
from tallywood.tables.prepare import Prepared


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
