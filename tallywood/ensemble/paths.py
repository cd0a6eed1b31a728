"""Trees, and paths through them, in the user's own column names, categories and units."""

import math
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, cast

import numpy as np

from tallywood.arrays import Flags, Floats, Integers
from tallywood.ensemble.members.trees import Split, Trees
from tallywood.ensemble.model import Labels, Model
from tallywood.errors import InvalidInput
from tallywood.prediction import Condition
from tallywood.tables.encoding.schema import Schema


def readable_tree(model: Model, index: int) -> dict[str, Any]:
    """The nodes by number, the root first. A row goes to `left` if it meets the node's `condition`."""
    return {"tree": index, "nodes": readable_nodes(model, index, slice(None))}


def count_nodes(model: Model, index: int) -> int:
    return len(_trees_holding(model, index).tree(index))


def _trees_holding(model: Model, index: int) -> Trees:
    trees = model.ensemble.members.plain_trees()
    if trees is None:
        raise InvalidInput(
            "This model's members are not plain trees on the original columns. Read their votes instead.",
            "unknown_tree",
        )
    if not 0 <= index < len(trees):
        raise InvalidInput(f"There is no tree {index}. Ask for one from 0 to {len(trees) - 1}.", "unknown_tree")
    return trees


def readable_nodes(model: Model, index: int, stretch: slice) -> list[dict[str, Any]]:
    trees = _trees_holding(model, index)
    tree = trees.tree(index)
    numbers = np.arange(len(tree))[stretch]
    nodes = {node: {"node": node, "cover": float(tree.cover[node])} for node in numbers.tolist()}
    for node in numbers[tree.left[stretch] != 0].tolist():
        left = int(tree.left[node])
        nodes[node].update(condition=_condition(model.schema, tree.split(node), True), left=left, right=left + 1)

    leaves = numbers[tree.left[stretch] == 0]
    scores, outputs = trees.node_scores(trees.starts[index] + leaves[:, None]), trees.outputs[index : index + 1]
    if labels := model.labels:
        favoured = favoured_classes(scores, outputs, len(labels.keys))[:, 0].tolist()
        for leaf, number, named in zip(leaves.tolist(), favoured, named_scores(scores, outputs, labels), strict=True):
            nodes[leaf].update(label=labels.by_number[number], scores=named)
    else:
        for leaf, value in zip(leaves.tolist(), scores.ravel().tolist(), strict=True):
            nodes[leaf]["value"] = value
    return list(nodes.values())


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


def read_paths(
    model: Model, trees: Trees, matrix: Floats, leaves: Integers, hide_rare: bool, count: Callable[[int], None]
) -> Iterator[list[Condition]]:
    """For rows × trees, row after row, the conditions from the root to the leaf. Equal ones are made only once.

    With `hide_rare`, the only rare category that a path names is its own row's.
    `count` is told of conditions and categories before more are made, and may raise to stop.
    """
    nodes, owners, steps = (leaves + trees.starts[:-1]).ravel(), np.arange(leaves.size), []
    while len(nodes):
        below_root = trees.parents[nodes] >= 0
        nodes, owners = nodes[below_root], owners[below_root]
        count(len(nodes))
        parents = trees.parents[nodes]
        is_left = (nodes - trees.starts[owners % len(trees)]) & 1
        tests = trees.test[parents].astype(np.int64) << 17 | trees.feature[parents].astype(np.int64) << 1 | is_left
        steps.append((owners, tests))
        nodes = parents
    owners, tests = map(np.concatenate, zip(*reversed(steps), strict=True))
    keys = tests
    own = np.full(len(tests), -1)
    if hide_rare:
        own = _own_rare_categories(model, matrix)[
            owners // len(trees), trees.bins.edge_index.sources[tests >> 1 & 0xFFFF]
        ]
        keys = np.unique(tests, return_inverse=True)[1] << 32 | own + 1
    _, firsts, numbers, repeats = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
    conditions = np.empty(len(firsts), object)
    for index, (test, code, times) in enumerate(np.column_stack([tests[firsts], own[firsts], repeats]).tolist()):
        split, nameable = trees.split(test >> 1 & 0xFFFF, test >> 17), None
        if hide_rare and split.left_categories is not None:
            nameable = model.common_categories[split.feature] | (np.arange(len(split.left_categories)) == code)
        conditions[index] = condition = _condition(model.schema, split, test & 1 == 1, nameable)
        if isinstance(named := condition.get("value"), list) and named:
            count((len(named) - 1) * times)
    in_order = iter(conditions[numbers[np.argsort(owners, kind="stable")]].tolist())
    return (list(islice(in_order, length)) for length in np.bincount(owners, minlength=leaves.size).tolist())


def _own_rare_categories(model: Model, matrix: Floats) -> Integers:
    """Rows × features: the row's category if it is a rare one, else −1."""
    own = np.full(matrix.shape, -1)
    for feature in np.flatnonzero(model.schema.categories):
        is_rare = np.isin(matrix[:, feature], np.flatnonzero(~model.common_categories[feature]))
        own[is_rare, feature] = matrix[is_rare, feature]
    return own


def _condition(schema: Schema, split: Split, left: bool, nameable: Flags | None = None) -> Condition:
    feature = schema.features[split.feature]
    value: Any
    unnamed = 0
    if split.left_categories is not None:
        # Name the shorter side: one category of thousands reads better than all the others.
        taken = split.left_categories == left
        inside = 2 * taken.sum() <= len(taken)
        side = taken == inside
        named = np.flatnonzero(side if nameable is None else side & nameable)
        operator, value = "in" if inside else "not in", [feature.categories[at] for at in named]
        unnamed = int(side.sum()) - len(named)
    elif split.threshold is None or split.threshold == -math.inf:
        operator, value = "is missing" if left else "is not missing", None
    else:
        operator, value = "<=" if left else ">", feature.threshold(split.threshold)
    fields = {
        "column": schema.columns[feature.column].name,
        "part": None if feature.part == "instant" else feature.part,
        "label": feature.label,
        "operator": operator,
        "value": value,
        "unnamed": unnamed or None,
        "or_missing": split.missing_left == left,
    }
    return cast(Condition, {name: field for name, field in fields.items() if field is not None})
