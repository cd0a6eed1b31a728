"""Which rows to hold out, so that a score says how the model will do on new ones."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeVar

import numpy as np

from tallywood.arrays import Floats, Integers
from tallywood.metrics import Outcomes
from tallywood.run import Run
from tallywood.splits.copies import numbered, with_copies
from tallywood.tables.messages import counted
from tallywood.tables.preparing.examples import Examples

Method = Literal["cross_validation", "holdout"]
Result = TypeVar("Result")

FOLDS = 5
MOST_ROWS_CROSS_VALIDATED = 10_000
MOST_ROWS_HELD_OUT = 100_000
TIME_BLOCKS = 20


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
    """Keeps copies and groups on one side, and the future out of the past."""

    examples: Examples
    """With their copies marked, so that splitting any part of them again is cheap."""
    units: Integers
    """Per row, from 0. Rows of one unit always stay on one side."""
    forward: bool
    """Whether units are numbered by time, so that the later ones are held out."""
    description: str
    """What is held out, in words."""

    @classmethod
    def of(cls, examples: Examples) -> "Splitter":
        examples = with_copies(examples)
        groups, times = examples.groups, examples.times
        units = numbered(np.asarray(examples.copies))
        copies = len(units) - int(units.max()) - 1
        kept = f"; {counted(copies, 'copied row')} kept on the original's side" if copies else ""
        if groups is not None:
            units = _joined(units, numbered(groups))
        what = "rows" if groups is None else "groups"
        if times is not None:
            # A row with no date is never among the latest. A group is as old as its first dated row.
            starts = np.full(units.max() + 1, np.nan)
            np.fmin.at(starts, units, times)
            by_time = numbered(np.nan_to_num(starts, nan=-np.inf))
            if by_time.any():
                # Rows of one instant stay together, but groups that merely began together need not.
                ranks = by_time if groups is None else by_time.argsort(kind="stable").argsort()
                return cls(examples, ranks[units], True, f"the latest {what}{kept}")
        return cls(examples, units, False, f"random {what}{kept}")

    @property
    def n_units(self) -> int:
        return int(self.units.max()) + 1

    def split(self, method: Method | Literal["auto"], random: np.random.Generator, folds: int = FOLDS) -> Split:
        """The folds of an evaluation."""
        if method == "auto":
            small = len(self.examples) <= MOST_ROWS_CROSS_VALIDATED
            method = "cross_validation" if small and not self.forward else "holdout"
        if method == "cross_validation":
            return Split(method, self.folds(folds, random), self.description)
        fold = self.holdout(min(1 / folds, MOST_ROWS_HELD_OUT / len(self.examples)), random)
        return Split(method, [fold] if fold else [], self.description)

    def holdout(self, share: float, random: np.random.Generator) -> Fold | None:
        """Tests about this share of the rows, up to a half. None if the rows are one unit."""
        if self.n_units < 2:
            return None
        parts = self.parts(max(round(1 / share), 2), random)
        return self._fold(parts, parts.max())

    def folds(self, count: int, random: np.random.Generator) -> list[Fold]:
        """They test each row once. Going forward, the earliest rows have no past to learn from, and are not tested."""
        if self.n_units < 2:
            return []
        parts = self.parts(count + self.forward, random)
        return [self._fold(parts, part) for part in range(self.forward, parts.max() + 1)]

    def _fold(self, parts: Integers, part: int) -> Fold:
        return Fold(np.flatnonzero(parts < part if self.forward else parts != part), np.flatnonzero(parts == part))

    def parts(self, count: int, random: np.random.Generator) -> Integers:
        """Each row's part, from 0, and in the order of time if `forward`. Few or large units make under `count`."""
        if self.forward:
            sizes = np.bincount(self.units)
            middles = np.cumsum(sizes) - sizes / 2
            return numbered((middles * count / len(self.units)).astype(np.int64))[self.units]
        order = random.permutation(self.n_units)
        if self.examples.n_classes:
            # Dealt out class by class, every part gets its share of each.
            classes = np.empty(self.n_units)
            classes[self.units] = self.examples.target
            order = order[np.argsort(classes[order], kind="stable")]
        parts = np.empty(self.n_units, np.int64)
        parts[order] = np.arange(self.n_units) % count
        return parts[self.units]


def outcomes_of(unseen: Examples, predicted: Floats) -> Outcomes:
    """Ready for a paired test or an interval."""
    return Outcomes(unseen.target, predicted, unseen.weights, independent_units(unseen), exposure=unseen.exposure)


def independent_units(examples: Examples) -> Integers:
    """For `Outcomes.units`. Rows near in time err alike, so a long time line counts as a few stretches."""
    splitter = Splitter.of(examples)
    if splitter.forward and examples.groups is None and splitter.n_units >= TIME_BLOCKS:
        return splitter.parts(TIME_BLOCKS, np.random.default_rng(0))
    return Splitter.of(replace(splitter.examples, times=None)).units if splitter.forward else splitter.units


def on_folds(
    work: Callable[[Examples, Examples, Run], Result], examples: Examples, folds: Sequence[Fold], run: Run
) -> list[Result]:
    """Each fold's `work(learnt, unseen, run)`. Several folds run side by side, and share out the threads."""
    if len(folds) == 1:
        return [work(*examples.divide(folds[0].train, folds[0].test), run)]
    finished: list[int] = []

    def on_fold(place: int) -> Result:
        # Fresh random numbers in each fold: one lucky seed, repeated, would look like a better method.
        seed, threads = int(run.random(place).integers(2**62)), max(1, run.threads // len(folds))
        # Progress counts whole folds, but a fold reports it all along: that is where a cancelled run ends.
        share = Run(seed, threads, lambda _: run.progress(len(finished) / len(folds)))
        result = work(*examples.divide(folds[place].train, folds[place].test), share)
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
    return numbered(connected_components(links, directed=False)[1][first])
