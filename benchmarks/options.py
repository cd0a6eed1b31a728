"""What the command line chose."""

from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path


@dataclass(frozen=True)
class Options:
    folder: Path | None
    cases: list[str]
    data: list[str]
    rows: int | None
    trees: int | None
    full: bool
    threads: int
    folds: int
    repeats: int
    large_repeats: int
    mlserver: Path | None
    seconds: int
    minutes: float

    def chosen(self, names: Iterable[str]) -> list[str]:
        """The cases among these that were asked for."""
        return [name for name in names if any(fnmatchcase(name, pattern) for pattern in self.cases or ["*"])]
