"""Comparing a new version with the served one: what to read for it, and the work, which a child process does."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl
from sqlalchemy import select
from sqlalchemy.orm import Session

from tallywood.analysis.evaluation import read_labelled
from tallywood.ensemble.model import Model
from tallywood.promotion.fingerprints import remember
from tallywood.promotion.unseen import Contender
from tallywood.promotion.verdict import Tables, Verdict, judge
from tallywood.tables.cells import Cells

from ..config import Settings
from ..models import DatasetRow, VersionRow
from ..storage import FINGERPRINTS_FILE, MODEL_FILE, Artifacts
from . import datasets, registry, snapshots


@dataclass(frozen=True)
class Stored:
    """A version's files."""

    folder: str
    metrics: dict[str, Any] = field(compare=False)
    has_fingerprints: bool
    has_own_predictions: bool
    """Whether it has out-of-sample predictions for rows of its own dataset."""


@dataclass(frozen=True)
class Review:
    new: Stored
    served: Stored
    tables: dict[str, dict[str, Any]]
    """Datasets, under the names of the fields of `Tables`."""


def plan(session: Session, new: VersionRow, served: VersionRow) -> Review:
    ours, theirs = _stored(new), _stored(served)
    tables = {
        "validation": _named(session, new.summary.get("validation_dataset")),
        "earlier_validation": _named(session, _last_trained(session, served).get("validation_dataset")),
    }
    if new.summary.get("updated_from"):
        # An update's metrics and predictions are those of its predecessor, whose rows it has learnt too.
        ours = replace(ours, metrics={}, has_own_predictions=False)
    else:
        tables["training"] = _trained_on(session, new)
        if theirs.has_fingerprints or not served.summary.get("updated_from"):
            tables["earlier_training"] = _trained_on(session, served)
    return Review(ours, theirs, {role: datasets.as_input(dataset) for role, dataset in tables.items() if dataset})


def carry_out(review: Review, scratch: Path, settings: Settings) -> Verdict:
    artifacts = Artifacts(settings)
    read = partial(snapshots.read_input, scratch=scratch, settings=settings)

    def load(stored: Stored) -> Contender:
        file = partial(artifacts.local_path, stored.folder, scratch=scratch)
        return Contender(
            Model.load(file(MODEL_FILE)),
            stored.metrics,
            pl.read_parquet(file(FINGERPRINTS_FILE), glob=False) if stored.has_fingerprints else None,
            pl.read_parquet(file("out_of_sample.parquet"), glob=False) if stored.has_own_predictions else None,
        )

    readers: dict[str, Callable[[], Cells]] = {role: partial(read, table) for role, table in review.tables.items()}
    new, served = load(review.new), load(review.served)
    if served.fingerprints is None and "earlier_training" in readers:  # Release 0.1.0 kept none.
        model = served.model
        learnt = read_labelled(model.schema, model.target, model.weight_column, readers["earlier_training"]())
        served = replace(served, fingerprints=remember(learnt, model.target, served.out_of_sample))
    if review.tables.get("earlier_training") == review.tables.get("training") and new.out_of_sample is not None:
        readers.pop("earlier_training", None)
    return judge(new, served, Tables(**readers), settings.threads)


def _stored(version: VersionRow) -> Stored:
    metrics, details = registry.summary_of(version).metrics or {}, version.details
    has_own = "out_of_sample" in details.get("predictions", []) and metrics["method"] != "validation_dataset"
    return Stored(str(version.folder), metrics, details.get("has_fingerprints", False), has_own)


def _named(session: Session, name: str | None) -> DatasetRow | None:
    return session.get(DatasetRow, name) if name else None


def _trained_on(session: Session, version: VersionRow) -> DatasetRow | None:
    """The same file will do under another name, as after it was deleted and uploaded again."""
    same = select(DatasetRow).filter_by(sha256=version.summary.get("dataset_hash"))
    own_name_first = same.order_by(DatasetRow.name != version.summary.get("dataset"), DatasetRow.name)
    return session.scalar(own_name_first.limit(1))


def _last_trained(session: Session, version: VersionRow) -> dict[str, Any]:
    """The summary of the version itself or, for an update, of the one that the updates began with."""
    up_to = select(VersionRow.summary).where(VersionRow.model == version.model, VersionRow.number <= version.number)
    summaries = session.scalars(up_to.where(VersionRow.folder.is_not(None)).order_by(VersionRow.number.desc()))
    return next((summary for summary in summaries if not summary.get("updated_from")), {})
