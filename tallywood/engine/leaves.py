"""Which nodes of a deep tree end as leaves, and what they predict."""

import numpy as np

from tallywood.engine.jit import Array, inline, kernel, unsigned
from tallywood.engine.nodes import Nodes
from tallywood.engine.scratch import Binned

CONFIDENCE = 0.25
Z = 0.6745
"""The normal quantile for that confidence."""


@kernel
def score_leaves(
    data: Binned, nodes: Nodes, order: Array, spans: Array, rows: Array, weights: Array, least_cover: float
) -> Array:
    """Set each leaf's cover and test, and return the rows of scores that the tests name.

    A leaf of one class needs no row: its test is that class, and the other tests count on from the classes.
    """
    leaves, n_leaves = np.empty(len(order), np.uint32), 0
    for node in order:
        leaves[unsigned(n_leaves)] = node
        n_leaves += nodes.left[node] == 0
    if data.n_classes:
        return class_shares(data, nodes, leaves[:n_leaves], spans, rows, weights, least_cover)
    means = np.empty((n_leaves, 1))
    for leaf in range(n_leaves):
        node = leaves[leaf]
        # A mean taken around one of the values is exact where they are all the same.
        origin, cover, moment = data.target[rows[spans[node, 0]]], weights[rows[spans[node, 0]]], 0.0
        for row in rows[spans[node, 0] + 1 : spans[node, 1]]:
            cover += weights[row]
            moment += weights[row] * (data.target[row] - origin)
        nodes.cover[node], nodes.test[node], means[leaf, 0] = max(cover, least_cover), leaf, origin + moment / cover
    return means


@kernel
def class_shares(
    data: Binned, nodes: Nodes, leaves: Array, spans: Array, rows: Array, weights: Array, least_cover: float
) -> Array:
    n_mixed, mixed_leaves, covers = 0, np.empty_like(leaves), np.empty(len(leaves))
    for node in leaves:
        cover, first, mixed = 0.0, data.labels[rows[spans[node, 0]]], False
        for index in range(spans[node, 0], spans[node, 1]):
            cover += weights[rows[index]]
            mixed |= data.labels[rows[index]] != first
        nodes.cover[node], nodes.test[node] = max(cover, least_cover), data.n_classes + n_mixed if mixed else first
        mixed_leaves[n_mixed], covers[n_mixed] = node, cover
        n_mixed += mixed
    shares = np.zeros((n_mixed, data.n_classes))
    for leaf in range(n_mixed):
        for row in rows[spans[mixed_leaves[leaf], 0] : spans[mixed_leaves[leaf], 1]]:
            shares[leaf, data.labels[row]] += weights[row] / covers[leaf]
    return shares


@kernel
def prune(left: Array, spans: Array, rows: Array, weights: Array, labels: Array, n_classes: int) -> None:
    """C4.5's subtree replacement: a split stays only if it lowers the pessimistic count of errors."""
    errors = np.empty(len(left))
    class_weights = np.empty(n_classes)
    for node in range(len(left) - 1, -1, -1):
        class_weights[:] = 0
        total = heaviest = 0.0
        for row in rows[spans[node, 0] : spans[node, 1]]:
            class_weights[labels[row]] += weights[row]
            total += weights[row]
            heaviest = max(heaviest, class_weights[labels[row]])
        errors[node] = pessimistic_errors(max(total - heaviest, 0.0), total)
        if left[node]:
            below = errors[left[node]] + errors[left[node] + 1]
            if errors[node] <= below + 0.1:
                left[node] = 0
            else:
                errors[node] = below


@inline
def pessimistic_errors(wrong: float, total: float) -> float:
    """The upper confidence limit of a leaf's errors: exact for none, Wilson's from one up, a line between."""
    none_wrong = total * (1 - CONFIDENCE ** (1 / total))
    rate = min((max(wrong, 1.0) + 0.5) / total, 1.0)
    margin = Z * np.sqrt(rate * (1 - rate) / total + (Z / total) ** 2 / 4)
    limit = total * min((rate + Z * Z / (2 * total) + margin) / (1 + Z * Z / total), 1.0)
    return none_wrong + min(wrong, 1.0) * (limit - none_wrong)
