"""Noticing a column that gives the target away."""

import numpy as np

from tallywood.arrays import Integers
from tallywood.tables.examples import Examples

_SAMPLE = 1000
# With fewer changes than this expected by chance, seeing none proves little.
_ENOUGH_CHANGES = 15
_LEAK = 0.015


def leaking_features(examples: Examples) -> list[int]:
    """Features in whose order the target hardly changes between neighbours, against a random order."""
    rows = _sample(examples)
    target = examples.target[rows]
    values, codes, counts = np.unique(target, return_inverse=True, return_counts=True)
    if examples.n_classes:
        by_chance, unavoidable = len(rows) * (1 - ((counts / len(rows)) ** 2).sum()), len(values) - 1.0
    else:
        target = (counts.cumsum() - counts / 2)[codes] / len(rows)
        by_chance, unavoidable = np.abs(np.diff(target)).sum(), float(np.ptp(target))
    if by_chance - unavoidable < _ENOUGH_CHANGES:
        return []

    leaking = []
    for feature, column in enumerate(examples.matrix[rows].T):
        steps = np.abs(np.diff(target[np.argsort(column, kind="stable")]))
        changes = np.count_nonzero(steps) if examples.n_classes else steps.sum()
        if changes - unavoidable <= _LEAK * (by_chance - unavoidable):
            leaking.append(feature)
    return leaking


def _sample(examples: Examples) -> Integers:
    """Rows in random order, with the classes as even as they can be so that a rare one counts."""
    random = np.random.default_rng(0)
    rows = random.choice(len(examples), min(len(examples), 20 * _SAMPLE), replace=False)
    if not examples.n_classes or len(rows) <= _SAMPLE:
        return rows[:_SAMPLE]
    classes = examples.target[rows].astype(np.intp)
    share = _SAMPLE / examples.n_classes / np.bincount(classes)[classes]
    return rows[random.random(len(rows)) < share]
