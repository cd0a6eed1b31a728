"""Rows that are copies of one record. A model that learnt one of them would be flattered by a score on another.

Equal rows also meet by chance, where columns have few values. New rows will repeat those too, so they are no copies.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import polars as pl

from tallywood.arrays import Flags, Floats, Integers, row_blocks
from tallywood.tables.preparing.examples import Examples

UNLIKELY = 0.01
LEEWAY = 2
"""Columns that go together make some rows this much commoner than expected."""
NOTABLE_EXCESS = 1.25
FEWEST_RECORDS = 10
"""With fewer distinct rows, each many times over, a table lists the few situations that there are."""
VALUES_PER_CELL = 20
"""Rows with equal features have nearby targets, which once rounded are taken to fall on about this many values."""
ROWS_SAMPLED, HEAD_ROWS = 2_000, 100
FEWEST_PAIRS = 20
FEWEST_CLASHES = 5
"""Whole numbers that chance would have repeated this often, and that never repeat, were handed out in turn."""


def with_copies(examples: Examples) -> Examples:
    """Marked once, copies stay known in every part of the rows, and however the features are then encoded."""
    return examples if examples.copies is not None else replace(examples, copies=find_originals(examples))


def find_originals(examples: Examples, texts: Collection[int] = ()) -> Integers:
    """For each row, the first one that it is a copy of, target included, or else itself.

    A copy may have been given a serial number or a name of its own, so those features, and the `texts`, may differ.
    """
    originals = _exact_originals(examples)
    others = np.setdiff1d(np.arange(examples.n_features), [*texts, *_serial_numbers(examples)])
    if not 0 < len(others) < examples.n_features:
        return originals
    unnamed = replace(examples, matrix=examples.matrix[:, others], categories=examples.categories[others])
    return np.minimum(originals, _exact_originals(unnamed))


def _serial_numbers(examples: Examples) -> list[int]:
    def is_serial(values: Floats) -> bool:
        is_crowded = float(np.ptp(values)) < len(values) ** 2 / 2 / FEWEST_CLASHES
        return is_crowded and len(np.unique(values)) == len(values)

    head = np.sort(examples.matrix[:HEAD_ROWS], axis=0)
    are_whole = ((head == np.floor(head)) & (np.abs(head) < 2**53)).all(axis=0)
    likely = are_whole & (head[1:] > head[:-1]).all(axis=0) & (examples.categories == 0)
    return [feature for feature in np.flatnonzero(likely).tolist() if is_serial(examples.matrix[:, feature])]


def _exact_originals(examples: Examples) -> Integers:
    features, rows = _hashes(examples), np.arange(len(examples))
    records = _with_target(features, examples)
    if np.diff(np.sort(records)).all():
        return rows
    _, first, sets, sizes = np.unique(records, return_index=True, return_inverse=True, return_counts=True)
    if len(first) < min(FEWEST_RECORDS, len(rows) / 3):
        return rows
    cells = numbered(features[first])
    # A class, or a value that the categories fix, follows from the features: that it repeats with them says nothing.
    is_lookup = examples.categories.all() and cells.max() + 1 == len(first)
    expected = _expected_repeats(examples, first, with_target=not (examples.n_classes or is_lookup))
    # Rows with these features and another target show that the features are common.
    if examples.n_classes:
        classes, seen = examples.target[first].astype(np.int64) + 1, np.bincount(cells, sizes)[cells] - sizes - 1
    else:
        classes, seen = np.zeros(len(first), np.int64), (np.bincount(cells)[cells] - 1) / VALUES_PER_CELL
    copied = _are_too_many(sizes, np.maximum(expected, seen), classes) | _are_resampled(sizes, expected, classes)
    return np.where(copied[sets], first[sets], rows)


def count_shared(learnt: Examples, others: Examples) -> int:
    """How many of the others equal a learnt row, target included, that is too unusual to come up twice by chance."""
    known, asked = (_with_target(_hashes(each), each) for each in (learnt, others))
    records, first = np.unique(known, return_index=True)
    if not np.isin(asked, records).any():
        return 0
    return int(np.isin(asked, records[_expected_repeats(learnt, first, with_target=True) < UNLIKELY]).sum())


def numbered(values: np.ndarray) -> Integers:
    """Each value's rank among the distinct ones."""
    return np.unique(values, return_inverse=True)[1]


