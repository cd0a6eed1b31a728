"""The best split of one node of a deep tree, among features drawn at random."""

import numpy as np

from tallywood.engine.cuts import BIN_ROOM, NO_SPLIT
from tallywood.engine.feature_split import Split, try_feature
from tallywood.engine.jit import Array, inline, single, unsigned
from tallywood.engine.node_histograms import clear_histogram, fill_histograms, list_touched
from tallywood.engine.numerics import random_below
from tallywood.engine.scratch import BATCH, Binned, Growth, Node, Scratch
from tallywood.engine.small_nodes import SCORES, SMALL_NODE, score_features


@inline
def find_split(
    data: Binned, growth: Growth, scratch: Scratch, node: Node, n_constant: int, sides: Array, sides_end: int
) -> tuple[Split, int, int]:
    """The best split, how many features are now known to be constant, and where the ones tried end.

    `scratch.features` starts with the constant ones, which do not count toward `max_features`.
    A subset is written at `sides_end`.
    """
    features, wanted, n_screened = scratch.features, growth.max_features, 0
    if len(node.rows) == 2:
        wanted = 1  # Whatever tells two rows apart is perfect.
    elif len(node.rows) <= SMALL_NODE and node.width == 0 and growth.min_leaf_rows == 1 and not growth.random_cuts:
        n_constant, n_screened = screen_features(data, scratch, node, n_constant, wanted)
        wanted = 1
    best, n_tried = Split(-np.inf, NO_SPLIT, 0, 0, 0), n_constant
    while n_tried < len(features) and (wanted > 0 or best.score < 0):
        batch = features[n_tried : n_tried + min(max(wanted, 1), BATCH)]
        if not n_screened:
            draw_features(scratch, n_tried, len(batch))
        fill_histograms(data, scratch, node, batch)
        for slot in range(len(batch)):
            feature = batch[slot]
            count = list_touched(scratch.touched, slot * BIN_ROOM, data.sizes[feature], scratch.order)
            if count > 1:
                best = try_feature(data, growth, scratch, node, slot, feature, count, best, sides, sides_end)
                wanted -= 1
            else:
                swap(features, n_constant, n_tried + slot)
                n_constant += 1
            clear_histogram(scratch, node, slot, count)
        n_tried += len(batch)
    return best, n_constant, max(n_tried, n_screened)


@inline
def screen_features(data: Binned, scratch: Scratch, node: Node, n_constant: int, wanted: int) -> tuple[int, int]:
    """Draw the features of a small node, and put the best right after the constant ones. Gives where both end."""
    features, n_tried = scratch.features, n_constant
    best, best_score = n_constant, single(NO_SPLIT)
    while n_tried < len(features) and wanted > 0:
        batch = features[n_tried : n_tried + min(wanted, 8)]
        draw_features(scratch, n_tried, len(batch))
        score_features(
            data.codes, data.categorical, scratch.cells, node.rows, node.total, batch, scratch.gathered, scratch.table
        )
        for lane in range(len(batch)):
            score, place = scratch.table[SCORES, lane], n_tried + lane
            is_constant = score < 0
            swap(features, n_constant if is_constant else place, place)
            best = place if (score > best_score) | (is_constant & (best == n_constant)) else best
            best_score = max(score, best_score)
            n_constant += is_constant
            wanted -= 1 - is_constant
        n_tried += len(batch)
    if best_score >= 0:
        swap(features, n_constant, best)
    return n_constant, n_tried


@inline
def draw_features(scratch: Scratch, first: int, count: int) -> None:
    for place in range(first, first + count):
        swap(scratch.features, place, place + random_below(scratch.random, len(scratch.features) - place))


@inline
def swap(items: Array, one: int, other: int) -> None:
    items[unsigned(one)], items[unsigned(other)] = items[unsigned(other)], items[unsigned(one)]
