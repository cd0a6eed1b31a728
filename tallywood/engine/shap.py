"""Path-dependent TreeSHAP (Lundberg et al. 2020) in one visit to each node.

On the way to a leaf, let z be the share of the training weight that passes a feature's splits, and o be 1 if the
row passes them too, else 0. The leaf adds to that feature's Shapley value

    score × (o − z) × ∫₀¹ Π over the other features of (z + (o − z) t) dt.

The integrand is a polynomial, which Gauss–Legendre points integrate exactly. Its values at those points are
multiplied on the way down a tree and summed on the way up, eight points to a vector.
"""

from typing import NamedTuple

import numpy as np

from tallywood.engine.jit import Array, inline, kernel, signed, subroutine
from tallywood.engine.predictor import Routes, is_leaf, step
from tallywood.engine.simd import Lanes, load, repeat, store, sum_of

POINTS = 8
MAX_PASSES = 4
"""Exact for 64 different features on one path, and very nearly so beyond."""
SMALLEST_SHARE = 1e-100


def _quadratures() -> Array:
    """For 1 to MAX_PASSES passes, each pass's points on 0..1 and then their weights."""
    table = np.zeros((MAX_PASSES, MAX_PASSES, 2 * POINTS))
    for passes in range(1, MAX_PASSES + 1):
        points, weights = np.polynomial.legendre.leggauss(passes * POINTS)
        table[passes - 1, :passes] = np.hstack([(points + 1).reshape(-1, POINTS), weights.reshape(-1, POINTS)]) / 2
    return table


QUADRATURES = _quadratures()


class Scoring(NamedTuple):
    """The arrays of `Trees` that say what its leaves hold."""

    starts: Array
    test: Array
    cover: Array
    values: Array
    outputs: Array
    sources: Array
    """The matrix column that each feature of the trees reads. Those that share one count as one feature here."""
    n_sources: int


class Path(NamedTuple):
    """Per depth, a node and the split above it. Depth 0 also stands for a feature that has not been split yet."""

    node: Array
    feature: Array
    earlier: Array
    """The depth of the previous split on the same feature."""
    z: Array
    o: Array
    reach: Array
    """The share of the training weight that gets here."""
    inverse: Array
    """At each point, 1 / (z + (o − z) t)."""
    product: Array
    below: Array
    """At each point, Σ score × product over the leaves below."""
    latest: Array
    """Per feature, the depth of its last split so far."""


