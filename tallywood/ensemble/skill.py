"""How well each member did on rows that it did not train on."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tallywood.arrays import Flags, Floats, Integers
from tallywood.ensemble.blocks import row_blocks
from tallywood.ensemble.members import Members, check_array
from tallywood.ensemble.trees import Trees
from tallywood.tables.examples import Examples

LEAST_ERROR = 1e-30
"""What no error at all counts as, to keep its inverse finite."""


@dataclass(frozen=True, eq=False)
class Skill:
    weights: Floats
    """Per member, its share of the summed accuracies; for regression, of the inverse mean squared errors."""
    trust: Floats
    """Members × classes: how often a vote for that class was right, and 0 where there was none."""

    @classmethod
    def measure(cls, members: Members, examples: Examples, unseen: Flags) -> Self:
        """`unseen` is rows × members. A member that saw every row counts as an average one."""
        weights = unseen * (examples.weights / examples.weights.max())[:, None]
        if not examples.n_classes:
            errors = _member_means(squared_errors(members, examples), weights)
            return cls(shares(1 / (errors + LEAST_ERROR)), np.empty((len(members), 0)))
        chosen = top_classes(members, examples.matrix, examples.n_classes)
        right = chosen == examples.target[:, None]
        shape = (len(members), examples.n_classes)
        cells = np.ravel_multi_index((np.arange(len(members)), chosen), shape).ravel()
        cast, earned = (np.bincount(cells, each.ravel(), shape[0] * shape[1]) for each in (weights, weights * right))
        return cls(shares(_member_means(right, weights)), (earned / np.where(cast, cast, 1)).reshape(shape))

    def check(self, n_members: int, n_outputs: int) -> None:
        check_array("the members' skills", self.weights, np.float64, n_members)
        check_array("the members' trusts", self.trust, np.float64, n_members, n_outputs if n_outputs > 1 else 0)
        if self.weights.min() < 0 or not np.isclose(self.weights.sum(), 1) or np.any(np.abs(self.trust - 0.5) > 0.5):
            raise ValueError("a member's skill or trust is out of range")


def top_classes(members: Members, matrix: Floats, n_classes: int) -> Integers:
    """Rows × members: the class that each votes for."""
    if isinstance(members, Trees):
        return members.hardened().test[members.leaves(matrix) + members.starts[:-1]]
    chosen = np.empty((len(matrix), len(members)), np.int64)
    for rows in row_blocks(len(matrix), len(members) * n_classes):
        chosen[rows] = members.scores(matrix[rows]).argmax(axis=2)
    return chosen


def margins(members: Members, examples: Examples) -> Floats:
    """Rows × members: the score for the true class, less that for its best rival."""
    found = np.empty((len(examples), len(members)))
    for rows in row_blocks(len(examples), len(members) * examples.n_classes):
        scores = members.scores(examples.matrix[rows])
        is_true = examples.target[rows, None, None] == np.arange(examples.n_classes)
        found[rows] = scores.sum(axis=2, where=is_true) - scores.max(axis=2, where=~is_true, initial=0)
    return found


def squared_errors(members: Members, examples: Examples) -> Floats:
    """Rows × members, as shares of the largest, so that the target's unit does not matter."""
    errors = np.abs(members.scores(examples.matrix)[:, :, 0] - examples.target[:, None])
    return (errors / (errors.max() or 1)) ** 2


def shares(say: Floats | Flags, among: Flags | bool = True) -> Floats:
    """Scaled to sum to 1 along the last axis, with equal shares where nobody has any say."""
    heard = say * among
    heard = np.where(heard.any(axis=-1, keepdims=True), heard, among)
    return heard / heard.sum(axis=-1, keepdims=True)


def _member_means(values: Floats | Flags, weights: Floats) -> Floats:
    totals = weights.sum(axis=0)
    means = (values * weights).sum(axis=0) / np.where(totals, totals, 1)
    return np.where(totals, means, means[totals > 0].mean())
