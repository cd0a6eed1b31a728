"""How each version has done on the outcomes, in all and by day, and a challenger beside its champion."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time
from functools import cache
from itertools import accumulate
from typing import Any

import numpy as np
import polars as pl
from pydantic import BaseModel, Field

from tallywood.analysis.measures import defined
from tallywood.ensemble.model import Model
from tallywood.metrics import SIGNIFICANCE, Outcomes
from tallywood.metrics.significance import unpaired_p_value

from ...models import SegmentRow
from .. import registry
from ..backend import Backend
from ..directory import Trial
from . import outcomes, prediction_log, segments

MOST_OUTCOMES = 1_000_000
"""They are scored in an API process's memory."""
DECODED_AT_ONCE = 50_000
LABELLED = {
    "id": pl.String(),
    "time": segments.INSTANT,
    "version": pl.Int32(),
    "trial": pl.String(),
    "draw": pl.Int64(),
    "answer": pl.String(),
    "exposure": pl.Float64(),
    "actual": pl.String(),
}


class Scored(BaseModel):
    version: int
    rows: int = Field(description="Predictions that have an outcome.")
    metrics: dict[str, Any] | None = Field(description="As a version's own. Null with no rows, or once it is deleted.")


class VersionPerformance(Scored):
    predictions: int = Field(description="All that the log has, with an outcome or not.")


class Day(BaseModel):
    day: date = Field(description="When the predictions were made, in UTC.")
    versions: list[VersionPerformance]


class Contest(BaseModel):
    """Only on the requests that the alias shared out between the two."""

    alias: str
    is_running: bool
    champion: Scored
    challenger: Scored
    metric: str | None = Field(None, description="The champion's, by which both are judged.")
    difference: float | None = Field(None, description="The challenger's score less the champion's.")
    p_value: float | None = None
    better: int | None = Field(None, description="The version that is better by more than chance, if one is.")


class Performance(BaseModel):
    versions: list[VersionPerformance] = []
    days: list[Day] = []
    challengers: list[Contest] = []
    warnings: list[str] = []


@dataclass(frozen=True)
class _Gathered:
    traffic: dict[date, Counter[int]]
    """Predictions by day and version."""
    labelled: pl.DataFrame
    warnings: list[str]


def report(backend: Backend, name: str, since: date | None, model_of: Callable[[int], Model]) -> Performance:
    gathered = segments.retrying(lambda: _gather(backend, name, since))
    with backend.database.read() as session:
        known = registry.versions_of(session, name)
    judge = _Judge(cache(lambda number: model_of(number) if str(number) in known.by_reference else None))
    labelled, running = gathered.labelled, {str(trial) for trial in known.trials.values()}

    def by_version(traffic: Counter[int], entries: pl.DataFrame) -> list[VersionPerformance]:
        return [
            VersionPerformance(**vars(judge.score(number, entries)), predictions=count)
            for number, count in sorted(traffic.items())
        ]

    return Performance(
        versions=by_version(sum(gathered.traffic.values(), Counter()), labelled),
        days=[
            Day(day=day, versions=by_version(traffic, labelled.filter(pl.col("time").dt.date() == day)))
            for day, traffic in sorted(gathered.traffic.items())
        ],
        challengers=[
            judge.compare(trial, trial in running, labelled.filter(pl.col("trial") == trial))
            for trial in sorted({*running, *labelled["trial"].drop_nulls().unique()})
        ],
        warnings=gathered.warnings,
    )


def _gather(backend: Backend, name: str, first_day: date | None) -> _Gathered:
    with backend.database.read() as session:
        if (log := prediction_log.find(session, name)) is None:
            return _Gathered({}, pl.DataFrame(schema=LABELLED), [])
        cutoff = segments.cutoff(session, log)
        since = max(cutoff, datetime.combine(first_day or date.min, time(), UTC))
        told = session.scalars(segments.listing(log, "outcomes", since)).all()
    recent = _newest(told)
    actuals = outcomes.standing(backend.artifacts, [each.folder for each in told if each in recent], cutoff)
    with backend.database.read() as session:
        listed = session.scalars(query := segments.listing(log, "predictions", since)).all()
        wanted = set(segments.holding_any(session, query, actuals["id"]))

    traffic: dict[date, Counter[int]] = defaultdict(Counter)
    parts = [pl.DataFrame(schema=LABELLED)]
    for segment in listed:
        counts = {int(number): count for number, count in segment.versions.items()}
        if segment.folder in wanted or segment.first_at < since:
            entries = segments.read(backend.artifacts, segment.folder).filter(pl.col("time") >= since)
            counts = dict(entries["version"].value_counts().rows())
            labelled = outcomes.first_of(entries.join(actuals, "id", maintain_order="left"), "id", "version")
            parts.append(labelled.select(*LABELLED))
        traffic[segment.first_at.date()].update(counts)
    cut = f"Only the last {MOST_OUTCOMES:,} or so outcomes are scored. Ask for fewer days with `since`."
    return _Gathered(traffic, outcomes.first_of(pl.concat(parts), "id", "version"), [cut] * (len(recent) < len(told)))


def _newest(told: Iterable[SegmentRow]) -> set[SegmentRow]:
    ordered = sorted(told, key=lambda segment: segment.last_at, reverse=True)
    before = accumulate((segment.entries for segment in ordered), initial=0)
    return {segment for segment, count in zip(ordered, before, strict=False) if count < MOST_OUTCOMES}


@dataclass(frozen=True)
class _Judge:
    model_of: Callable[[int], Model | None]
    """None for a version that has been deleted."""

    def score(self, number: int, entries: pl.DataFrame) -> Scored:
        own = entries.filter(version=number)
        if own.is_empty() or (model := self.model_of(number)) is None:
            return Scored(version=number, rows=len(own), metrics=None)
        return Scored(version=number, rows=len(own), metrics=outcomes.metrics(model, _judged(model, own)))

    def compare(self, trial: str, is_running: bool, entries: pl.DataFrame) -> Contest:
        alias, *numbers = Trial.parse(trial)
        champion, challenger = (self.score(number, entries) for number in numbers)
        contest = Contest(alias=alias, is_running=is_running, champion=champion, challenger=challenger)
        old, new = map(self.model_of, numbers)
        if not (old and new and champion.rows and challenger.rows):
            return contest
        first, second = (
            # What was drawn for a side is a request or a routing key, so its rows are one piece of evidence.
            replace(_judged(model, own), units=own["draw"].to_numpy())
            for model, own in zip((old, new), (entries.filter(version=number) for number in numbers), strict=True)
        )
        contest.metric, contest.p_value = old.metric.name, unpaired_p_value(old.metric, first, second)
        contest.difference = defined(gap := old.metric.score(second) - old.metric.score(first))
        if contest.p_value < SIGNIFICANCE:
            contest.better = (champion if old.metric.sign * gap > 0 else challenger).version
        return contest


def _judged(model: Model, entries: pl.DataFrame) -> Outcomes:
    parts = [
        outcomes.judged(model.target.classes, outcomes.decoded(part["answer"]), outcomes.decoded(part["actual"]))
        for part in entries.iter_slices(DECODED_AT_ONCE)
    ]
    truth, predicted = np.concatenate([part.target for part in parts]), np.vstack([part.predicted for part in parts])
    labels = np.concatenate([part.labels for part in parts])
    return Outcomes(truth, predicted, np.ones(len(truth)), exposure=outcomes.exposures(entries), answers=labels)
