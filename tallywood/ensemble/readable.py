"""Trees, and paths through them, in the user's own column names, categories and units."""

import math
from typing import Any

import msgspec
import numpy as np

from tallywood.arrays import Floats, Integers
from tallywood.ensemble.labels import Labels
from tallywood.ensemble.model import Model
from tallywood.ensemble.trees import Split, Tree, Trees
from tallywood.errors import InvalidInput
from tallywood.tables.schema import Schema


class Condition(msgspec.Struct, omit_defaults=True, gc=False, kw_only=True):
    column: str
    part: str | None = None
    """The calendar part of a date that is tested, such as its month."""
    operator: str
    value: Any = None
    or_missing: bool
    """Whether a missing value, or a category never seen, meets the condition."""

    @property
    def size(self) -> int:
        return max(1, len(self.value)) if isinstance(self.value, list) else 1


def readable_tree(model: Model, index: int) -> dict[str, Any]:
    """The nodes by number, the root first. A row goes to `left` if it meets the node's `condition`."""
    trees = model.ensemble.members
    if not isinstance(trees, Trees):
        raise InvalidInput(
            "This model's members are not plain trees on the original columns. Read their votes instead.",
            "unknown_tree",
        )
    if not 0 <= index < len(trees):
        raise InvalidInput(f"There is no tree {index}. Ask for one from 0 to {len(trees) - 1}.", "unknown_tree")
    tree = trees.tree(index)
    nodes: list[dict[str, Any]] = [{"node": node, "cover": cover} for node, cover in enumerate(tree.cover.tolist())]
    for node in np.flatnonzero(tree.left).tolist():
        left = int(tree.left[node])
        nodes[node].update(condition=_condition(model.schema, tree.split(node), True), left=left, right=left + 1)

    leaves = np.flatnonzero(tree.left == 0).tolist()
    scores, outputs = (
        trees.node_scores(trees.starts[index] + np.array(leaves)[:, None]),
        trees.outputs[index : index + 1],
    )
    if labels := model.labels:
        favoured = favoured_classes(scores, outputs, len(labels.keys))[:, 0].tolist()
        for leaf, number, named in zip(leaves, favoured, named_scores(scores, outputs, labels), strict=True):
            nodes[leaf].update(label=labels.by_number[number], scores=named)
    else:
        for leaf, value in zip(leaves, scores.ravel().tolist(), strict=True):
            nodes[leaf]["value"] = value
    return {"tree": index, "nodes": nodes}


def favoured_classes(scores: Floats, outputs: Integers, n_classes: int) -> Integers:
    """From rows × members × scores, the class that each member speaks for; −1 for none."""
    if scores.shape[2] > 1:
        return scores.argmax(axis=2)
    # A tree that scores one class can only push it up or down. Down favours the other of two.
    pushes, own = scores[:, :, 0], outputs.astype(np.int64)
    return np.where(pushes > 0, own, np.where(pushes < 0, 1 - own, -1) if n_classes == 2 else -1)


def named_scores(scores: Floats, outputs: Integers, labels: Labels) -> list[dict[str, float]]:
    """From rows × members × scores, row after row, each member's scores by class. Zeros are left out."""
    n_rows, n_members, width = scores.shape
    cells = np.flatnonzero(scores.ravel() != 0)
    voters, places = np.divmod(cells, width)
    classes = outputs[voters % n_members] + places
    named: list[dict[str, float]] = [{} for _ in range(n_rows * n_members)]
    keys = labels.keys
    for voter, number, score in zip(voters.tolist(), classes.tolist(), scores.take(cells).tolist(), strict=True):
        named[voter][keys[number]] = score
    return named


class Paths:
    """The conditions from a root to a leaf. Each is worked out once, however many rows meet it."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._trees: dict[tuple[Trees, int], tuple[Tree, Integers, dict[int, Condition]]] = {}

    def to_leaf(self, trees: Trees, index: int, node: int) -> list[Condition]:
        if (trees, index) not in self._trees:
            tree = trees.tree(index)
            self._trees[trees, index] = tree, np.flatnonzero(tree.left > 0), {}
        tree, splits, conditions = self._trees[trees, index]
        path = []
        while node:
            # Nodes 2k + 1 and 2k + 2 are the children of the k-th split.
            parent = int(splits[(node - 1) // 2])
            if node not in conditions:
                conditions[node] = _condition(self._schema, tree.split(parent), node % 2 == 1)
            path.append(conditions[node])
            node = parent
        return path[::-1]


def _condition(schema: Schema, split: Split, left: bool) -> Condition:
    feature = schema.features[split.feature]
    value: Any
    if split.left_categories is not None:
        # Name the shorter side: one category of thousands reads better than all the others.
        taken = split.left_categories == left
        inside = 2 * taken.sum() <= len(taken)
        operator, value = (
            "in" if inside else "not in",
            [feature.categories[at] for at in np.flatnonzero(taken == inside)],
        )
    elif split.threshold is None or split.threshold == -math.inf:
        operator, value = "is missing" if left else "is not missing", None
    else:
        operator, value = "<=" if left else ">", feature.threshold(split.threshold)
    return Condition(
        column=schema.columns[feature.column].name,
        part=None if feature.part == "instant" else feature.part,
        operator=operator,
        value=value,
        or_missing=split.missing_left == left,
    )
