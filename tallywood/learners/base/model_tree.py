"""M5 (Quinlan 1992): a regression tree, pruned wherever a linear model does as well, and smoothed toward its root."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tallywood.arrays import Floats, Integers
from tallywood.engine.nodes import LEAF, Grown
from tallywood.ensemble.members.linear import ModelTrees
from tallywood.learners.base.linear import Line, Standardised
from tallywood.learners.base.trainer import Trainer, TreeTrainer, one_blas_thread
from tallywood.learners.base.tree import TreeParams
from tallywood.tables.preparing.examples import Examples

SMOOTHING = 15
"""How many rows a parent's model counts for, against its child's."""
LEAST_VARIANCE = 1e-3
"""Added to each column's in the penalty, or a column that hardly varies in a node could take any slope."""


class ModelTree(NamedTuple):
    grown: Grown
    slopes: Floats


class ModelTreeTrainer(Trainer[ModelTree]):
    def __init__(self, examples: Examples, params: TreeParams, alpha: float, threads: int = 1) -> None:
        super().__init__(examples)
        self.trees, self.alpha = TreeTrainer(examples, params, threads), alpha
        self.data = Standardised(examples, self.weights)

    def fit(self, weights: Floats, random: np.random.Generator, features: Integers | None = None) -> ModelTree:
        grown = self.trees.fit(weights, random, features)
        tree = self.trees.join([grown])
        left = tree.tree(0).left
        with one_blas_thread():
            lines = self._prune(left, grown.feature, self.trees.training_leaves(tree), weights)
            nodes, smooth = smoothed(left, lines, grown.cover)
            line = self.data.restored(Line(smooth[:, :-1], smooth[:, -1]))
        is_leaf = left[nodes] == 0
        pruned = grown._replace(
            feature=np.where(is_leaf, np.uint16(LEAF), grown.feature[nodes]),
            test=np.where(is_leaf, is_leaf.cumsum() - 1, grown.test[nodes]).astype(np.uint32),
            cover=grown.cover[nodes],
            scores=line.intercepts[:, None],
        )
        return ModelTree(pruned, line.slopes)

    def join(self, pieces: Sequence[ModelTree]) -> ModelTrees:
        trees, slopes = self.trees.join([piece.grown for piece in pieces]), [piece.slopes for piece in pieces]
        target = self.examples.target
        return ModelTrees(trees, self.data.design, np.concatenate(slopes), float(target.min()), float(target.max()))

    def notes(self, pieces: Sequence[ModelTree]) -> dict[str, Any]:
        return self.trees.notes([piece.grown for piece in pieces])

    def _prune(self, left: Integers, feature: Integers, leaves: Integers, weights: Floats) -> Floats:
        """Each node's slopes and intercept, over the features that split below it. A pruned node's `left` becomes 0."""
        sample = np.flatnonzero(weights)
        ends = np.bincount(leaves[sample], minlength=len(left)).cumsum()
        rows = dict(enumerate(np.split(sample[leaves[sample].argsort(kind="stable")], ends[:-1])))
        tested = np.zeros((len(left), len(self.data.design)), bool)
        lines, errors = np.zeros((len(left), len(self.data.design) + 1)), np.zeros(len(left))
        for node in reversed(range(len(left))):
            if child := int(left[node]):
                rows[node] = np.concatenate([rows.pop(child), rows.pop(child + 1)])
                tested[node] = tested[child] | tested[child + 1] | (self.data.design.features == feature[node])
            errors[node] = self._fit_line(rows[node], np.flatnonzero(tested[node]), weights, lines[node])
            if child and errors[child] + errors[child + 1] < errors[node]:
                errors[node] = errors[child] + errors[child + 1]
            else:
                left[node] = 0
        return lines

    def _fit_line(self, rows: Integers, columns: Integers, weights: Floats, line: Floats) -> float:
        """Ridge regression into `line`. Gives its summed absolute error, raised for each coefficient that it spends."""
        values, target = self.data.columns[rows[:, None], columns], self.data.target[rows]
        shares = weights[rows] / (total := weights[rows].sum())
        centre, origin = shares @ values, shares @ target
        values -= centre
        weighted = values.T * shares
        covariance = weighted @ values
        variances = covariance.diagonal()
        penalty = np.diag((variances + LEAST_VARIANCE) * max(self.alpha / len(rows), 1e-10))
        slopes = np.linalg.solve(covariance + penalty, weighted @ (target - origin))
        line[columns], line[-1] = slopes, origin - slopes @ centre
        n_rows, n_terms = len(rows), np.count_nonzero(variances > 1e-20) + 1
        optimism = (n_rows + n_terms) / (n_rows - n_terms) if n_rows > n_terms else 10
        return float(total * (shares @ np.abs(values @ slopes + origin - target)) * optimism)


def smoothed(left: Integers, lines: Floats, cover: np.ndarray) -> tuple[list[int], Floats]:
    """The nodes that the root leads to, and for the leaves among them the one line that smoothing amounts to.

    On the way up, a prediction p from a node of n rows meets its parent's q as (n·p + 15·q) / (n + 15).
    """
    # What a node passes up reaches the root as `above + share × p`.
    nodes, above, share = [0], np.zeros_like(lines), np.ones(len(lines))
    for node in nodes:
        for child in (left[node], left[node] + 1) if left[node] else ():
            share[child] = share[node] * float(cover[child]) / (float(cover[child]) + SMOOTHING)
            above[child] = above[node] + (share[node] - share[child]) * lines[node]
            nodes.append(int(child))
    leaves = [node for node in nodes if not left[node]]
    return nodes, above[leaves] + share[leaves, None] * lines[leaves]
