"""Each local tree's centroid, and the weight that nearness to it gives the tree on a row."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from tallywood.arrays import Floats, Integers
from tallywood.engine.distances import kernel_shares
from tallywood.ensemble.graph import Graph, Tensor
from tallywood.ensemble.members.base import check_array
from tallywood.ensemble.scaling import UnitSpace


@dataclass(frozen=True, eq=False)
class Locality:
    space: UnitSpace
    centroids: NDArray[np.float32]
    """Features × members."""
    kernel: Literal["exponential", "gaussian"]
    bandwidth: float
    centroid_rows: int = 1
    """How many distinct rows each centroid averages. In files of format 1, each is a training row."""

    def distances(self, matrix: Floats) -> np.ndarray:
        """Rows × members."""
        return self.space.distances(self.space.place(matrix), self.centroids)

    def shares(self, distances: np.ndarray) -> Floats:
        """The kernel of each distance, as its share of its row's."""
        return kernel_shares(distances, float(self.bandwidth), self.kernel == "gaussian")

    def onnx_weights(self, graph: Graph, matrix: Tensor) -> Tensor:
        """Rows × members."""
        points = self.space.onnx_place(graph, matrix)
        squares = graph.constant(np.float32(0))
        for feature, centres in enumerate(self.centroids):
            column = graph.columns(points, [feature])
            if self.space.categorical[feature]:
                square = graph.add("Where", graph.add("Equal", column, centres), np.float32(0), np.float32(2))
            else:
                gaps = graph.add("Sub", column, centres)
                square = graph.add("Mul", gaps, gaps)
            squares = graph.add("Add", squares, square)
        # Runtimes may approximate a root in single precision.
        distances = graph.cast(graph.add("Sqrt", graph.cast(squares, np.float64)), np.float32)
        reach = graph.add("Div", graph.cast(distances, np.float64), float(self.bandwidth))
        if self.kernel == "gaussian":
            reach = graph.add("Mul", reach, reach)
        return graph.add("Softmax", graph.add("Mul", reach, -0.5), axis=-1)

    def check(self, categories: Integers, n_members: int) -> None:
        self.space.check(categories)
        check_array("the centroids", self.centroids, np.float32, len(categories), n_members)
        if not 1e-6 <= self.bandwidth <= 1e6 or np.abs(self.centroids).max() > 2**24:
            raise ValueError("the bandwidth or a centroid is out of range")