@kernel
def shapley_values(
    routes: Routes, scoring: Scoring, codes: Array, weights: Array, wanted: Array, quadratures: Array
) -> Array:
    """Rows × features, then a column of baselines, for each row's wanted output under rows × trees of weights."""
    n_features, width = scoring.n_sources, scoring.values.shape[1]
    shares = np.zeros((len(weights), n_features + 1))
    depths = np.zeros(len(scoring.outputs), np.int64)
    deepest = 0
    for tree in range(len(depths)):
        depths[tree] = tree_depth(routes, scoring.starts[tree], scoring.starts[tree + 1])
        deepest = max(deepest, depths[tree])
    path = new_path(deepest + 1, n_features)
    for tree in range(len(depths)):
        passes = min(max(min(depths[tree], n_features) - 1, 0) // (2 * POINTS) + 1, MAX_PASSES)
        path.node[0] = routes.roots[tree]
        for row in range(len(weights)):
            place, weight = wanted[row] - scoring.outputs[tree], weights[row, tree]
            for turn in range(passes if weight and 0 <= place < width else 0):
                visit(routes, scoring, codes, row, place, weight, quadratures[passes - 1, turn], path, shares[row])
    return shares


@kernel
def new_path(length: int, n_features: int) -> Path:
    return Path(
        node=np.zeros(length, np.uint32),
        feature=np.zeros(length, np.uint32),
        earlier=np.zeros(length, np.uint32),
        z=np.ones(length),
        o=np.ones(length),
        reach=np.ones(length),
        inverse=np.ones(length * POINTS),
        product=np.ones(length * POINTS),
        below=np.zeros(length * POINTS),
        latest=np.zeros(n_features, np.uint32),
    )


@inline
def tree_depth(routes: Routes, root: int, end: int) -> int:
    depth, first, after = 0, root, root + 1
    while after < end:
        splits = 0
        for node in range(first, after):
            splits += not is_leaf(routes, node)
        depth, first, after = depth + 1, after, after + 2 * splits
    return depth


@subroutine
def visit(
    routes: Routes,
    scoring: Scoring,
    codes: Array,
    row: int,
    place: int,
    weight: float,
    quadrature: Array,
    path: Path,
    shares: Array,
) -> None:
    """Depth first through one tree, for one vector of points."""
    points, point_weights = load(quadrature, 0, POINTS), load(quadrature, POINTS, POINTS) * weight
    depth, expected = signed(0), 0.0
    while True:
        node = path.node[depth]
        if is_leaf(routes, node):
            score = leaf_score(scoring, node, place)
            expected += score * path.reach[depth]
            store(path.below, depth * POINTS, load(path.product, depth * POINTS, POINTS) * score)
            while depth and climb(path, depth, point_weights, shares) != routes.steps[path.node[depth - 1]].left:
                depth -= 1
            if not depth:
                shares[-1] += expected * sum_of(point_weights)
                return
            child = path.node[depth] + 1
        else:
            store(path.below, depth * POINTS, repeat(0.0, POINTS))
            child = signed(routes.steps[node].left)
            depth += 1
        descend(routes, scoring, child, step(routes, codes, row, path.node[depth - 1]), points, path, depth)


@inline
def descend(routes: Routes, scoring: Scoring, child: int, taken: int, points: Lanes, path: Path, depth: int) -> None:
    """Put `child` on the path; `taken` is the child that the row goes to."""
    parent, cover = path.node[depth - 1], scoring.cover
    feature, left = scoring.sources[routes.steps[parent].feature], routes.steps[parent].left
    share = np.float64(cover[child]) / (np.float64(cover[left]) + np.float64(cover[left + 1]))
    earlier = path.latest[feature]
    z, o = max(path.z[earlier] * share, SMALLEST_SHARE), path.o[earlier] * (child == signed(taken))
    factor = points * (o - z) + z
    # The feature's factor replaces the one from its earlier split.
    others = load(path.product, (depth - 1) * POINTS, POINTS) * load(path.inverse, earlier * POINTS, POINTS)
    store(path.product, depth * POINTS, others * factor)
    store(path.inverse, depth * POINTS, 1.0 / factor)
    path.node[depth], path.feature[depth], path.earlier[depth] = child, feature, earlier
    path.z[depth], path.o[depth], path.reach[depth] = z, o, path.reach[depth - 1] * share
    path.latest[feature] = depth


@inline
def climb(path: Path, depth: int, point_weights: Lanes, shares: Array) -> int:
    """Credit the split above a finished node, and give that node."""
    feature, earlier = path.feature[depth], path.earlier[depth]
    below = load(path.below, depth * POINTS, POINTS)
    # The earlier split will claim these leaves too, so its claim is taken off here.
    claim = load(path.inverse, depth * POINTS, POINTS) * (path.o[depth] - path.z[depth])
    earlier_claim = load(path.inverse, earlier * POINTS, POINTS) * (path.o[earlier] - path.z[earlier])
    shares[feature] += sum_of(below * (claim - earlier_claim) * point_weights)
    store(path.below, (depth - 1) * POINTS, load(path.below, (depth - 1) * POINTS, POINTS) + below)
    path.latest[feature] = earlier
    return path.node[depth]


@inline
def leaf_score(scoring: Scoring, node: int, place: int) -> float:
    test, width = scoring.test[node], scoring.values.shape[1]
    if width == 1:
        return scoring.values[test, 0]
    return 1.0 * (test == place) if test < width else scoring.values[test - width, place]