def _are_too_many(sizes: Integers, expected: Floats, classes: Integers) -> Flags:
    """Whether chance fails to explain each set of equal rows: by its size, or as one of many that should be single."""
    is_rare = expected < 1
    repeated = np.bincount(classes, is_rare & (sizes > 1))
    by_chance = np.bincount(classes, is_rare * _chance_of_one_more(expected))
    is_one_of_many = is_rare & (repeated > 1.5 * by_chance + 3)[classes]
    return is_one_of_many | (_chance_of_one_more(LEEWAY * expected) ** (sizes - 1) < UNLIKELY)


def _chance_of_one_more(expected: Floats) -> Floats:
    """Geometric, not Poisson: `expected` is only a rough guess."""
    return expected / (1 + expected)


def _are_resampled(sizes: Integers, expected: Floats, classes: Integers) -> Flags:
    """Whether each set is of an oversampled class or a repeated table, which shows even where chance repeats rows."""
    # A set that occurs at all has expected / (1 − exp(−expected)) rows on average.
    excess = sizes * -np.expm1(-expected.clip(min=UNLIKELY)) / expected.clip(min=UNLIKELY)
    n_sets = np.bincount(classes)
    usual = np.bincount(classes, np.log(excess)) / n_sets.clip(min=1)
    if np.gcd.reduce(sizes) > 1:
        return np.full(len(sizes), np.median(excess) > NOTABLE_EXCESS)
    # A wrong guess of `expected` would inflate the class with the most distinct rows too.
    is_oversampled = (usual > np.log(NOTABLE_EXCESS)) & (usual > usual[n_sets.argmax()] + np.log(2))
    return (is_oversampled & (n_sets >= FEWEST_RECORDS))[classes]


def _expected_repeats(examples: Examples, distinct: Integers, with_target: bool) -> Floats:
    """For each distinct row, in no particular order, how many like it a table of this size would hold by chance."""
    expected = np.full(len(distinct), float(len(examples)))
    columns = [*examples.matrix.T, *([examples.target] if with_target else [])]
    contexts: Integers = np.zeros(len(distinct[:ROWS_SAMPLED]), np.int64)
    for codes in map(numbered, columns):
        shares = np.bincount(codes) / len(codes)
        sampled = codes[distinct[:ROWS_SAMPLED]]
        finer = numbered(contexts * len(shares) + sampled)
        implied = _implied_share(sampled, contexts, finer)
        expected *= implied + (1 - implied) * shares[codes[distinct]]
        contexts = finer
        if (LEEWAY * expected < UNLIKELY).all():
            break
    return expected


def _implied_share(codes: Integers, contexts: Integers, finer: Integers) -> float:
    """How far a column follows from those before it, as a state does from the town: from 0 to 1.

    It is Cohen's kappa over the pairs of rows that agree so far, and so share a context.
    """
    agreeing = _count_pairs(contexts)
    by_chance = _count_pairs(codes) / max(len(codes) * (len(codes) - 1) / 2, 1)
    if agreeing < FEWEST_PAIRS or by_chance == 1:
        return 0.0
    return max((_count_pairs(finer) / agreeing - by_chance) / (1 - by_chance), 0.0)


def _count_pairs(codes: Integers) -> int:
    counts = np.bincount(codes)
    return int((counts * (counts - 1)).sum() // 2)


def _hashes(examples: Examples) -> Integers:
    blocks = (examples.matrix[rows] for rows in row_blocks(len(examples), examples.n_features))
    return np.concatenate([pl.from_numpy(block, orient="row").hash_rows().to_numpy() for block in blocks])


def _with_target(hashes: Integers, examples: Examples) -> Integers:
    return hashes ^ examples.target.astype(np.float64).view(np.uint64)
