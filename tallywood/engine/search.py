"""The best split of one node of a deep tree, among features drawn at random."""

import numpy as np

from tallywood.engine.cuts import BIN_ROOM, NO_SPLIT, POSITIONS
from tallywood.engine.feature_split import try_feature
from tallywood.engine.jit import Array, inline, signed, unsigned
from tallywood.engine.lanes import bit_mask, gather, load
from tallywood.engine.node_histograms import clear_histogram, fill_histograms, list_touched
from tallywood.engine.numerics import random_below
from tallywood.engine.row_keys import read_keys
from tallywood.engine.scratch import (
    BATCH,
    SMALL_BATCH,
    SMALL_NODE,
    SMALL_RANDOM_NODE,
    Binned,
    Growth,
    Node,
    Scratch,
    Split,
)
from tallywood.engine.small_nodes import try_small_node


@inline
def find_split(
    data: Binned, growth: Growth, scratch: Scratch, node: Node, n_constant: int, sides: Array, sides_end: int
) -> tuple[Split, int, int]:
    """The best split, how many features are now known to be constant, and where the ones tried end.

    `scratch.features` starts with the constant ones, which do not count toward `max_features`.
    A subset is written at `sides_end`.
    """
    wanted = growth.max_features if len(node.rows) > 2 else 1  # Whatever tells two rows apart is perfect.
    is_small = len(node.rows) <= (SMALL_RANDOM_NODE if growth.random_cuts else SMALL_NODE) and node.width == 0
    best, n_tried, subset = Split(-np.inf, NO_SPLIT, 0, 0, 0), n_constant, sides[sides_end:]
    while n_tried < len(scratch.features) and (wanted > 0 or best.score < 0):
        room = min(max(wanted, 1), SMALL_BATCH if is_small else BATCH)
        n_constant, n_tried, n_drawn = draw_features(scratch, node, is_small, n_constant, n_tried, room)
        batch = scratch.batch[:n_drawn]
        wanted -= n_drawn
        if is_small:
            best = try_small_node(data, growth, scratch, node, batch, best, subset, sides_end)
        elif n_drawn:
            fill_histograms(data.sizes, scratch, node, batch)
            for slot in range(n_drawn):
                count = list_touched(scratch.touched, slot * BIN_ROOM, data.sizes[batch[slot]], scratch.order)
                best = try_feature(data, growth, scratch, node, slot, batch[slot], count, best, subset, sides_end)
                clear_histogram(scratch, node, slot, count)
    return best, n_constant, n_tried


@inline
def draw_features(
    scratch: Scratch, node: Node, is_small: bool, n_constant: int, n_tried: int, room: int
) -> tuple[int, int, int]:
    """Fill `scratch.batch` with features that vary. Gives where the constant, the tried and the batch now end."""
    features, n_drawn = scratch.features, signed(0)
    while n_drawn < room and n_tried < len(features):
        swap(features, n_tried, n_tried + random_below(scratch.random, len(features) - n_tried))
        scratch.batch[unsigned(n_drawn)] = feature = features[unsigned(n_tried)]
        column = node.codes[:, feature]
        if read_keys(column, node.rows, scratch, n_drawn) if is_small else varies(column, node.rows):
            n_drawn += 1
        else:
            swap(features, n_constant, n_tried)
            n_constant += 1
        n_tried += 1
    return n_constant, n_tried, n_drawn


@inline
def varies(column: Array, rows: Array) -> bool:
    code = column[rows[0]]
    for start in range(0, len(rows), 8):
        if bit_mask(load(POSITIONS, 0, 8) < len(rows) - start) & ~bit_mask(gather(column, rows, start) == code):
            return True
    return False


@inline
def swap(items: Array, one: int, other: int) -> None:
    items[unsigned(one)], items[unsigned(other)] = items[unsigned(other)], items[unsigned(one)]
