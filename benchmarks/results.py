"""What a case measures, and the folder that keeps it from run to run."""

import platform
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path
from typing import Literal

import msgspec
import psutil
from msgspec import Struct

from tallywood.run import available_threads

LIBRARIES = "tallywood numba numpy polars pandas scikit-learn scikit-learn-intelex lightgbm xgboost xgboost-cpu ydf"
LIBRARIES += " river onnxruntime shap tl2cgen"

Unit = Literal["seconds", "seconds a request", "bytes", "count"]


class Quality(Struct):
    """On held-out rows: accuracy in percent and log loss for classes, or else RMSE."""

    accuracy: float = 0
    log_loss: float = 0
    rmse: float | None = None


class Score(Struct):
    cost: float
    quality: Quality | None = None


class Figure(Struct):
    """Tallywood's cost for one piece of work, beside that of others."""

    work: str
    variant: str
    """The data set, the interface or whatever else varies."""
    ours: Score
    others: dict[str, Score | str] = {}
    """One that did not take part has the reason in place of a score."""
    is_floor: bool = False
    """The others do only a part of the work, so they are a yardstick and no rival."""
    unit: Unit = "seconds"
    setting: str = ""

    @property
    def scores(self) -> dict[str, Score]:
        return {name: score for name, score in self.others.items() if isinstance(score, Score)}

    @property
    def fastest(self) -> str:
        return min(self.scores, key=lambda name: self.scores[name].cost)

    @property
    def theirs(self) -> Score:
        return self.scores[self.fastest]

    @property
    def lead(self) -> float:
        return self.theirs.cost / self.ours.cost


class Result(Struct):
    """Of one case."""

    suite: str
    case: str
    machine: str
    versions: list[str]
    figures: list[Figure] = []
    failure: str = ""

    def save(self, folder: Path) -> None:
        (folder / self.suite).mkdir(parents=True, exist_ok=True)
        (folder / self.suite / f"{self.case}.json").write_bytes(msgspec.json.encode(self))


def saved(folder: Path, cases: Iterable[tuple[str, str]]) -> list[Result]:
    """The latest result of each suite's case that has one."""
    paths = [folder / suite / f"{case}.json" for suite, case in cases]
    return [msgspec.json.decode(path.read_bytes(), type=Result) for path in paths if path.exists()]


def machine() -> str:
    cpus = Path("/proc/cpuinfo")
    lines = cpus.read_text().splitlines() if cpus.exists() else []
    cpu = next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), platform.machine())
    return f"{cpu}, {available_threads()} cores, {psutil.virtual_memory().total / 2**30:.0f} GiB, {platform.system()}"


def versions(environments: dict[str, Path]) -> list[str]:
    """`environments` are those of the peers that need their own, by package."""
    found = [each for name in LIBRARIES.split() for each in metadata.distributions(name=name)]
    for name, environment in environments.items():
        found += metadata.distributions(name=name, path=list(map(str, environment.glob("lib/*/site-packages"))))
    return [f"Python {platform.python_version()}", *dict.fromkeys(f"{each.name} {each.version}" for each in found)]
