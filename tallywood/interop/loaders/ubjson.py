"""Universal Binary JSON, as XGBoost writes it. Its lists of numbers become NumPy arrays without being copied."""

from struct import Struct
from typing import Any

import numpy as np

# Each number's marker in UBJSON, then in `struct` and NumPy.
NUMBERS = {ord(marker): Struct(">" + code) for marker, code in zip("iUIlLdD", "bBhiqfd", strict=True)}
CONSTANTS = {ord("Z"): None, ord("T"): True, ord("F"): False}
STRING, LIST, OBJECT, TYPE, COUNT = b"S[{$#"


def decode(content: bytes) -> Any:
    return _Reader(content).value()


class _Reader:
    def __init__(self, content: bytes) -> None:
        self.content, self.at = content, 0

    def value(self) -> Any:
        marker = self.content[self.at]
        self.at += 1
        if number := NUMBERS.get(marker):
            return number.unpack_from(self.content, self._advance(number.size))[0]
        if marker == STRING:
            return self._text()
        if marker == LIST:
            return self._list()
        if marker == OBJECT:
            fields = {}
            while not self._skips(ord("}")):
                name = self._text()
                fields[name] = self.value()
            return fields
        if marker not in CONSTANTS:
            raise ValueError(f"byte {self.at:,} starts no value")
        return CONSTANTS[marker]

    def _list(self) -> Any:
        if self._skips(TYPE):
            number = NUMBERS[self.content[self._advance(2)]]  # The type, and the marker of the count.
            count = self._count()
            return np.frombuffer(self.content, number.format, count, self._advance(count * number.size))
        if self._skips(COUNT):
            return [self.value() for _ in range(self._count())]
        items = []
        while not self._skips(ord("]")):
            items.append(self.value())
        return items

    def _text(self) -> str:
        start = self._advance(self._count())
        return self.content[start : self.at].decode()

    def _count(self) -> int:
        count = self.value()
        if type(count) is not int or count < 0:
            raise ValueError(f"the length before byte {self.at:,} is no count")
        return count

    def _skips(self, marker: int) -> bool:
        is_next = self.content[self.at] == marker
        self.at += is_next
        return is_next

    def _advance(self, size: int) -> int:
        """Gives where it was."""
        self.at += size
        if self.at > len(self.content):
            raise ValueError("it ends too soon")
        return self.at - size
