"""The graph in ONNX's own terms, with our trees as its tree operator."""

from collections.abc import Collection
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tallywood.arrays import Flags, Floats, Integers
from tallywood.engine.binning import Bins
from tallywood.engine.nodes import LEAF, TEST_BYTES, THRESHOLD_TESTS, last_left_code
from tallywood.ensemble.graph import Graph, Tensor, inexpressible
from tallywood.ensemble.members.trees import Trees

ML = "ai.onnx.ml"
OPSETS = [helper.make_opsetid("", 17), helper.make_opsetid(ML, 3)]


class OnnxGraph(Graph):
    def __init__(self, reserved: Collection[str]) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self._names = (name for number in count() if (name := f"_{number}") not in reserved)

    def add(self, operator: str, *inputs: Any, output: str | None = None, **attributes: Any) -> Tensor:
        output = output or next(self._names)
        names = [each if isinstance(each, Tensor) else self.constant(each) for each in inputs]
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def constant(self, value: Any) -> Tensor:
        self.constants.append(numpy_helper.from_array(np.asarray(value), next(self._names)))
        return self.constants[-1].name

    def cast(self, tensor: Tensor, dtype: type) -> Tensor:
        return self.add("Cast", tensor, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def leaf_tests(self, trees: Trees, matrix: Tensor) -> Tensor:
        return _tree_operator(self, trees, matrix)

    def attach_lists(self, **arrays: np.ndarray) -> None:
        """Give the last node long attributes. `make_node` would check the type of each item in Python."""
        for name, array in arrays.items():
            field = {"i": "ints", "f": "floats", "O": "strings"}[array.dtype.kind]
            self.nodes[-1].attribute.add(name=name, type=field.upper(), **{field: array.tolist()})


MOST_NODES = 2**24
"""Single precision holds whole numbers up to this."""
MODES = np.array([b"LEAF", b"BRANCH_LEQ", b"BRANCH_LT", b"BRANCH_EQ"], object)
IS_LEAF, AT_MOST, BELOW, EQUALS = range(4)


class Nodes(NamedTuple):
    """One tree, in the operator's terms."""

    modes: Integers
    featureids: Integers
    values: Floats
    truenodeids: Integers
    falsenodeids: Integers
    missing_value_tracks_true: Integers


def _tree_operator(graph: OnnxGraph, trees: Trees, matrix: Tensor) -> Tensor:
    """ONNX's tree operator sums in single precision and knows no weights that vary by row.

    So here it only finds leaves: each tree has an output of its own, which is the leaf's row in a table of doubles.
    """
    # A threshold's or a subset's bits may be read to their full length.
    sides = np.concatenate([THRESHOLD_TESTS, trees.subsets, np.zeros(TEST_BYTES, np.uint8)])
    each, n_nodes = [], 0
    for index in range(len(trees)):
        each.append(_nodes(trees, index, sides))
        n_nodes += len(each[-1].modes)
        if max(n_nodes, trees.width + len(trees.values)) > MOST_NODES:
            raise inexpressible(f"it takes over {MOST_NODES:,} nodes", "Train fewer or smaller trees")
    nodes = Nodes(*map(np.concatenate, zip(*each, strict=True)))
    sizes = [len(tree.modes) for tree in each]
    tree_ids, node_ids = np.repeat(np.arange(len(trees)), sizes), _count_within(np.array(sizes))
    leaves = nodes.modes == IS_LEAF
    found = graph.add(
        "TreeEnsembleRegressor",
        _with_category_codes(graph, trees, matrix),
        domain=ML,
        n_targets=len(trees),
        nodes_values_as_tensor=numpy_helper.from_array(nodes.values),
    )
    graph.attach_lists(
        nodes_treeids=tree_ids,
        nodes_nodeids=node_ids,
        nodes_modes=MODES[nodes.modes],
        nodes_featureids=nodes.featureids,
        nodes_truenodeids=nodes.truenodeids,
        nodes_falsenodeids=nodes.falsenodeids,
        nodes_missing_value_tracks_true=nodes.missing_value_tracks_true,
        target_treeids=tree_ids[leaves],
        target_nodeids=node_ids[leaves],
        target_ids=tree_ids[leaves],
        target_weights=trees.test[trees.feature == LEAF].astype(np.float32),
    )
    return graph.cast(found, np.int64)


def _with_category_codes(graph: Graph, trees: Trees, matrix: Tensor) -> Tensor:
    """Each category feature's code in `engine.binning`, 0 if missing, and then the matrix."""
    bins, index = trees.bins, trees.bins.edge_index
    if not bins.categorical.any():
        return matrix
    categories = graph.columns(matrix, index.sources[bins.categorical])
    places = graph.add("Add", categories, index.code_starts[:-1][bins.categorical] + 1.0)
    places = graph.cast(graph.add("Where", graph.add("IsNaN", categories), 0.0, places), np.int64)
    codes = graph.cast(graph.add("Gather", np.insert(index.category_codes, 0, 0), places), np.float64)
    return graph.side_by_side([codes, matrix])


def _input_columns(bins: Bins) -> Integers:
    """Where each feature is in what `_with_category_codes` gives."""
    return np.where(bins.categorical, bins.categorical.cumsum() - 1, bins.categorical.sum() + bins.edge_index.sources)


def _nodes(trees: Trees, index: int, sides: np.ndarray) -> Nodes:
    """A split on a category becomes a chain of nodes, one for each code on its smaller side."""
    tree, bins = trees.tree(index), trees.bins
    test = trees.test[trees.starts[index] : trees.starts[index + 1]].astype(np.int64)
    is_split = tree.feature != LEAF
    feature = np.where(is_split, tree.feature, 0).astype(np.int64)
    by_category = is_split & bins.categorical[feature]
    by_number = is_split & ~by_category

    named, names_right = _smaller_sides(sides, test[by_category], bins.sizes[feature[by_category]])
    lengths, true_is_right = np.ones(len(tree), np.int64), np.zeros(len(tree), np.int64)
    lengths[by_category], true_is_right[by_category] = named.sum(axis=1), names_right
    first, origin = np.cumsum(lengths) - lengths, np.repeat(np.arange(len(tree)), lengths)
    if_true = first[tree.left + true_is_right][origin]
    if_false = np.arange(1, len(origin) + 1)
    if_false[first + lengths - 1] = first[(tree.left + 1 - true_is_right) * is_split]

    # Where only missing values go left, the test is "below −∞".
    last_code = last_left_code(test) * by_number  # type: ignore[arg-type]
    thresholds = np.full(len(tree), -np.inf)
    thresholds[last_code > 0] = bins.edges[(bins.starts[feature] + last_code - 1)[last_code > 0]]
    values = thresholds[origin]
    values[by_category[origin]] = named.nonzero()[1]
    modes = np.select([by_category, last_code > 0, by_number], [EQUALS, AT_MOST, BELOW], IS_LEAF)
    missing_left = by_number & (sides[test * by_number] & 1 == 0)
    return Nodes(
        modes[origin],
        _input_columns(bins)[feature][origin],
        values,
        if_true,
        if_false,
        missing_left[origin].astype(np.int64),
    )


def _smaller_sides(sides: np.ndarray, tests: Integers, sizes: Integers) -> tuple[Flags, Flags]:
    """For each split, the codes on its smaller side unless that has none, and whether it is the right one."""
    right = np.unpackbits(sides[tests[:, None] + np.arange(TEST_BYTES)], axis=1, bitorder="little").view(np.bool_)
    exists = np.arange(right.shape[1]) < sizes[:, None]
    n_right = (right & exists).sum(axis=1)
    names_right = ((n_right > 0) & (2 * n_right <= sizes)) | (n_right == sizes)
    return exists & (right == names_right[:, None]), names_right


def _count_within(sizes: Integers) -> Integers:
    return np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)
