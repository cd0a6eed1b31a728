"""What the command line chose."""

from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple


class Plan(NamedTuple):
    """Of a cross-validation."""

    repeats: int
    folds: int

    def __str__(self) -> str:
        return f"{self.repeats} × {self.folds}"


@dataclass(frozen=True)
class Options:
    folder: Path | None
    cases: list[str]
    data: list[str]
    rows: int | None
    trees: int | None
    full: bool
    threads: int
    plan: Plan
    large_plan: Plan
    mlserver: Path | None
    seconds: int
    minutes: float

    def chosen(self, names: Iterable[str]) -> list[str]:
        """The cases among these that were asked for."""
        return [name for name in names if any(fnmatchcase(name, pattern) for pattern in self.cases or ["*"])]
