"""Leaves that are never quite sure.

Full trees that all saw every row agree wherever one odd row lies, so their vote alone would call the truth impossible.
"""

from dataclasses import replace

import numpy as np

from tallywood.engine.nodes import LEAF
from tallywood.ensemble.members import Members
from tallywood.ensemble.rotated import Rotated, Turn
from tallywood.ensemble.trees import Trees

SCORES_PER_VOTE = 3
"""A smoothed leaf scores every class. With more classes than this, only the first few trees are smoothed, each that
much more, so that votes stay short and prediction quick."""
MOST_PER_TREE = 0.5


def smoothed(members: Members, share: float) -> Members:
    """The trees with this share of their scores spread equally over the classes."""
    if isinstance(members, Rotated):
        return replace(members, turns=tuple(Turn(turn.axes, smoothed(turn.members, share)) for turn in members.turns))
    assert isinstance(members, Trees)
    n_classes, n_trees = members.n_outputs, len(members)
    count = min(-(-n_trees * SCORES_PER_VOTE // n_classes), n_trees)
    share = min(share * n_trees / count, MOST_PER_TREE)

    # Their pure leaves get rows of their own, ahead of the mixed leaves' rows, which lie in the order of the trees.
    end, is_leaf = members.starts[count], members.feature == LEAF
    values = np.vstack([np.eye(n_classes), members.values])
    n_rows = (members.test[:end] * is_leaf[:end]).max() + 1
    values[:n_rows] += share * (1 / n_classes - values[:n_rows])
    is_leaf[end:] &= members.test[end:] >= n_classes
    return replace(members, test=members.test + is_leaf * np.uint32(n_classes), values=values)
