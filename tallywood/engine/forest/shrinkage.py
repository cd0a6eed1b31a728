"""Hierarchical shrinkage (Agarwal et al. 2022): a split counts for less, the fewer rows stood behind it."""

import numpy as np

from tallywood.engine.jit import Array, inline, kernel
from tallywood.engine.nodes import LEAF


@kernel
def shrink_leaves(starts: Array, feature: Array, cover: Array, leaf_scores: Array, strength: float) -> Array:
    """New scores for leaves × outputs, the leaves in the order of the nodes.

    A node's value is its parent's, plus (its mean − the parent's mean) / (1 + strength / the parent's cover).
    """
    most_nodes = 0
    for tree in range(len(starts) - 1):
        most_nodes = max(most_nodes, starts[tree + 1] - starts[tree])
    means, values = np.empty(most_nodes), np.empty(most_nodes)
    splits, leaves = np.empty(most_nodes, np.uint32), np.empty(most_nodes, np.uint32)
    shrunk, first_leaf = np.empty_like(leaf_scores), 0
    for tree in range(len(starts) - 1):
        n_splits = sort_nodes(feature[starts[tree] : starts[tree + 1]], splits, leaves)
        for output in range(leaf_scores.shape[1]):
            for leaf in range(n_splits + 1):
                means[leaves[leaf]] = leaf_scores[first_leaf + leaf, output]
            shrink_nodes(splits[:n_splits], cover[starts[tree] :], strength, means, values)
            for leaf in range(n_splits + 1):
                shrunk[first_leaf + leaf, output] = values[leaves[leaf]]
        first_leaf += n_splits + 1
    return shrunk


@inline
def sort_nodes(feature: Array, splits: Array, leaves: Array) -> int:
    """List a tree's splits and its leaves, and count the splits."""
    n_splits = 0
    for node in range(len(feature)):
        splits[n_splits], leaves[node - n_splits] = node, node
        n_splits += feature[node] != LEAF
    return n_splits


@inline
def shrink_nodes(splits: Array, cover: Array, strength: float, means: Array, values: Array) -> None:
    """Means go up from the leaves, and values come down from the root."""
    for split in range(len(splits) - 1, -1, -1):
        left, right = 2 * split + 1, 2 * split + 2
        right_share = float(cover[right]) / (float(cover[left]) + float(cover[right]))
        means[splits[split]] = means[left] + right_share * (means[right] - means[left])
    values[0] = means[0]
    for split in range(len(splits)):
        parent = splits[split]
        trust = cover[parent] / (cover[parent] + strength)
        for child in range(2 * split + 1, 2 * split + 3):
            values[child] = values[parent] + trust * (means[child] - means[parent])
