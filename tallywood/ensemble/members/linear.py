"""Members that weigh columns: linear models on their own, and in the leaves of trees."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from tallywood.arrays import Floats, Integers, row_blocks
from tallywood.engine.numerics import softmax
from tallywood.ensemble.graph import Graph, Tensor
from tallywood.ensemble.members.base import Members, cannot_explain, check_array
from tallywood.ensemble.members.trees import Trees
from tallywood.ensemble.scaling import Design

LinearKind = Literal["naive_bayes", "linear", "svm", "pls"]


@dataclass(frozen=True, eq=False)
class Linear(Members):
    """A value, or the softmax of one score per class."""

    kind: LinearKind
    design: Design
    slopes: Floats
    """Members × outputs × columns. Naive Bayes goes on with the squares of the columns."""
    intercepts: Floats
    means: Floats | None = None
    """Of the columns, in a term of a blend. That has no softmax, and follows no line past the training range."""

    def __len__(self) -> int:
        return len(self.slopes)

    def kinds(self) -> list[str | None]:
        return [self.kind] * len(self)

    def scores(self, matrix: Floats) -> Floats:
        columns = self._columns(matrix)
        if self.kind == "naive_bayes":
            columns = np.hstack([columns, columns**2])
        # One dot product per score: a matrix product would round a row differently alone and in a batch.
        scores = np.vecdot(columns[:, None, None], self.slopes) + self.intercepts
        return softmax(scores.reshape(-1, scores.shape[2])).reshape(scores.shape) if self._has_softmax else scores

    @property
    def _has_softmax(self) -> bool:
        return self.means is None and self.slopes.shape[1] > 1

    def _columns(self, matrix: Floats) -> Floats:
        columns = self.design.columns(matrix).astype(np.float64)
        return columns if self.means is None else columns.clip(0, 1, out=columns)

    def additive(self, matrix: Floats) -> "Linear":
        return replace(self, means=self._columns(matrix).mean(axis=0))

    def explained_nodes(self) -> int:
        if self.means is None:
            raise cannot_explain()
        return len(self) * len(self.design)

    def contributions(self, matrix: Floats, weights: Floats, outputs: Integers) -> Floats:
        assert self.means is not None
        slopes = np.einsum("rm,mrc->rc", weights, self.slopes[:, outputs])
        shares = np.zeros((len(matrix), matrix.shape[1] + 1))
        np.add.at(shares.T, self.design.features, (slopes * (self._columns(matrix) - self.means)).T)
        shares[:, -1] = np.vecdot(slopes, self.means) + np.vecdot(weights, self.intercepts[:, outputs].T)
        return shares

    def has_votes(self) -> bool:
        return len(self) > 1

    def onnx_scores(self, graph: Graph, matrix: Tensor, n_outputs: int) -> Tensor:
        columns = self.design.onnx_columns(graph, matrix)
        if self.means is not None:
            columns = graph.add("Clip", columns, 0.0, 1.0)
        if self.kind == "naive_bayes":
            columns = graph.side_by_side([columns, graph.add("Mul", columns, columns)])
        products = graph.add("MatMul", columns, self.slopes.reshape(len(self) * n_outputs, -1).T)
        values = graph.add("Add", graph.add("Reshape", products, [0, len(self), n_outputs]), self.intercepts)
        return graph.add("Softmax", values, axis=-1) if self._has_softmax else values

    def check(self, categories: Integers, n_outputs: int) -> None:
        self.design.check(categories)
        width = len(self.design) * (2 if self.kind == "naive_bayes" else 1)
        check_array("the slopes", self.slopes, np.float64, None, n_outputs, width)
        check_array("the intercepts", self.intercepts, np.float64, len(self), n_outputs)
        if self.means is not None:
            check_array("the columns' means", self.means, np.float64, width)


@dataclass(frozen=True, eq=False)
class ModelTrees(Members):
    """Regression trees with a linear model in each leaf. The trees' own values are the intercepts."""

    trees: Trees
    design: Design
    slopes: Floats
    """Leaves × columns."""
    low: float
    high: float
    """The range of the training targets. A line through a leaf's few rows is not trusted beyond it."""

    def __len__(self) -> int:
        return len(self.trees)

    def kinds(self) -> list[str | None]:
        return ["model_tree"] * len(self)

    def leaves(self, matrix: Floats) -> Integers:
        return self.trees.leaves(matrix)

    def scores(self, matrix: Floats) -> Floats:
        lines = self.trees.test[self.leaves(matrix) + self.trees.starts[:-1]]
        columns, values = self.design.columns(matrix).astype(np.float64), self.trees.values[lines, 0]
        for rows in row_blocks(len(matrix), len(self) * len(self.design)):
            values[rows] += np.vecdot(columns[rows, None], self.slopes[lines[rows]])
        return np.clip(values, self.low, self.high)[:, :, None]

    def path_trees(self) -> Trees:
        return self.trees

    def onnx_scores(self, graph: Graph, matrix: Tensor, n_outputs: int) -> Tensor:
        lines = graph.leaf_tests(self.trees, matrix)
        columns = graph.add("Unsqueeze", self.design.onnx_columns(graph, matrix), [2])
        products = graph.add("MatMul", graph.add("Gather", self.slopes, lines), columns)
        values = graph.add("Add", graph.add("Gather", self.trees.values, lines), products)
        return graph.add("Clip", values, float(self.low), float(self.high))

    def check(self, categories: Integers, n_outputs: int) -> None:
        self.trees.check(categories, n_outputs)
        self.design.check(categories)
        check_array("the leaves' slopes", self.slopes, np.float64, len(self.trees.values), len(self.design))
        if n_outputs != 1 or not len(self.design) or not -np.inf < self.low <= self.high < np.inf:
            raise ValueError("the model trees have classes, no columns, or no range")
