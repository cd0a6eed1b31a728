"""`link(base + Σ weight × scores)` as a graph, for each kind of member."""

import numpy as np

from tallywood.engine.distances import FARTHEST
from tallywood.ensemble.ensemble import Ensemble
from tallywood.ensemble.members.base import Hardened, Members
from tallywood.ensemble.members.linear import Linear, ModelTrees
from tallywood.ensemble.members.rotated import Rotated
from tallywood.ensemble.members.submodels import LEAST_PROBABILITY, Panel, Stack
from tallywood.ensemble.members.trees import Trees
from tallywood.ensemble.scaling import Design, Locality, UnitSpace
from tallywood.ensemble.voting.rules import DYNAMIC_RULES, METHODS, VETO_RULES, Rule
from tallywood.interop.onnx_graph import Graph, Tensor, inexpressible, leaf_tests
from tallywood.tables.messages import quote


def place(graph: Graph, space: UnitSpace, matrix: Tensor) -> Tensor:
    """Rows × features, in single precision."""
    values = graph.add("Where", graph.add("IsNaN", matrix), space.mean, matrix)
    for infinity, end in ((np.inf, space.high), (-np.inf, space.low)):
        values = graph.add("Where", graph.add("Equal", values, infinity), end, values)
    span = space.high / 2 - space.low / 2
    offsets = graph.add("Sub", graph.add("Div", values, 2.0), space.low / 2)
    scaled = graph.add("Clip", graph.add("Div", offsets, np.where(span > 0, span, np.inf)), -FARTHEST, FARTHEST)
    return graph.cast(graph.add("Where", space.categorical, values, scaled), np.float32)


def distance_weights(graph: Graph, locality: Locality, matrix: Tensor) -> Tensor:
    """Rows × members."""
    points = place(graph, locality.space, matrix)
    squares = graph.constant(np.float32(0))
    for feature, centres in enumerate(locality.centroids):
        column = graph.columns(points, [feature])
        if locality.space.categorical[feature]:
            square = graph.add("Where", graph.add("Equal", column, centres), np.float32(0), np.float32(2))
        else:
            gaps = graph.add("Sub", column, centres)
            square = graph.add("Mul", gaps, gaps)
        squares = graph.add("Add", squares, square)
    # Runtimes may approximate a root in single precision.
    distances = graph.cast(graph.add("Sqrt", graph.cast(squares, np.float64)), np.float32)
    reach = graph.add("Div", graph.cast(distances, np.float64), float(locality.bandwidth))
    if locality.kernel == "gaussian":
        reach = graph.add("Mul", reach, reach)
    return graph.add("Softmax", graph.add("Mul", reach, -0.5), axis=-1)


def design_columns(graph: Graph, design: Design, matrix: Tensor) -> Tensor:
    """Rows × columns."""
    points = graph.columns(place(graph, design.space, matrix), design.features)
    return graph.add("Where", design.one_hot, graph.is_equal(points, design.levels), graph.cast(points, np.float64))


def predict(graph: Graph, ensemble: Ensemble, matrix: Tensor) -> Tensor:
    """Rows × outputs, by the ensemble's own voting rule."""
    if ensemble.voting in (*DYNAMIC_RULES, *VETO_RULES):
        raise inexpressible(
            f"the export has no form of the voting rule {quote(ensemble.voting)}", 'Train with voting "soft"'
        )
    n_outputs = len(ensemble.base)
    if ensemble.voting == "distance" and ensemble.locality:
        members, weights = ensemble.members, distance_weights(graph, ensemble.locality, matrix)
    else:
        # The other rules read no rows.
        members, fixed, _ = METHODS[ensemble.voting](ensemble, np.empty((0, 0)), Rule(ensemble.voting))
        weights = graph.constant(fixed)

    if isinstance(members, Trees) and members.width == 1:
        # Each tree scores one output: a cell for every tree and class would be mostly zeros.
        steps = graph.add("Gather", members.values[:, 0], leaf_tests(graph, members, matrix))
        totals = graph.add("MatMul", graph.add("Mul", steps, weights), np.eye(n_outputs)[members.outputs])
    else:
        terms = graph.add("MatMul", graph.add("Unsqueeze", weights, [1]), scores(graph, members, matrix, n_outputs))
        totals = graph.add("Squeeze", terms, [1])
    totals = graph.add("Add", totals, ensemble.base)
    return graph.add("Softmax", totals, axis=-1) if ensemble.link == "softmax" else totals


