"""Predicting each training row with the members that did not train on it."""

import numpy as np
import polars as pl

from tallywood.analysis.assessment import rows_frame
from tallywood.analysis.metrics import Outcomes
from tallywood.ensemble.blocks import row_blocks
from tallywood.ensemble.model import Model
from tallywood.ensemble.skill import shares
from tallywood.learners.recipe import Fitted
from tallywood.run import in_threads
from tallywood.tables.prepare import Prepared

MOST_VOTES = 100_000_000
"""Rows × members: a byte each in memory."""
MOST_SCORES = 5_000_000
"""Rows × classes: what is stored."""


def out_of_bag_frame(model: Model, fitted: Fitted, prepared: Prepared, threads: int) -> pl.DataFrame | None:
    """The members count equally, as weights by skill were learnt from these very rows.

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
