"""Markdown, printed row by row as it is measured."""

import platform
from collections.abc import Iterable, Sequence
from importlib import metadata
from pathlib import Path
from statistics import fmean, geometric_mean
from typing import NamedTuple

import psutil

from benchmarks.measure import Quality, Result
from tallywood.run import available_threads

LIBRARIES = "tallywood numba numpy polars scikit-learn scikit-learn-intelex lightgbm xgboost xgboost-cpu ydf river"
LIBRARIES += " onnxruntime shap"


def say(text: str) -> None:
    print(f"\n{text}", flush=True)


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def table(title: str, note: str, columns: Sequence[str]) -> None:
    say(f"### {title}\n\n{note}\n")
    row(*columns)
    row(*["---"] * len(columns))


def machine() -> None:
    cpus = Path("/proc/cpuinfo")
    lines = cpus.read_text().splitlines() if cpus.exists() else []
    cpu = next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), platform.machine())
    memory = psutil.virtual_memory().total / 2**30
    say(
        f"{cpu}, {available_threads()} cores, {memory:.0f} GiB, {platform.system()}, load {psutil.getloadavg()[0]:.1f}."
    )
    found = [each for name in LIBRARIES.split() for each in metadata.distributions(name=name)]
    versions = {each.name: each.version for each in found}
    say(f"Python {platform.python_version()}, {', '.join(map(' '.join, versions.items()))}.")


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def duration(seconds: float) -> str:
    return f"{figure(seconds)} s" if seconds >= 1 else f"{figure(seconds * 1000)} ms"


def quality(score: Quality) -> str:
    return f"{score.accuracy:.2f}%" if score.rmse is None else f"RMSE {figure(score.rmse)}"


def ratios(by_data: dict[str, float]) -> str:
    worst = min(by_data, key=by_data.__getitem__)
    return f"geometric mean **{geometric_mean(by_data.values()):.2f}×**, worst {by_data[worst]:.2f}× ({worst})"


def gaps(pairs: dict[str, tuple[Quality, Quality]]) -> str:
    """Tallywood's quality against a peer's: the mean and the worst of each measure."""
    points = {name: ours.accuracy - peer.accuracy for name, (ours, peer) in pairs.items() if ours.rmse is None}
    errors = {name: ours.rmse / peer.rmse for name, (ours, peer) in pairs.items() if ours.rmse and peer.rmse}
    parts = []
    if points:
        worst = min(points, key=points.__getitem__)
        parts.append(f"accuracy {fmean(points.values()):+.2f} points (worst {points[worst]:+.2f}, {worst})")
        losses = [fmean(pairs[name][side].log_loss for name in points) for side in (0, 1)]
        parts.append("mean log loss {:.3f} against {:.3f}".format(*losses))
    if errors:
        worst = max(errors, key=errors.__getitem__)
        parts.append(f"RMSE {geometric_mean(errors.values()) - 1:+.1%} (worst {errors[worst] - 1:+.1%}, {worst})")
    return ", ".join(parts)


class Lap(NamedTuple):
    """One data set's results. A peer without one has the reason in its place."""

    data: str
    ours: Result
    peers: Sequence[Result | str]

    @property
    def fastest(self) -> Result | None:
        return min((peer for peer in self.peers if isinstance(peer, Result)), key=lambda r: r.seconds, default=None)


def speeds(title: str, note: str, names: Sequence[str], laps: Iterable[Lap]) -> None:
    table(title, note, ["data", *names, "fastest peer ÷ Tallywood"])
    leads, pairs = {}, {}
    for lap in laps:
        if peer := lap.fastest:
            leads[lap.data] = peer.seconds / lap.ours.seconds
            pairs[lap.data] = lap.ours.quality, peer.quality
        results = [lap.ours, *lap.peers]
        cells = [r if isinstance(r, str) else f"{duration(r.seconds)} ({quality(r.quality)})" for r in results]
        row(lap.data, *cells, f"{leads[lap.data]:.2f}×" if peer else "no peer")
    if leads:
        say(f"{title}, against the fastest peer: {ratios(leads)}; {gaps(pairs)}.")
