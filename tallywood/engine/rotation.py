"""The arithmetic of a rotation forest. It uses no BLAS, whose sums depend on threads and on the size of a batch.

Rotated columns are binned without sorting or searching, which would take as long as growing their tree. A value falls
in a cell by the leading bits of its distance from the middle of its axis. Cells widen with that distance, so an
outlier costs the other rows no precision. Bins are runs of cells.
"""

from typing import NamedTuple

import numpy as np

from tallywood.engine.binning import MAX_BINS, between
from tallywood.engine.jit import Array, inline, kernel, single, unsigned
from tallywood.engine.nodes import LEAF, TEST_BYTES, threshold_test
from tallywood.engine.numerics import random_below

MOST_ROWS_SAMPLED = 2_048
"""A longer table is sampled at even steps: more rows would barely turn the axes."""


class Groups(NamedTuple):
    columns: Array
    covariances: Array


@kernel
def group_covariances(points: Array, labels: Array, weights: Array, n_classes: int, size: int, state: Array) -> Groups:
    """Shuffle the columns into groups, and give each one's covariances on half the rows of some of the classes.

    Only the lower triangles are filled. A short last group is filled up with column 0, at a negative variance
    and no covariance: such a filler gets a principal axis to itself, and that comes last.
    """
    n_rows, n_columns = points.shape
    n_groups, step = -(-n_columns // size), -(-n_rows // MOST_ROWS_SAMPLED)
    order = np.zeros(n_groups * size, np.uint32)
    for column in range(n_columns):
        place = random_below(state, column + 1)
        order[column] = order[place]
        order[place] = column
    covariances = np.zeros((n_groups, size, size))
    chosen, rows = np.empty(n_classes, np.bool_), np.empty(n_rows // step + 2, np.uint32)
    means = np.empty(size)
    for group in range(n_groups):
        for label in range(n_classes):
            chosen[label] = random_below(state, 2)
        chosen[random_below(state, n_classes)] |= not chosen.any()
        count = 0
        for row in range(random_below(state, step), n_rows, step):
            rows[count] = row
            count += random_below(state, 2) * chosen[labels[row]]
        columns = order[group * size : min((group + 1) * size, n_columns)]
        fill_covariances(points, weights, rows[:count], columns, means, covariances[group])
        for filler in range(len(columns), size):
            covariances[group, filler, filler] = -1
    return Groups(columns=order.reshape(n_groups, size), covariances=covariances)


@inline
def fill_covariances(points: Array, weights: Array, rows: Array, columns: Array, means: Array, found: Array) -> None:
    total = 1e-300
    for row in rows:
        total += weights[row]
    for one in range(len(columns)):
        moment = 0.0
        for row in rows:
            moment += weights[row] * points[row, columns[one]]
        means[one] = moment / total
        for other in range(one + 1):
            moment = 0.0
            for row in rows:
                apart = (points[row, columns[one]] - means[one]) * (points[row, columns[other]] - means[other])
                moment += weights[row] * apart
            found[one, other] = moment / total


@kernel
def rotate_rows(points: Array, columns: Array, loadings: Array, first: int) -> Array:
    """Each row's value on each axis, after `first` columns that are left unset."""
    rotated = np.empty((len(points), first + len(columns)))
    for row in range(len(points)):
        point, values = points[row], rotated[row, first:]
        for axis in range(len(columns)):
            value = 0.0
            for place in range(columns.shape[1]):
                value += loadings[axis, place] * point[columns[axis, place]]
            values[axis] = value
    return rotated


SHIFT = 17
"""Leaves 6 bits of a float32's fraction: 64 cells for each doubling."""
CELLS_PER_SIDE = 32 * 64
NEAREST = (int(np.float32(8).view(np.int32)) >> SHIFT) - CELLS_PER_SIDE
"""Up to 32 columns from 0 to 1, rotated, lie less than 8 apart."""
RANK_BINS = 128
GAP_SHARE = 1 / 64
"""A gap of this share of the range is always cut: one-hot columns make clusters."""


class Cells(NamedTuple):
    rows: Array
    low: Array
    high: Array
    code: Array
    occupied: Array


class AxisEdges(NamedTuple):
    edges: Array
    """Every axis's, end to end."""
    counts: Array


class UsedAxes(NamedTuple):
    is_kept: Array
    edges: Array
    counts: Array


@kernel
def bin_axes(points: Array, columns: Array, loadings: Array, codes: Array) -> AxisEdges:
    """Fill `codes`, axes × rows, from columns × rows."""
    n_rows, n_cells = points.shape[1], 2 * CELLS_PER_SIDE
    cells = Cells(
        rows=np.zeros(n_cells, np.int32),
        low=np.full(n_cells, np.inf),
        high=np.full(n_cells, -np.inf),
        code=np.empty(n_cells, np.uint8),
        occupied=np.empty(n_cells + 1, np.uint16),
    )
    values, places = np.empty(n_rows), np.empty(n_rows, np.uint16)
    edges, counts, end = np.empty(len(columns) * MAX_BINS), np.empty(len(columns), np.int64), 0
    for axis in range(len(columns)):
        project(points, columns[axis], loadings[axis], values)
        place_values(values, middle_of(values[:: n_rows // 9 + 1]), places, cells)
        counts[axis] = join_cells(cells, n_rows, edges[end:])
        end += counts[axis]
        look_up(cells.code, places, codes[axis])
    return AxisEdges(edges=edges[:end], counts=counts)


@kernel
def keep_used(feature: Array, test: Array, first: int, edges: Array, counts: Array) -> UsedAxes:
    """Which axes a tree splits on, with their edges that it uses, and how many. Its nodes are renumbered to match.

    The axes are the features from `first` on. Even a tree that never splits keeps one, so that no turn is empty.
    """
    starts = counts.cumsum() - counts
    new_codes, new_counts = np.zeros(len(edges), np.uint8), np.zeros(len(counts), np.int64)
    splits = np.flatnonzero((feature >= first) & (feature != LEAF))
    cuts = np.empty(len(splits), np.int64)
    for split, node in enumerate(splits):
        cuts[split] = starts[feature[node] - first] + test[node] // (2 * TEST_BYTES) - 1
        new_codes[cuts[split]] = 1
    for axis in range(len(counts)):
        for edge in range(starts[axis], starts[axis] + counts[axis]):
            new_counts[axis] += new_codes[edge]
            new_codes[edge] *= new_counts[axis]
    kept = new_counts > 0
    kept[0] |= not len(splits)
    new_features = first + kept.cumsum() - 1
    for split, node in enumerate(splits):
        feature[node], test[node] = new_features[feature[node] - first], threshold_test(new_codes[cuts[split]], False)
    return UsedAxes(is_kept=kept, edges=edges[new_codes > 0], counts=new_counts[kept])


@inline
def project(points: Array, columns: Array, loadings: Array, values: Array) -> None:
    """The same sums in the same order as `rotate_rows`, so a training row is predicted on the side it was learnt on."""
    values[:] = 0
    for place in range(len(columns)):
        loading, column = loadings[place], points[columns[place]]
        for row in range(len(values)):
            values[row] += loading * column[row]


@inline
def middle_of(few: Array) -> float:
    middle = np.inf
    for value in few:
        reached = 0
        for other in few:
            reached += other <= value
        middle = min(middle, value) if 2 * reached >= len(few) else middle
    return middle


@inline
def place_values(values: Array, middle: float, places: Array, cells: Cells) -> None:
    for row in range(len(values)):
        step = max((single(abs(values[row] - middle)).view(np.int32) >> SHIFT) - NEAREST, 0)
        places[row] = CELLS_PER_SIDE + (step if values[row] > middle or step == 0 else -step)
    for row in range(len(values)):
        place, value = places[row], values[row]
        cells.rows[place] += 1
        cells.low[place], cells.high[place] = min(cells.low[place], value), max(cells.high[place], value)


@inline
def join_cells(cells: Cells, n_rows: int, edges: Array) -> int:
    """Give each occupied cell its code and empty it; write the edges between the codes, and count them."""
    count = 0
    for place in range(len(cells.rows)):
        cells.occupied[unsigned(count)] = place
        count += cells.rows[place] > 0
    previous = cells.low[cells.occupied[0]]
    wide = (cells.high[cells.occupied[count - 1]] - previous) * GAP_SHARE
    n_edges, rows_before, last_rank = 0, 0, 0
    for place in cells.occupied[:count]:
        # Quantiles, finer toward both ends, where rare classes live.
        tail = np.sqrt(min(rows_before, n_rows - rows_before) / (2 * n_rows))
        rank = int(RANK_BINS * (tail if 2 * rows_before < n_rows else 1 - tail))
        if rows_before and (count <= RANK_BINS or rank > last_rank or cells.low[place] - previous > wide):
            edges[n_edges] = between(previous, cells.low[place])
            n_edges += 1
        cells.code[place] = n_edges + 1
        previous, rows_before, last_rank = cells.high[place], rows_before + cells.rows[place], rank
        cells.rows[place], cells.low[place], cells.high[place] = 0, np.inf, -np.inf
    return n_edges


@inline
def look_up(table: Array, places: Array, codes: Array) -> None:
    for row in range(len(places)):
        codes[row] = table[places[row]]
