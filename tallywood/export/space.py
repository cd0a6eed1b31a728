"""The unit space, in the same steps and the same precision as `engine.distances`, so that the bits agree."""

import numpy as np

from tallywood.engine.distances import FARTHEST
from tallywood.ensemble.design import Design
from tallywood.ensemble.locality import Locality, UnitSpace
from tallywood.export.graph import Graph, Tensor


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
