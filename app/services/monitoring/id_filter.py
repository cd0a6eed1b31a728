"""A Bloom filter of ids. All of an id's bits lie in one 64-bit word, so a lookup reads eight bytes of each filter."""

import zlib
from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

WORD = np.dtype("<u8")
IDS_PER_WORD = 3
BITS_PER_ID = 6
"""With these, about one absent id in 500 is let through."""
GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


class Probes(NamedTuple):
    """For each id, what picks its word, and its bits in that word. Stored filters depend on every step here."""

    places: NDArray[np.uint64]
    bits: NDArray[np.uint64]

    @classmethod
    def of(cls, ids: Iterable[str]) -> Self:
        mixed = np.array([zlib.crc32(each.encode()) for each in ids], np.uint64) * GOLDEN_RATIO
        places = mixed >> np.uint64(33)
        mixed = (mixed ^ places) * GOLDEN_RATIO
        bits = [np.uint64(1) << (mixed >> (58 - 6 * step) & 63) for step in range(BITS_PER_ID)]
        return cls(places, np.bitwise_or.reduce(bits))

    def as_filter(self) -> bytes:
        words = np.zeros(len(self.places) // IDS_PER_WORD + 1, WORD)
        np.bitwise_or.at(words, self.places % len(words), self.bits)
        return words.tobytes()

    def may_be_in(self, id_filter: bytes) -> NDArray[np.bool_]:
        """For one id, its own word will do as the filter."""
        words = np.frombuffer(id_filter, WORD)
        return words[self.places % len(words)] & self.bits == self.bits
