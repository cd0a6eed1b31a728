"""Boosting for counts, amounts and quantiles: their gradients, and leaves that take a quantile of their rows."""

import numpy as np

from tallywood.arrays import Floats
from tallywood.engine.boosting.grower import TreeGrower
from tallywood.engine.jit import Array, inline, kernel, signed, single, subroutine, unsigned
from tallywood.engine.monotonic import make_monotonic
from tallywood.engine.nodes import LEAF, Grown
from tallywood.engine.numerics import exp

POISSON_DAMPING = 2.0
"""Poisson's Hessian does not grow with the count, so a full Newton step overshoots where a count is a surprise."""
MANY_VALUES = 256


@kernel
def tweedie_gradients(
    target: Array, scores: Array, power: float, weights: Array, gradients: Array, hessians: Array
) -> None:
    """By the score, log μ: gradient w (μ − y) μ^(1 − power). A power of 1 is Poisson's loss, and 2 the gamma loss."""
    # Each loop does one thing, so that it vectorises.
    for row in range(len(target)):
        gradients[row] = scores[row]
    if power == 1:
        for row in range(len(target)):
            mean = exp(gradients[row])
            gradients[row] = weights[row] * (mean - target[row])
            hessians[row] = weights[row] * mean * single(POISSON_DAMPING)
        return
    rising, falling = single(2 - power), single(power - 1)
    for row in range(len(target)):
        expected, seen = exp(rising * gradients[row]), target[row] * exp(-falling * gradients[row])
        gradients[row] = weights[row] * (expected - seen)
        hessians[row] = weights[row] * (rising * expected + falling * seen)


@kernel
def pinball_gradients(
    target: Array, scores: Array, quantile: float, weights: Array, gradients: Array, hessians: Array
) -> None:
    """Gradient w (1 − quantile) above the target, −w quantile below it and 0 on it; Hessian w."""
    above, below = single(1 - quantile), single(quantile)
    for row in range(len(target)):
        slope = above * single(scores[row] > target[row]) - below * single(scores[row] < target[row])
        gradients[row], hessians[row] = weights[row] * slope, weights[row]


def refit_leaves(
    grower: TreeGrower, tree: Grown, target: Floats, weights: np.ndarray, quantile: float, clip: float, rate: float
) -> None:
    """Give each leaf of the tree just grown, at a rate of 0, that quantile of its residuals, and move their scores.

    A leaf also gets the mean of its residuals' distances from that quantile, each cut off at `clip`: Huber's step.
    """
    state, values = grower.state, tree.scores[:, 0]
    nodes = np.flatnonzero(state.nodes.left[: state.arguments["n_nodes"][0]] == 0)
    spans = state.spans.take(nodes[state.nodes.test[nodes].argsort()], axis=1)
    steps = leaf_steps(state.rows, spans, target, state.scores[0], weights, quantile, clip)
    if state.directions.any():
        covers = tree.cover[tree.feature == LEAF].astype(np.float64)
        make_monotonic(tree.feature, tree.test, state.directions, steps, covers)
    values[:] = steps
    move_scores(state.rows, spans, rate * steps, state.scores[0])


@kernel
def leaf_steps(
    rows: Array, spans: Array, target: Array, scores: Array, weights: Array, quantile: float, clip: float
) -> Array:
    """`spans` is shards × leaves × (start, end) in `rows`."""
    steps, residuals, their_weights = np.zeros(spans.shape[1]), np.empty(len(rows)), np.empty(len(rows), np.float32)
    for leaf in range(len(steps)):
        count = gather(rows, spans[:, leaf], target, scores, weights, residuals, their_weights)
        steps[leaf] = select(residuals, their_weights, count, quantile)
        if clip and count:
            gather(rows, spans[:, leaf], target, scores, weights, residuals, their_weights)
            pull, total = 0.0, 0.0
            for index in range(count):
                pull += their_weights[index] * min(max(residuals[index] - steps[leaf], -clip), clip)
                total += their_weights[index]
            steps[leaf] += pull / total
    return steps


@kernel
def move_scores(rows: Array, spans: Array, steps: Array, scores: Array) -> None:
    for shard in range(len(spans)):
        for leaf in range(len(steps)):
            step = steps[leaf]
            for row in rows[spans[shard, leaf, 0] : spans[shard, leaf, 1]]:
                scores[row] += step


@kernel
def weighted_quantile(values: Array, weights: Array, quantile: float) -> float:
    """The least value with at least that share of the weight at or below it."""
    return select(values.copy(), weights.copy(), len(values), quantile)


@subroutine
def gather(
    rows: Array, spans: Array, target: Array, scores: Array, weights: Array, residuals: Array, their_weights: Array
) -> int:
    """Gives how many of the rows have weight; the others are left out."""
    count = unsigned(0)
    for shard in range(len(spans)):
        for row in rows[spans[shard, 0] : spans[shard, 1]]:
            residuals[count], their_weights[count] = target[row] - scores[row], weights[row]
            count += unsigned(weights[row] > 0)
    return signed(count)


@subroutine
def select(values: Array, weights: Array, count: int, quantile: float) -> float:
    """Quickselect among the first `count`, which it overwrites. Its loops have no branch to mispredict."""
    pivot, passed, total, share = 0.0, 0.0, 0.0, quantile
    while count:
        pivot = choose_pivot(values, count, share)
        below, equal, above = 0.0, 0.0, 0.0
        for index in range(count):
            value, weight = values[unsigned(index)], np.float64(weights[unsigned(index)])
            below += weight * (value < pivot)
            equal += weight * (value == pivot)
            above += weight * (value > pivot)
        total = total or below + equal + above
        if below and (passed + below) / total >= quantile:
            side, left = -1.0, below
        elif above and (passed + below + equal) / total < quantile:
            side, left, passed = 1.0, above, passed + below + equal
        else:
            break
        share, kept = (quantile * total - passed) / left, unsigned(0)
        for index in range(count):
            value = values[unsigned(index)]
            values[kept], weights[kept] = value, weights[unsigned(index)]
            kept += unsigned(side * value > side * pivot)
        count = signed(kept)
    return pivot


@inline
def choose_pivot(values: Array, count: int, share: float) -> float:
    """From a sample, a little nearer the middle than the wanted share, so that the smaller side is kept."""
    size = 15 if count >= MANY_VALUES else min(count, 3)
    stride, rank = count // size, int((0.1 + 0.8 * share) * size)
    for one in range(size):
        candidate, smaller, not_larger = values[one * stride], 0, 0
        for other in range(size):
            smaller += values[other * stride] < candidate
            not_larger += values[other * stride] <= candidate
        if smaller <= rank < not_larger:
            return candidate
    return values[0]
