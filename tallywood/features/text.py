"""A column of text as the target that its wording suggests: ridge regression on the TF-IDF of its terms."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

from tallywood.arrays import Floats, Integers
from tallywood.engine.text import HASH_BITS, hash_terms, sum_term_rows
from tallywood.splits.splitter import Fold
from tallywood.tables.encoding.readers import ModelColumn
from tallywood.tables.encoding.schema import Encoding, FeaturePart

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MOST_CHARACTERS = 10_000
"""Only the start of a longer text is read."""
MOST_TERMS = 100_000
PENALTY = 1.0
STEPS = 10
"""Of conjugate gradients. More would change the scores by less than the trees can tell."""


@dataclass(frozen=True, eq=False)
class TextScores(Encoding):
    terms: NDArray[np.int32]
    """Hashes: no word can be read from a model."""
    table: NDArray[np.float32]
    """For each term, its IDF times each score's coefficient, then its squared IDF."""
    prior: Floats
    unit: float

    @cached_property
    def parts(self) -> list[FeaturePart]:
        return self.per_target("score")

    @cached_property
    def _row_of_term(self) -> Integers:
        return _positions(self.terms)

    def encode(self, values: Floats, texts: Sequence[str]) -> Floats:
        sums = sum_term_rows(*_terms_of(texts), self._row_of_term, self.table)
        return self.prior + self.unit * sums[:, :-1] / np.sqrt(np.maximum(sums[:, -1:], 1))

    def check(self, column: ModelColumn) -> None:
        fits = self.table.shape == (len(self.terms), len(self.parts) + 1) and self.prior.shape == (len(self.parts),)
        is_finite = np.isfinite(self.table).all() and np.isfinite([*self.prior, self.unit]).all()
        if column.type != "text" or not fits or not is_finite or np.any(self.terms >> HASH_BITS):
            raise ValueError("a text's scores do not fit it")


@dataclass(frozen=True, eq=False)
class TextSource:
    """Learns `TextScores`. A row is known by its text's place among the distinct ones."""

    column: int
    classes: tuple[str, ...]
    texts: Sequence[str]
    terms: NDArray[np.int32]
    idf: NDArray[np.float32]
    tf_idf: "csr_array"
    """Texts × terms. It owes nothing to the target, so every fold shares it."""

    @classmethod
    def of(cls, column: int, classes: tuple[str, ...], texts: Sequence[str], repeats: Integers) -> Self:
        from scipy.sparse import csr_array

        found, starts = _terms_of(texts)
        owners = np.repeat(np.arange(len(texts), dtype=np.int32), np.diff(starts))
        counts = np.bincount(found, repeats[owners])
        terms = np.flatnonzero(counts > 1).astype(np.int32)
        terms = np.sort(terms[np.argsort(-counts[terms], kind="stable")[:MOST_TERMS]])
        idf = (1 + np.log1p(repeats.sum() / counts[terms])).astype(np.float32)

        places = _positions(terms)[found]
        owners, places = owners[places >= 0], places[places >= 0]
        norms = np.sqrt(np.bincount(owners, idf[places] ** 2, len(texts))).astype(np.float32)
        starts = owners.searchsorted(np.arange(len(texts) + 1, dtype=np.int32))
        tf_idf = csr_array((idf[places] / norms[owners], places, starts), shape=(len(texts), len(terms)))
        return cls(column, classes, texts, terms, idf, tf_idf)

    def fit(self, codes: Integers, targets: Floats, weights: Floats, folds: list[Fold]) -> tuple[Encoding, Floats]:
        """The encoding from all rows, and each row's scores from the rows that its fold learns from."""
        rows, prior = self.tf_idf[codes], np.average(targets, axis=0, weights=weights)
        unit = float(np.abs(targets - prior).max()) or 1.0
        learnt = np.zeros((len(codes), len(folds) + 1), np.float32)
        for place, train in enumerate([*(fold.train for fold in folds), np.arange(len(codes))]):
            learnt[train, place] = weights[train]

        features, table = np.full(targets.shape, np.nan), np.tile(self.idf[:, None] ** 2, len(prior) + 1)
        for output, target in enumerate((targets - prior).T / unit):
            centres = np.einsum("r,rf->f", target, learnt) / learnt.sum(axis=0, dtype=np.float64)
            coefficients = _ridge(rows, (target[:, None] - centres).astype(np.float32), learnt)
            scores = prior[output] + unit * (rows @ coefficients).astype(np.float64)
            for place, fold in enumerate(folds):
                features[fold.test, output] = scores[fold.test, place]
            table[:, output] = self.idf * coefficients[:, -1]
        return TextScores(self.column, self.classes, self.terms, table, prior, unit), features

    def encode(self, encoding: Encoding, codes: Integers) -> Floats:
        return encoding.encode(np.empty(0), [self.texts[code] for code in codes])


def _terms_of(texts: Sequence[str]) -> tuple[Integers, Integers]:
    folded = [text[:MOST_CHARACTERS].casefold() for text in texts]
    chars = np.frombuffer(bytearray("".join(folded), "utf-32-le", "surrogatepass"), np.uint32)
    return hash_terms(chars, np.cumsum([0, *map(len, folded)], dtype=np.int64))


def _positions(terms: Integers) -> Integers:
    """For every possible hash, its place among the terms, or −1."""
    positions = np.full(1 << HASH_BITS, -1, np.int32)
    positions[terms] = np.arange(len(terms))
    return positions


def _ridge(rows: "csr_array", targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Terms × fits, each fit with its own column of targets and of weights. All share each pass over the rows."""

    def dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.maximum(np.einsum("tf,tf->f", first, second), np.float32(1e-30))

    residuals = rows.T @ (weights * targets)
    coefficients, direction, size = np.zeros_like(residuals), residuals.copy(), dot(residuals, residuals)
    for _ in range(STEPS):
        product = rows.T @ (weights * (rows @ direction)) + PENALTY * direction
        step = size / dot(direction, product)
        coefficients += step * direction
        residuals -= step * product
        size, previous = dot(residuals, residuals), size
        direction = residuals + size / previous * direction
    return coefficients
