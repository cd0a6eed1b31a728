"""The memory and the threads that boosted trees grow with, set up once for all rounds."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np

from tallywood.arrays import Floats, Integers
from tallywood.engine.boost import Shaping, grow_boosted
from tallywood.engine.bundles import Layout
from tallywood.engine.crew import DISMISSED, new_board
from tallywood.engine.cuts import BIN_ROOM
from tallywood.engine.histograms import Ordering
from tallywood.engine.nodes import Grown, new_nodes
from tallywood.engine.shards import help_until_dismissed
from tallywood.engine.sides import TEST_BYTES
from tallywood.engine.site import FINDING, LEAF_STATE, ORDERS, Site

CELLS_PER_SHARD = 30_000
"""With fewer cells of the table than this each, threads spend more time waiting than they save."""


class Booster:
    """Grows a tree on whatever `slopes` holds: each row's descent, and its curvature."""

    def __init__(self, layout: Layout, scores: Floats, shaping: Shaping, n_features: int, threads: int) -> None:
        n_rows, n_bins = len(layout.codes), layout.n_bins
        n_nodes, n_shards = (
            2 * shaping.max_leaves,
            max(min(threads, n_features, layout.codes.size // CELLS_PER_SHARD), 1),
        )
        spans = np.zeros((n_shards, n_nodes, 2), np.uint32)
        bounds = np.arange(n_shards + 1) * n_rows // n_shards
        spans[:, 0, 0], spans[:, 0, 1] = bounds[:-1], bounds[1:]
        self.shaping = shaping
        self.slopes = np.empty((2, n_rows), np.float32)
        self.site = Site(
            layout=layout,
            scores=scores,
            cells=np.empty(n_rows, np.int64),
            features=np.empty(len(layout.categorical), np.uint16),
            # Every leaf keeps its best subset ready, so there is room for one per node, not per split.
            nodes=new_nodes(2 * n_nodes, np.diff(layout.offsets).astype(np.int32), layout.categorical),
            leaves=np.zeros(n_nodes, LEAF_STATE),
            spans=spans,
            rows=np.empty(n_rows, np.uint32),
            spare_rows=np.empty(n_rows, np.uint32),
            histograms=np.empty((shaping.max_leaves, n_bins + 8), np.int64),
            shard_histograms=np.empty((n_shards, n_bins + 8), np.int64),
            findings=np.zeros((n_shards, 2), FINDING),
            subsets=np.zeros((n_shards, 2, TEST_BYTES), np.uint8),
            ordering=Ordering(*(np.zeros((n_shards, BIN_ROOM), dtype) for dtype in (np.uint8, np.int32, np.int64))),
            orders=np.zeros(1, ORDERS),
            board=new_board(n_shards),
        )

    @contextmanager
    def crew(self) -> Iterator[None]:
        """Keep a thread ready for each shard but the caller's own."""
        shards = range(1, len(self.site.board))
        with ThreadPoolExecutor(len(self.site.board)) as pool:
            try:
                helpers = [pool.submit(help_until_dismissed, self.site, shard) for shard in shards]
                yield
            finally:
                self.site.board[:, 0] = DISMISSED
        for helper in helpers:
            helper.result()

    def grow(self, features: Integers, output: int, max_step: float, rate: float) -> Grown:
        """A tree of Newton steps that splits on these features, given in rising order.

        The rows' scores for that output move by this share of their step.
        """
        return grow_boosted(self.site, self.slopes, features, self.shaping, output, max_step, rate)

    def leaf_rows(self) -> Iterator[tuple[int, Integers]]:
        """For each leaf of the tree just grown, the number of its value, and its rows in rising order."""
        site = self.site
        for node in np.flatnonzero(site.nodes.left[: site.orders["n_nodes"][0]] == 0):
            yield (site.nodes.test[node], np.concatenate([site.rows[start:end] for start, end in site.spans[:, node]]))
