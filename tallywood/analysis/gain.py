"""Whether a stack beats its best member, on rows that neither its members nor its combiner saw."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tallywood.analysis.metrics import Outcomes, main_metric, main_score
from tallywood.analysis.significance import SIGNIFICANCE, corrected_t_test
from tallywood.arrays import Floats
from tallywood.ensemble.ensemble import Ensemble
from tallywood.ensemble.panel import Stack
from tallywood.learners.splits import Splitter
from tallywood.tables.examples import Examples


class Contest(NamedTuple):
    rival: Floats
    """The predictions of the member that the stack's own training rows found best."""
    leads: Floats
    """How much less the stack lost, summed over each group or set of copies: those are the independent cases."""


def contests(ensemble: Ensemble, unseen: Examples, predicted: Floats) -> list[Contest]:
    """One for a stack, and none for any other model."""
    if not isinstance(stack := ensemble.members, Stack):
        return []

    def losses(answers: Floats) -> Floats:
        wrong = answers.argmax(axis=1) != unseen.target if unseen.n_classes else answers[:, 0] - unseen.target
        return unseen.weights * wrong**2

    rival = stack.ensembles[stack.best].predict(unseen.matrix)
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
