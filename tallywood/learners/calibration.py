"""Making an ensemble's answers as sure as they deserve to be, by what pilot fits predict for rows held out of them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tallywood.arrays import Floats
from tallywood.learners.base.trainer import one_blas_thread
from tallywood.learners.base.tree import unit_weights
from tallywood.run import Run
from tallywood.splits.splitter import FOLDS, Splitter
from tallywood.tables.preparing.examples import Examples

FEWEST_MEMBERS_CALIBRATED = 20
PILOT_ROWS, ENOUGH_ROWS_TESTED = 10_000, 1_200
MOST_PILOTS = 3
FEWEST_RECORDS = 30
"""Of fewer, the held-out ones would decide by luck."""
PILOTS = 2**32 + 1
"""The piece of a run whose random numbers choose the held-out rows; no member has this number."""
LEAST_COEFFICIENT = 1e-9
"""Above 0, so that every member's scores still show the class that it voted for."""
SCALE_PENALTY, INTERCEPT_PENALTY = 0.02, 5.0
"""The first keeps a model that made no mistake from certainty."""


class PilotFold(NamedTuple):
    learnt: Examples
    unseen: Examples


def pilot_folds(
    examples: Examples, most_rows: int, run: Run, enough_tested: int = ENOUGH_ROWS_TESTED, most_folds: int = MOST_PILOTS
) -> list[PilotFold]:
    """One fold of a large table, cut down to about this many rows, a few of a small one, none of a tiny one."""
    splitter, random, chosen = Splitter.of(examples), run.random(PILOTS), []
    if len(np.unique(np.asarray(splitter.examples.copies))) < FEWEST_RECORDS:
        return []
    for fold in reversed(splitter.folds(FOLDS, random)[-most_folds:]):
        parts = (fold.train, most_rows), (fold.test, most_rows // (FOLDS - 1))
        chosen.append(PilotFold(*examples.divide(*(np.sort(random.permutation(rows)[:most]) for rows, most in parts))))
        if sum(len(each.unseen) for each in chosen) >= enough_tested:
            break
    return chosen


def run_pilots(pilot: Callable[[Examples, Examples, Run], Floats], folds: list[PilotFold], run: Run) -> Floats:
    """What `pilot(learnt, unseen, run)` gives for each fold's unseen rows, end to end."""
    shares = (run.part(place / len(folds), (place + 1) / len(folds)) for place in range(len(folds)))
    return np.concatenate(
        [pilot(*fold, replace(share, cluster=None)) for fold, share in zip(folds, shares, strict=True)]
    )


def joined(parts: Sequence[Examples]) -> Examples:
    """Only what it takes to fit plainly or to score: nothing is left to split by."""
    matrix, target, weights = (
        np.concatenate([getattr(each, name) for each in parts]) for name in ("matrix", "target", "weights")
    )
    plain = replace(parts[0], groups=None, times=None, copies=None, encoded=None)
    return replace(plain, matrix=matrix, target=target, weights=unit_weights(weights))


def unseen_rows(folds: list[PilotFold]) -> Examples:
    return joined([fold.unseen for fold in folds])


class Scaling(NamedTuple):
    """Before the link, an ensemble's sum becomes base + scale × sum."""

    scale: float
    base: Floats

    def apply(self, totals: Floats) -> Floats:
        return self.base + self.scale * totals


def fit_scaling(totals: Floats, unseen: Examples, learnt: Examples, most_scale: float = 1.0) -> Scaling:
    """For classes, Platt scaling under a softmax. For values, a line through the mean, no steeper than `most_scale`."""
    if learnt.n_classes:
        sizes = np.bincount(learnt.target.astype(np.int64), unit_weights(learnt.weights), learnt.n_classes)
        log_prior = np.log(sizes + 0.5) - np.log(sizes + 0.5).mean()
        inputs = np.stack([totals, np.broadcast_to(log_prior, totals.shape)], axis=1)
        (scale, prior_share), intercepts = softmax_regression(inputs, unseen, np.ones(2), SCALE_PENALTY)
        return Scaling(float(scale), prior_share * log_prior + intercepts)
    mean = np.average(learnt.target, weights=learnt.weights)
    unit = np.abs(learnt.target - mean).max() or 1.0
    predicted, actual = (totals[:, 0] - mean) / unit, (unseen.target - mean) / unit
    spread = np.average(predicted**2, weights=unseen.weights)
    slope = np.average(predicted * actual, weights=unseen.weights) / spread if spread else 1.0
    scale = float(np.clip(slope, LEAST_COEFFICIENT, most_scale))
    return Scaling(scale, np.array([(1 - scale) * mean]))


def softmax_regression(inputs: Floats, unseen: Examples, usual: Floats, penalty: float) -> tuple[Floats, Floats]:
    """On rows × inputs × classes: a positive coefficient per input, drawn toward `usual`; an intercept per class."""
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    n_rows, n_inputs, n_classes = inputs.shape
    truth = np.arange(n_rows), unseen.target.astype(np.int64)
    centre = np.concatenate([usual, np.zeros(n_classes)])
    penalties = np.repeat([penalty, INTERCEPT_PENALTY], [n_inputs, n_classes])

    def loss_and_gradient(point: Floats) -> tuple[float, Floats]:
        fitted = log_softmax(point[:n_inputs] @ inputs + point[n_inputs:], axis=1)
        excess = np.exp(fitted)
        excess[truth] -= 1
        excess *= unseen.weights[:, None]
        gradient = np.concatenate([np.einsum("rmc,rc->m", inputs, excess), excess.sum(axis=0)])
        loss = penalties @ (point - centre) ** 2 / 2 - unseen.weights @ fitted[truth]
        return loss / n_rows, (gradient + penalties * (point - centre)) / n_rows

    bounds = [(LEAST_COEFFICIENT, None)] * n_inputs + [(None, None)] * n_classes
    with one_blas_thread():
        point = minimize(loss_and_gradient, centre, jac=True, bounds=bounds, method="L-BFGS-B").x
    return point[:n_inputs].copy(), point[n_inputs:].copy()
