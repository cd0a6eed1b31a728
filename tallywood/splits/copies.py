"""Rows that are copies of one record. A model that learnt one of them would be flattered by a score on another."""

import numpy as np
import polars as pl

from tallywood.arrays import Flags, Integers, row_blocks
from tallywood.tables.examples import Examples

CHANCE_OF_A_COPY = 0.01


def find_originals(examples: Examples) -> Integers:
    """For each row, the first one that it is a copy of, or else itself.

    Equal rows are natural repeats, not copies, if their targets differ, if they are a sizeable share
    of the table, or if their values are so common that they would meet by chance.
    """
    n_rows = len(examples)
    _, first, sets, sizes = np.unique(_hashes(examples), return_index=True, return_inverse=True, return_counts=True)
    copied = (sizes > 1) & (sizes <= max(3, n_rows // 50))
    copied[sets[examples.target != examples.target[first][sets]]] = False
    copied[copied] = _unlikely_twice(examples, first[copied])
    return np.where(copied[sets], first[sets], np.arange(n_rows))


def count_shared(learnt: Examples, others: Examples) -> int:
    """How many of the others equal a learnt row, target included, that is too unusual to come up twice by chance."""
    known, asked = (_hashes(each) ^ each.target.astype(np.float64).view(np.uint64) for each in (learnt, others))
    rows = np.flatnonzero(np.isin(known, asked))
    return int(np.isin(asked, known[rows[_unlikely_twice(learnt, rows)]]).sum())


def _hashes(examples: Examples) -> Integers:
    blocks = (examples.matrix[rows] for rows in row_blocks(len(examples), examples.n_features))
    return np.concatenate([pl.from_numpy(block, orient="row").hash_rows().to_numpy() for block in blocks])


def _unlikely_twice(examples: Examples, rows: Integers) -> Flags:
    """Whether a second row like each of these would be a surprise, were the columns independent."""
    expected = np.full(len(rows), float(len(examples)))
    for column in (examples.target, *examples.matrix.T):
        if (expected < CHANCE_OF_A_COPY).all():
            break
        values, counts = np.unique(column, return_counts=True)
        expected *= counts[np.searchsorted(values, column[rows])] / len(examples)
    return expected < CHANCE_OF_A_COPY
