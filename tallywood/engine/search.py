"""The best split of one node of a deep tree, among features drawn at random."""

import numpy as np

from tallywood.engine.cuts import BIN_ROOM, NO_SPLIT
from tallywood.engine.feature_split import try_feature
from tallywood.engine.jit import Array, inline, signed, unsigned
from tallywood.engine.node_histograms import clear_histogram, fill_histograms, list_touched
from tallywood.engine.numerics import random_below
from tallywood.engine.random_cuts import try_random_cuts
from tallywood.engine.scratch import (
    BATCH,
    GAIN_RATIO,
    MODEST_NODE,
    SMALL_BATCH,
    SMALL_NODE,
    Binned,
    Growth,
    Node,
    Scratch,
    Split,
)
from tallywood.engine.small_nodes import try_small_node
from tallywood.engine.varying import list_varying, varies

LISTED_NODE = 96
"""Up to so many rows, listing every feature that varies costs less than checking each one drawn."""
ROWS_PER_HISTOGRAM = 32
"""A histogram's overhead, in rows that `try_random_cuts` gets through meanwhile. Twice that for several classes."""


@inline
def find_split(
    data: Binned, growth: Growth, scratch: Scratch, node: Node, n_constant: int, sides: Array, sides_end: int
) -> tuple[Split, int, Array]:
    """The best split, how many features are now known to be constant, and the ones tried.

    `scratch.features` starts with the constant ones, which do not count toward `max_features`.
    A subset is written at `sides_end`.
    """
    n_rows = len(node.rows)
    wanted = growth.max_features if n_rows > 2 else 1  # Whatever tells two rows apart is perfect.
    most_rows = min(ROWS_PER_HISTOGRAM * min(wanted, 8) * (1 + (node.width > 0)), MODEST_NODE)
    in_lanes = growth.random_cuts and growth.criterion != GAIN_RATIO and n_rows <= most_rows
    is_small = not growth.random_cuts and n_rows <= SMALL_NODE and node.width == 0
    is_listed = in_lanes or n_rows <= LISTED_NODE
    features = scratch.varying[: list_varying(data.codes, node.rows, scratch)] if is_listed else scratch.features
    first_tried = n_tried = 0 if is_listed else n_constant
    best, subset = Split(-np.inf, NO_SPLIT, 0, 0, 0), sides[sides_end:]
    while n_tried < len(features) and (wanted > 0 or best.score < 0):
        room = min(max(wanted, 1), 8 if in_lanes else SMALL_BATCH if is_small else BATCH)
        n_constant, n_tried, n_drawn = draw_features(scratch, node, features, is_listed, n_constant, n_tried, room)
        batch = scratch.batch[:n_drawn]
        wanted -= n_drawn
        if in_lanes:
            best = try_random_cuts(data, growth, scratch, node, batch, best, subset, sides_end)
        elif is_small:
            best = try_small_node(data, growth, scratch, node, batch, best, subset, sides_end)
        elif n_drawn:
            fill_histograms(data.sizes, scratch, node, batch)
            for slot in range(n_drawn):
                count = list_touched(scratch.touched, slot * BIN_ROOM, data.sizes[batch[slot]], scratch.order)
                best = try_feature(data, growth, scratch, node, slot, batch[slot], count, best, subset, sides_end)
                clear_histogram(scratch, node, slot, count)
    return best, n_constant, features[first_tried:n_tried]


@inline
def draw_features(
    scratch: Scratch, node: Node, features: Array, all_vary: bool, n_constant: int, n_tried: int, room: int
) -> tuple[int, int, int]:
    """Fill `scratch.batch` with features that vary. Gives where the constant, the tried and the batch now end."""
    n_drawn = signed(0)
    while n_drawn < room and n_tried < len(features):
        swap(features, n_tried, n_tried + random_below(scratch.random, len(features) - n_tried))
        scratch.batch[unsigned(n_drawn)] = feature = features[unsigned(n_tried)]
        if all_vary or varies(node.codes[:, unsigned(feature)], node.rows):
            n_drawn += 1
        else:
            swap(features, n_constant, n_tried)
            n_constant += 1
        n_tried += 1
    return n_constant, n_tried, n_drawn


@inline
def swap(items: Array, one: int, other: int) -> None:
    items[unsigned(one)], items[unsigned(other)] = items[unsigned(other)], items[unsigned(one)]
