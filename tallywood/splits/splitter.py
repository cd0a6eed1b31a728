"""Which rows to hold out, so that a score says how the model will do on new ones."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

import numpy as np

from tallywood.arrays import Integers
from tallywood.run import Run
from tallywood.splits.copies import find_originals
from tallywood.tables.examples import Examples
from tallywood.tables.messages import counted

Method = Literal["cross_validation", "holdout"]
Result = TypeVar("Result")

FOLDS = 5
MOST_ROWS_CROSS_VALIDATED = 10_000
MOST_ROWS_HELD_OUT = 100_000


@dataclass(frozen=True, eq=False)
class Fold:
    train: Integers
    test: Integers


@dataclass(frozen=True, eq=False)
class Split:
    method: Method
    folds: list[Fold]
    """None at all if the rows are one unit."""
    description: str


@dataclass(frozen=True, eq=False)
class Splitter:
    examples: Examples
    units: Integers
    """Per row, from 0. Rows of one unit always stay on one side."""
    forward: bool
    """Whether units are numbered by time, so that the later ones are held out."""
    description: str
    """What is held out, in words."""

    @classmethod
    def of(cls, examples: Examples) -> "Splitter":
        groups, times = examples.groups, examples.times
        units = _numbered(find_originals(examples))
        copies = len(units) - int(units.max()) - 1
        kept = f"; {counted(copies, 'copied row')} kept on the original's side" if copies else ""
        if groups is not None:
            units = _joined(units, _numbered(groups))
        what = "rows" if groups is None else "groups"
        if times is not None:
            # A row with no date is never among the latest. A group is as old as its first dated row.
            starts = np.full(units.max() + 1, np.nan)
            np.fmin.at(starts, units, times)
            by_time = _numbered(np.nan_to_num(starts, nan=-np.inf))
            if by_time.any():
                # Rows of one instant stay together, but groups that merely began together need not.
                ranks = by_time if groups is None else by_time.argsort(kind="stable").argsort()
                return cls(examples, ranks[units], True, f"the latest {what}{kept}")
        return cls(examples, units, False, f"random {what}{kept}")

    @property
    def n_units(self) -> int:
        return int(self.units.max()) + 1

    def split(self, method: Method | Literal["auto"], random: np.random.Generator, folds: int = FOLDS) -> Split:
        if method == "auto":
            small = len(self.examples) <= MOST_ROWS_CROSS_VALIDATED
            method = "cross_validation" if small and not self.forward else "holdout"
        return Split(method, self._folds(method, random, folds), self.description)

    def _folds(self, method: Method, random: np.random.Generator, folds: int) -> list[Fold]:
        if self.n_units < 2:
            return []
        if method == "holdout":
            parts = self._parts(max(folds, len(self.examples) // MOST_ROWS_HELD_OUT), random)
            tested = [parts.max()]
        else:
            # Going forward, the first part has no past to learn from and is never tested.
            parts = self._parts(folds + self.forward, random)
            tested = list(range(self.forward, parts.max() + 1))
        return [
            Fold(np.flatnonzero(parts < part if self.forward else parts != part), np.flatnonzero(parts == part))
            for part in tested
        ]

    def _parts(self, count: int, random: np.random.Generator) -> Integers:
        """Each row's part, from 0: two or more of them, and at most `count`."""
        if self.forward:
            sizes = np.bincount(self.units)
            middles = np.cumsum(sizes) - sizes / 2
            return _numbered((middles * count / len(self.units)).astype(np.int64))[self.units]
        order = random.permutation(self.n_units)
        if self.examples.n_classes:
            # Dealt out class by class, every part gets its share of each.
            classes = np.empty(self.n_units)
            classes[self.units] = self.examples.target
            order = order[np.argsort(classes[order], kind="stable")]
        parts = np.empty(self.n_units, np.int64)
        parts[order] = np.arange(self.n_units) % count
        return parts[self.units]


def on_folds(
    work: Callable[[Examples, Examples, Run], Result], examples: Examples, folds: Sequence[Fold], run: Run
) -> list[Result]:
    """Each fold's `work(learnt, unseen, run)`. Several folds run side by side, and share out the threads."""
    if len(folds) == 1:
        return [work(examples.take(folds[0].train), examples.take(folds[0].test), run)]
    finished: list[int] = []

    def on_fold(place: int) -> Result:
        # Fresh random numbers in each fold: one lucky seed, repeated, would look like a better method.
        seed, threads = int(run.random(place).integers(2**62)), max(1, run.threads // len(folds))
        # Progress counts whole folds, but a fold reports it all along: that is where a cancelled run ends.
        share = Run(seed, threads, lambda _: run.progress(len(finished) / len(folds)))
        result = work(examples.take(folds[place].train), examples.take(folds[place].test), share)
        finished.append(place)
        return result

    return run.map(on_fold, range(len(folds)))


def tested_rows(folds: Sequence[Fold]) -> Integers:
    """In the order of `on_folds`."""
    return np.concatenate([fold.test for fold in folds])


def _joined(first: Integers, second: Integers) -> Integers:
    """Units such that rows that share a unit in either numbering share one here."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    size = 2 * len(first)
    links = coo_array((np.ones(len(first)), (first, second + len(first))), shape=(size, size))
    return _numbered(connected_components(links, directed=False)[1][first])


def _numbered(values: np.ndarray) -> Integers:
    return np.unique(values, return_inverse=True)[1]
