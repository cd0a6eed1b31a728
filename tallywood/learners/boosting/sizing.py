"""Finding how large the trees should be and how far boosting should go, by quick pilot runs with rows held out.

What a run learns follows from its rounds × its learning rate. So a pilot takes long steps to find that distance, and
the real run then covers it in short ones, on all rows.
"""

import math
from typing import NamedTuple

import numpy as np

from tallywood.arrays import Floats
from tallywood.learners.base.tree import TrainingSet
from tallywood.learners.boosting.objectives import objective_for
from tallywood.learners.boosting.params import MAX_LEAVES, GradientBoostingParams
from tallywood.learners.boosting.rounds import EarlyStopping, boost
from tallywood.learners.calibration import PilotFold, joined
from tallywood.run import Run
from tallywood.tables.preparing.examples import Examples

PILOT_ROWS = 40_000
PILOT_RATE, PILOT_PATIENCE, PILOT_EVERY = 0.15, 24, 3
SMALL, MEDIUM, LARGE = 5, 20, 80
"""Leaves."""
NEAR_TIE = 1.02
FURTHER = 1.2
"""Short steps overfit later than the pilot's long ones."""
GROWTH = 0.25
"""More rows bear larger trees and a longer run: by this power of their ratio to the pilot's."""
LEAST_RATE, MOST_RATE = 0.03, 0.3
LEAST_DISTANCE = 0.1
"""Where no round beats a constant: enough to rank the rows, and too little to learn their noise."""


class Pilot(NamedTuple):
    params: GradientBoostingParams
    distance: float
    """Rounds × learning rate, where the held-out loss was least."""
    loss: tuple[float, float]
    """By the model's metric, then by the loss that is minimised."""
    totals: Floats
    """For the held-out rows, before the link."""


class Pilots:
    """The rows that pilots learn from and are tested on, binned once."""

    def __init__(self, examples: Examples, folds: list[PilotFold], threads: int) -> None:
        self.folds = [(TrainingSet.of(joined(fold), threads), len(fold.learnt)) for fold in folds]
        """Each has the rows to learn from first, and says how many they are."""
        self.metric = examples.metric
        self.growth = (len(examples) / np.mean([len(fold.learnt) for fold in folds])) ** GROWTH

    def try_out(self, params: GradientBoostingParams, run: Run) -> Pilot:
        rate = max(PILOT_RATE, params.learning_rate or 0)
        quick, stops = params.model_copy(update={"learning_rate": rate}), []
        untrained = []
        every = min(PILOT_EVERY, params.most_rounds)
        for place, (data, n_learnt) in enumerate(self.folds):
            learns = np.arange(len(data)) < n_learnt
            stops.append(EarlyStopping(data, np.flatnonzero(~learns), self.metric, PILOT_PATIENCE, every))
            share = run.part(place / len(self.folds), (place + 1) / len(self.folds))
            objective = objective_for(data, params)
            untrained.append(stops[-1].measure(objective))
            boost(data, objective, [quick], share, stops[-1], learns)
        # A fold's own best round is a lucky one, so the folds' curves are pooled.
        longest = max(len(stop.losses) for stop in stops)
        curve = np.mean([stop.losses + stop.losses[-1:] * (longest - len(stop.losses)) for stop in stops], axis=0)
        best = min(range(longest), key=lambda check: tuple(curve[check]))
        loss = float(curve[best, 0]), float(np.mean([stop.best_loss[1] for stop in stops]))
        beats_constant = tuple(curve[best]) < tuple(np.mean(untrained, axis=0))
        distance = (best + 1) * every * rate if beats_constant else LEAST_DISTANCE
        return Pilot(params, distance, loss, np.concatenate([stop.best_totals for stop in stops]))

    def sized(self, pilot: Pilot, distance: float | None = None) -> GradientBoostingParams:
        """The parameters for all rows."""
        params, distance = pilot.params, (distance or pilot.distance) * FURTHER * self.growth
        rounds = min(math.ceil(distance / (params.learning_rate or LEAST_RATE)), params.most_rounds)
        rate = params.learning_rate or min(float(f"{distance / rounds:.2g}"), MOST_RATE)
        return params.model_copy(update={"n_estimators": rounds, "learning_rate": rate})

    def with_more_leaves(self, params: GradientBoostingParams) -> GradientBoostingParams:
        """All rows bear more than the pilot's did. Not for leaves that the user chose."""
        leaves = min(round(int(params.max_leaf_nodes or 0) * self.growth), MAX_LEAVES)
        return params.model_copy(update={"max_leaf_nodes": leaves})


def choose_size(pilots: Pilots, params: GradientBoostingParams, run: Run) -> list[GradientBoostingParams]:
    """The best size of tree, and another if it did about as well. They take turns in one run."""
    if params.max_leaf_nodes != "auto":
        return [pilots.sized(pilots.try_out(params, run))]

    def try_leaves(leaves: int, place: int) -> Pilot:
        share = run.part(place / 3, (place + 1) / 3)
        return pilots.try_out(params.model_copy(update={"max_leaf_nodes": leaves}), share)

    tried = [try_leaves(SMALL, 0), try_leaves(MEDIUM, 1)]
    if tried[1].loss < tried[0].loss:
        tried.append(try_leaves(LARGE, 2))
    best, second, *_ = sorted(tried, key=lambda pilot: pilot.loss)
    is_near_tie = second.loss[1] < NEAR_TIE * best.loss[1] and second.distance > LEAST_DISTANCE
    chosen = [best, second] if is_near_tie else [best]
    # Turns of unequal trees go as far as their mean speed takes them.
    distance = len(chosen) / sum(1 / pilot.distance for pilot in chosen)
    return [pilots.with_more_leaves(pilots.sized(pilot, distance)) for pilot in chosen]
