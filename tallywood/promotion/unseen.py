"""Two models' predictions for the labelled rows that neither learnt from.

A model answers a row that it has never learnt by itself. For one that it has learnt, there may be the answer of the
fit that held the row out during its evaluation. Any other row cannot be used.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from tallywood.analysis.evaluation import Labelled, read_labelled
from tallywood.analysis.out_of_sample import stored_predictions
from tallywood.arrays import Flags, Floats, Integers
from tallywood.ensemble.model import Model
from tallywood.errors import InvalidInput
from tallywood.metrics import Outcomes
from tallywood.promotion.fingerprints import fingerprint, recognise
from tallywood.tables.cells import Cells

MOST_ROWS = 100_000
MOST_SCORES = 5_000_000
"""Rows × classes."""
COMMON = 10
"""Values that were learnt this often are no one record's, so a validation row may have them by chance."""
RANDOM_ROWS = "random rows"


@dataclass(frozen=True, eq=False)
class Contender:
    """A model, with what was kept from its training."""

    model: Model
    metrics: dict[str, Any]
    fingerprints: pl.DataFrame | None = None
    """None if nobody knows what it learnt from, as of an imported model."""
    out_of_sample: pl.DataFrame | None = None
    """Predictions for rows of its own table."""

    @property
    def held_out(self) -> str:
        """How its evaluation chose rows, without the remarks."""
        return self.metrics.get("held_out", "").partition(";")[0]

    @cached_property
    def held_out_scores(self) -> Floats:
        assert self.out_of_sample is not None
        return stored_predictions(self.model, self.out_of_sample)


class Paired(NamedTuple):
    """The same rows, with classes numbered as the served model does."""

    served: Outcomes
    new: Outcomes
    handicapped: int
    """How many more of the rows the new model than the served one answers by a fit on only part of its table."""
    fingerprints: np.ndarray
    """Of all the table's rows, as the served model reads them."""


class _Reading:
    """A table's labelled rows, as one contender sees them."""

    def __init__(self, contender: Contender, labelled: Labelled, is_validation: bool) -> None:
        self.contender, self.labelled = contender, labelled
        asked = fingerprint(labelled, contender.model.target)
        self.fingerprints = asked["values"].to_numpy()
        self.is_fresh: Flags = np.ones(len(asked), bool)
        self.place: Integers = np.full(len(asked), -1)
        """Among the out-of-sample predictions."""
        self.units: Integers = np.zeros(len(asked), np.int64)
        if contender.fingerprints is None:
            return
        found = recognise(asked, contender.fingerprints)
        self.is_fresh = found.is_known & ((found.times_learnt == 0) | (is_validation & (found.times_learnt >= COMMON)))
        if (frame := contender.out_of_sample) is not None:
            places = pl.Series(found.row).replace_strict(frame["row"], np.arange(len(frame)), default=-1)
            self.place, self.units = np.where(self.is_fresh, -1, places.to_numpy()), found.unit

    def predict(self, at: Integers, threads: int) -> Floats:
        examples, was_held_out = self.labelled.examples, self.place[at] >= 0
        predicted = np.empty((len(at), examples.n_outputs))
        if was_held_out.any():
            predicted[was_held_out] = self.contender.held_out_scores[self.place[at[was_held_out]]]
        if len(fresh := at[~was_held_out]):
            predicted[~was_held_out] = self.contender.model.ensemble.predict(examples.matrix[fresh], threads=threads)
        return predicted


def pair(
    new: Contender, served: Contender, cells: Cells, is_validation: bool, counted: list[Paired], threads: int
) -> Paired | None:
    """None if the table has no such rows beyond those `counted`, or one of the models cannot read it."""
    try:
        ours, theirs = (_Reading(each, _read(each.model, cells), is_validation) for each in (new, served))
    except InvalidInput:
        return None
    _, ours_at, theirs_at = np.intersect1d(ours.labelled.rows, theirs.labelled.rows, True, return_indices=True)
    examples = theirs.labelled.examples
    is_usable = _is_fair(ours, theirs, ours_at, theirs_at)
    if examples.n_classes:
        is_usable &= examples.target[theirs_at] >= 0
    for earlier in counted:
        is_usable &= ~np.isin(theirs.fingerprints[theirs_at], earlier.fingerprints)
    if not len(usable := np.flatnonzero(is_usable)):
        return None
    chosen = np.random.default_rng(0).permutation(usable)[: min(MOST_ROWS, MOST_SCORES // examples.n_outputs)]
    ours_at, theirs_at = ours_at[chosen], theirs_at[chosen]
    ours_held_out, theirs_held_out = ours.place[ours_at] >= 0, theirs.place[theirs_at] >= 0
    # Rows that an evaluation kept together are one piece of evidence. The three numberings must not collide.
    units = np.select(
        [ours_held_out, theirs_held_out],
        [3 * ours.units[ours_at], 3 * theirs.units[theirs_at] + 1],
        3 * theirs_at + 2,
    )
    target, weights, exposure = examples.labels_of(theirs_at)
    rows = Outcomes(target, theirs.predict(theirs_at, threads), weights, units, exposure=exposure)
    predicted = ours.predict(ours_at, threads)
    answered = rows.answering(
        _in_classes_of(served.model, new.model, predicted), _labels(served.model, new.model, predicted)
    )
    return Paired(
        served.model.decided(rows), answered, int(ours_held_out.sum() - theirs_held_out.sum()), theirs.fingerprints
    )


def _read(model: Model, cells: Cells) -> Labelled:
    return read_labelled(model.schema, model.target, model.weight_column, cells)


def _is_fair(new: _Reading, served: _Reading, new_at: Integers, served_at: Integers) -> Flags:
    """The rows that both can answer unseen, and where the new model's fit does not face the harder task.

    A fit that was denied whole groups, or the latest rows, would lose to any that learnt from their neighbours.
    """
    new_held_out, served_held_out = new.place[new_at] >= 0, served.place[served_at] >= 0
    served_fresh = served.is_fresh[served_at]
    against_held_out = against_fresh = True
    if new.contender.held_out != RANDOM_ROWS:
        against_held_out = new.contender.held_out == served.contender.held_out
        against_fresh = bool(served_fresh[new_held_out].all())
    is_matched = (served_held_out & against_held_out) | (served_fresh & against_fresh)
    return (new.is_fresh[new_at] & (served_fresh | served_held_out)) | (new_held_out & is_matched)


def _labels(served: Model, new: Model, predicted: Floats) -> Integers | None:
    """Those that the new model's decision gives, if it has one, numbered as the served model does."""
    if new.decision is None:
        return None
    places = {key: place for place, key in enumerate(served.target.keys)}
    return np.array([places.get(key, -1) for key in new.target.keys])[new.decide(predicted)]


def _in_classes_of(served: Model, new: Model, predicted: Floats) -> Floats:
    """The probabilities, given that the class is one that the served model knows."""
    if not served.target.classes:
        return predicted
    places = {key: place for place, key in enumerate(new.target.keys)}
    padded = np.column_stack([predicted, np.zeros(len(predicted))])
    shared = padded[:, [places.get(key, -1) for key in served.target.keys]]
    return shared / np.maximum(shared.sum(axis=1, keepdims=True), np.finfo(float).tiny)
