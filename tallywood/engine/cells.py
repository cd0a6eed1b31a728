"""The cell that each row adds to a deep tree's histograms. What it holds beside the weight depends on the node.

Among several classes it is the row's class; between two, the weight again if it is of the second; in regression,
its weighted distance from the node's mean.
"""

import numpy as np

from tallywood.engine.cuts import FULL_SCALE, pair, target_of, weight_of
from tallywood.engine.jit import Array, inline, signed, unsigned
from tallywood.engine.lanes import load, repeat, store, sum_of
from tallywood.engine.scratch import ENTROPY, GAIN_RATIO, GINI, Binned, Growth, Scratch

CLASSES_UNKNOWN = 0
"""In place of a node's total, until the node has just two classes and its cells become pairs."""


@inline
def fill_cells(cells: Array, labels: Array, weights: Array, weight_scale: float) -> int:
    """Give each row its class and a whole weight of at least 1; returns the greatest."""
    heaviest = 0
    for row in range(len(cells)):
        weight = max(signed(np.int32(weights[row] * weight_scale + 0.5)), 1)
        cells[row], heaviest = pair(labels[row], weight), max(heaviest, weight)
    return heaviest


@inline
def prepare_cells(
    data: Binned, growth: Growth, scratch: Scratch, weight_scale: float, rows: Array, total: int
) -> tuple[int, int, float, float]:
    """The node's total, width and noise, and what turns its scores into gains: 0 if the node is pure."""
    if data.n_classes == 0:
        return centre_targets(data.target, scratch.cells, weight_scale, rows)
    if total == CLASSES_UNKNOWN:
        n_present, total = count_classes(scratch, rows)
        if n_present != 2 or growth.criterion == GAIN_RATIO:
            # Per degree of freedom: Gini's impurity is about 1 / classes, and a likelihood ratio's is ½.
            noise = total / len(rows) / (n_present if growth.criterion == GINI else 2)
            return total, (n_present + 7) & ~7, noise, (n_present > 1) / weight_scale
        for row in rows:
            weight = weight_of(scratch.cells[row])
            scratch.cells[row] = pair(weight * scratch.class_slot[data.labels[row]], weight)
        total = pair(scratch.class_totals[1], total)
    noise = target_of(total) * (weight_of(total) - target_of(total)) / len(rows)
    if growth.criterion == ENTROPY:
        return total, 0, weight_of(total) / len(rows) / 2, (noise > 0) / weight_scale
    # The Gini impurity of two classes is twice the variance of one's indicator.
    return total, 0, noise, 2 * (noise > 0) / (weight_of(total) * weight_scale)


@inline
def count_classes(scratch: Scratch, rows: Array) -> tuple[int, int]:
    """Number the classes that are present from 0 and total their weights; gives their count and the whole weight."""
    present, is_present, weights = scratch.present, scratch.is_present, scratch.class_weights
    n_present, total = 0, 0
    for index in range(len(rows)):
        cell = scratch.cells[rows[index]]
        label = unsigned(target_of(cell))
        weights[label, unsigned(index & 3)] += weight_of(cell)
        if not is_present[label]:
            is_present[label], present[unsigned(n_present)] = True, label
            n_present += 1
    store(scratch.class_totals, (n_present - 1) & ~7, repeat(np.int32(0), 8))
    for slot in range(n_present):
        label = present[slot]
        scratch.class_slot[label], scratch.class_totals[slot] = slot, sum_of(load(weights, 4 * label, 4))
        total += scratch.class_totals[slot]
        is_present[label] = False
        store(weights, 4 * label, repeat(np.int32(0), 4))
    return n_present, total


@inline
def centre_targets(target: Array, cells: Array, weight_scale: float, rows: Array) -> tuple[int, int, float, float]:
    """Pairs around the node's own mean and at its own scale, so that neither depth nor outliers cost precision."""
    origin = target[rows[0]]
    weight, moment, spread = 0, 0.0, 0.0
    for row in rows:
        offset = (target[row] - origin) * weight_of(cells[row])
        weight += weight_of(cells[row])
        moment += offset
        spread += abs(offset)
    if spread < 1e-290:
        return 0, 0, 0.0, 0.0
    shift, scale = moment / weight, FULL_SCALE / (spread + abs(moment))
    total, squares = 0, 0.0
    for row in rows:
        deviation, row_weight = (target[row] - origin - shift) * scale, weight_of(cells[row])
        cells[row] = pair(signed(deviation * row_weight), row_weight)
        total += cells[row]
        squares += deviation * row_weight * deviation
    return total, 0, squares * weight / len(rows), max(1 / (scale * scale * weight * weight_scale), 1e-300)
