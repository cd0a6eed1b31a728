"""Gradients and Hessians for boosting, and their packing into gradient pairs. Scores are outputs × rows."""

from typing import NamedTuple

import numpy as np

from tallywood.engine.criteria import FULL_SCALE, pair, target_of, weight_of
from tallywood.engine.jit import Array, inline, kernel, single
from tallywood.engine.numerics import exp
from tallywood.engine.simd import bits_of_floats, floats_from_bits, load, repeat, sum_of

BLOCK = 1024
"""Rows that stay in the nearest cache from one pass to the next."""


@kernel
def class_probabilities(scores: Array, probabilities: Array) -> None:
    """Softmax down each column; a single output is the log odds of the second class."""
    tops, totals = np.empty(BLOCK), np.empty(BLOCK, np.float32)
    for start in range(0, scores.shape[1], BLOCK):
        end = min(start + BLOCK, scores.shape[1])
        # With a single output, the first class takes part with a score of 0.
        tops[:], totals[:] = 0 if len(scores) == 1 else -np.inf, len(scores) == 1
        for output in range(len(scores) if len(scores) > 1 else 0):
            block = scores[output, start:end]
            for row in range(len(block)):
                tops[row] = block[row] if block[row] > tops[row] else tops[row]
        for output in range(len(scores)):
            block, chances = scores[output, start:end], probabilities[output, start:end]
            for row in range(len(block)):
                chances[row] = block[row] - tops[row]
            for row in range(len(block)):
                chances[row] = exp(chances[row])
                totals[row] += chances[row]
        for output in range(len(scores)):
            chances = probabilities[output, start:end]
            for row in range(len(chances)):
                chances[row] /= totals[row]


@kernel
def log_loss_gradients(
    probabilities: Array, labels: Array, label: int, weights: Array, gradients: Array, hessians: Array
) -> None:
    """For one class: gradient w (p − y), Hessian w p (1 − p)."""
    for row in range(len(labels)):
        chance = probabilities[row]
        gradients[row] = weights[row] * (chance - single(labels[row] == label))
        hessians[row] = weights[row] * max(chance * (single(1) - chance), single(1e-12))


@kernel
def huber_gradients(
    target: Array, scores: Array, clip: float, weights: Array, gradients: Array, hessians: Array
) -> None:
    """Gradient w (score − y) / clip, within ±w, and Hessian w. An infinite clip gives squared error: w (score − y)."""
    per_unit, limit = (1.0, np.inf) if np.isinf(clip) else (1 / clip, 1.0)
    for row in range(len(target)):
        gradients[row] = weights[row] * min(max((scores[row] - target[row]) * per_unit, -limit), limit)
        hessians[row] = weights[row]


class PairScale(NamedTuple):
    """What gradients and Hessians were multiplied by, to become integers."""

    gradient: float
    hessian: float


@kernel
def pack_gradients(gradients: Array, hessians: Array, gradient_pairs: Array) -> PairScale:
    """Round to pairs that use the whole range; a row without weight stays 0.

    A pair's target is the negative gradient and its weight the Hessian, so that target / weight is a Newton step.
    """
    scale = PairScale(
        gradient=FULL_SCALE / max(absolute_sum(gradients), 1e-28),
        hessian=FULL_SCALE / max(absolute_sum(hessians), 1e-28),
    )
    for row in range(len(gradient_pairs)):
        target = np.int32(np.rint(gradients[row] * single(-scale.gradient)))
        weight = np.int32(np.rint(hessians[row] * single(scale.hessian)))
        gradient_pairs[row] = pair(int(target), int(max(weight, np.int32(hessians[row] > 0))))
    return scale


@inline
def gradient_of(sums: int) -> int:
    return -target_of(sums)


@inline
def hessian_of(sums: int) -> int:
    return weight_of(sums)


@kernel
def absolute_sum(values: Array) -> float:
    total, whole_blocks = 0.0, len(values) // 256 * 256
    for block in range(0, whole_blocks, 256):
        sums = repeat(single(0), 16)
        for start in range(block, block + 256, 16):
            sums = sums + floats_from_bits(bits_of_floats(load(values, start, 16)) & 0x7FFFFFFF)
        total += sum_of(sums)
    for value in values[whole_blocks:]:
        total += abs(value)
    return total
