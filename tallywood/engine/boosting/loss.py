"""Gradients and Hessians for boosting, and their packing into pairs. Scores are outputs × rows."""

import numpy as np

from tallywood.engine.criteria import FULL_SCALE, pair
from tallywood.engine.jit import Array, kernel, single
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
def log_loss_slopes(probabilities: Array, labels: Array, label: int, weights: Array, slopes: Array) -> None:
    """Fill `slopes` with each row's descent (the negative gradient) and curvature for one class."""
    for row in range(len(labels)):
        chance = probabilities[row]
        slopes[0, row] = weights[row] * (single(labels[row] == label) - chance)
        slopes[1, row] = weights[row] * max(chance * (single(1) - chance), single(1e-12))


@kernel
def residual_slopes(target: Array, scores: Array, clip: float, weights: Array, slopes: Array) -> None:
    """The same for Huber's loss in units of `clip`, or with an infinite one for squared error."""
    per_unit, limit = (1.0, np.inf) if np.isinf(clip) else (1 / clip, 1.0)
    for row in range(len(target)):
        slopes[0, row] = weights[row] * min(max((target[row] - scores[row]) * per_unit, -limit), limit)
        slopes[1, row] = weights[row]


@kernel
def pack_slopes(slopes: Array, cells: Array) -> tuple[float, float]:
    """Round to pairs that use the whole range. Gives the scale of each half; a row without weight stays 0."""
    descent_scale = FULL_SCALE / max(absolute_sum(slopes[0]), 1e-28)
    curvature_scale = FULL_SCALE / max(absolute_sum(slopes[1]), 1e-28)
    for row in range(len(cells)):
        descent = np.int32(np.rint(slopes[0, row] * single(descent_scale)))
        curvature = np.int32(np.rint(slopes[1, row] * single(curvature_scale)))
        cells[row] = pair(int(descent), int(max(curvature, np.int32(slopes[1, row] > 0))))
    return descent_scale, curvature_scale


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
