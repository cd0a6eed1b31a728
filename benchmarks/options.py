"""What the command line chose."""

from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from tallywood.run import available_threads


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
    environments: dict[str, Path]
    """Of the peers that need their own, by package."""
    seconds: int
    minutes: float

    @property
    def is_trial(self) -> bool:
        """Figures from other data, less of it or fewer threads must not pass for the page's."""
        return bool(not self.folder or self.data or self.rows or self.trees or self.threads != available_threads())

    def chosen(self, names: Iterable[str]) -> list[str]:
        """The cases among these that were asked for."""
        return [name for name in names if any(fnmatchcase(name, pattern) for pattern in self.cases or ["*"])]

    def capped(self, rows: int) -> int:
        return min(rows, self.rows or rows)