def scores(graph: Graph, members: Members, matrix: Tensor, n_outputs: int) -> Tensor:
    """Rows × members × outputs."""
    match members:
        case Trees() if members.width == n_outputs:
            table = np.vstack([np.eye(n_outputs), members.values]) if n_outputs > 1 else members.values
            return graph.add("Gather", table, leaf_tests(graph, members, matrix))
        case Hardened():
            top = graph.add("ArgMax", scores(graph, members.members, matrix, n_outputs), axis=2)
            return graph.is_equal(top, np.arange(n_outputs))
        case Rotated():
            return _rotated(graph, members, matrix, n_outputs)
        case Linear():
            return _linear(graph, members, matrix, n_outputs)
        case ModelTrees():
            return _model_trees(graph, members, matrix)
        case Panel():
            return _panel(graph, members, matrix, n_outputs)
    raise inexpressible(f"the export has no form of {type(members).__name__} members", "Train another algorithm")


def _rotated(graph: Graph, rotated: Rotated, matrix: Tensor, n_outputs: int) -> Tensor:
    points, parts = design_columns(graph, rotated.design, matrix), []
    unrotated = [graph.columns(matrix, rotated.unrotated)] if len(rotated.unrotated) else []
    for turn in rotated.turns:
        # Summed in the engine's order: a last bit can decide a split.
        axes = graph.constant(0.0)
        for columns, loadings in zip(turn.axes.columns.T, turn.axes.loadings.T, strict=True):
            axes = graph.add("Add", axes, graph.add("Mul", graph.columns(points, columns), loadings))
        parts.append(scores(graph, turn.members, graph.side_by_side([*unrotated, axes]), n_outputs))
    return graph.side_by_side(parts)


def _linear(graph: Graph, linear: Linear, matrix: Tensor, n_outputs: int) -> Tensor:
    columns = design_columns(graph, linear.design, matrix)
    if linear.kind == "naive_bayes":
        columns = graph.side_by_side([columns, graph.add("Mul", columns, columns)])
    products = graph.add("MatMul", columns, linear.slopes.reshape(len(linear) * n_outputs, -1).T)
    values = graph.add("Add", graph.add("Reshape", products, [0, len(linear), n_outputs]), linear.intercepts)
    return graph.add("Softmax", values, axis=-1) if n_outputs > 1 else values


def _model_trees(graph: Graph, members: ModelTrees, matrix: Tensor) -> Tensor:
    lines = leaf_tests(graph, members.trees, matrix)
    columns = graph.add("Unsqueeze", design_columns(graph, members.design, matrix), [2])
    products = graph.add("MatMul", graph.add("Gather", members.slopes, lines), columns)
    values = graph.add("Add", graph.add("Gather", members.trees.values, lines), products)
    return graph.add("Clip", values, float(members.low), float(members.high))


def _panel(graph: Graph, panel: Panel, matrix: Tensor, n_outputs: int) -> Tensor:
    values = graph.side_by_side([graph.add("Unsqueeze", predict(graph, each, matrix), [1]) for each in panel.ensembles])
    if not isinstance(panel, Stack):
        return values
    if n_outputs > 1:
        values = graph.add("Log", graph.add("Add", graph.add("Div", values, LEAST_PROBABILITY), 1.0))
    return graph.add("Mul", values, panel.coefficients[:, None])
