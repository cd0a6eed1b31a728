"""What really happened. Outcomes are stored as they come, known ids or not, and meet their predictions when read."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

import msgspec
import numpy as np
import polars as pl
from pydantic import BaseModel, Field
from sqlalchemy.orm import Session

from tallywood.analysis.measures import summarize
from tallywood.arrays import Floats
from tallywood.ensemble.model import Model
from tallywood.metrics import Outcomes
from tallywood.tables.cells import Cells
from tallywood.tables.encoding.readers import UNSEEN, CategoryReader
from tallywood.tables.encoding.schema import Label, label_key
from tallywood.tables.messages import counted, listed
from tallywood.tables.preparing.domains import check_target
from tallywood.tables.values.spelling import Spelling

from ...db import now
from ...storage import Artifacts
from .. import history
from ..backend import Backend
from . import prediction_log, segments

NO_OUTCOMES = pl.DataFrame(schema={"id": pl.String, "time": segments.INSTANT, "actual": pl.String})
"""`actual` is JSON. Its null withdraws an earlier outcome."""


class OutcomesReceived(BaseModel):
    received: int
    unknown: int = Field(description="How many of the ids are not in the log. They count if they appear there.")
    warnings: list[str]


def add(backend: Backend, name: str, model: Model, ids: pl.Series, actuals: Cells) -> OutcomesReceived:
    """`actuals` has one column, named as the target."""
    values, warnings = _read(model, actuals)
    with backend.database.read() as session:
        log, moment = prediction_log.require(session, name), now(session)
    texts = pl.Series([msgspec.json.encode(value).decode() for value in values], dtype=pl.String)
    entries = pl.DataFrame({"id": ids, "actual": texts}).unique("id", keep="last")
    entries = entries.select("id", time=pl.lit(moment, segments.INSTANT), actual="actual")

    def unknown_ids() -> pl.Series:
        with backend.database.read() as session:
            since = segments.cutoff(session, log)
            folders = segments.holding_any(session, segments.listing(log, "predictions", since), entries["id"])
        unknown = entries.select("id")
        for folder in folders:
            logged = segments.read(backend.artifacts, folder).filter(pl.col("time") >= since)
            unknown = unknown.join(logged, "id", how="anti")
        return unknown["id"].sort()

    def record(session: Session) -> None:
        history.record(session, "outcomes_added", name, new=len(entries))

    if len(unknown := segments.retrying(unknown_ids)):
        warnings.append(
            f"The log lacks {counted(len(unknown), 'id')}: {listed(unknown.to_list())}. Unless just answered, "
            "they are misspelt, expired, or from a time when the log was off."
        )
    segments.store(backend, log.id, "outcomes", entries, record)
    return OutcomesReceived(received=len(ids), unknown=len(unknown), warnings=warnings)


def _read(model: Model, actuals: Cells) -> tuple[list[Label | None], list[str]]:
    """As numbers, or as the model spells its classes. A class that it does not know stays as it was sent."""
    target = model.target
    encoded = target.encode_cells(actuals)
    check_target(model.loss, target.name, encoded)
    codes = encoded.tolist()
    if not target.classes:
        return [code if np.isfinite(code) else None for code in codes], []
    sent = actuals.column(target.name).to_list()
    values = [
        None if np.isnan(code) else cell if code == UNSEEN else target.classes[int(code)]
        for code, cell in zip(codes, sent, strict=True)
    ]
    if strangers := dict.fromkeys(cell for code, cell in zip(codes, sent, strict=True) if code == UNSEEN):
        return values, [f"The model has no class {listed(strangers)}, so those predictions count as wrong."]
    return values, []


def standing(artifacts: Artifacts, folders: Iterable[str], since: datetime) -> pl.DataFrame:
    """Each `id` with the last `actual` that these segments give it."""
    told = pl.concat([NO_OUTCOMES, *(segments.read(artifacts, folder) for folder in folders)])
    last = told.filter(pl.col("time") >= since).sort("time").unique("id", keep="last")
    return last.filter(pl.col("actual") != "null").select("id", "actual")


def first_of(entries: pl.DataFrame, *same: str) -> pl.DataFrame:
    """A retried request is one piece of evidence."""
    return entries.sort("time", maintain_order=True).unique(same, keep="first", maintain_order=True)


def decoded(texts: pl.Series) -> list[Any]:
    return [msgspec.json.decode(text) for text in texts]


def judged(classes: Sequence[Label], answers: Sequence[dict[str, Any]], actuals: Sequence[Label]) -> Outcomes:
    """Logged answers beside their outcomes. A class that an answer leaves out has no probability."""
    if classes:
        keys, reader = list(map(label_key, classes)), CategoryReader(classes, Spelling())
        truth = np.nan_to_num([reader.value(actual) for actual in actuals], nan=UNSEEN)
        predicted = [[answer["probabilities"].get(key, 0.0) for key in keys] for answer in answers]
        # Under a decision, the label that was given need not be the likeliest.
        labels = np.array([reader.value(answer["label"]) for answer in answers], np.int64)
    else:
        truth, predicted, labels = np.array(actuals, np.float64), [[answer["value"]] for answer in answers], None
    return Outcomes(truth, np.array(predicted, np.float64), np.ones(len(truth)), answers=labels)


def exposures(entries: pl.DataFrame) -> Floats | None:
    """None unless the log has them all."""
    return None if entries["exposure"].has_nulls() else entries["exposure"].to_numpy()


def metrics(model: Model, judged: Outcomes) -> dict[str, Any]:
    """A model of rates beats a constant by its exposures alone, so without them it has no baselines."""
    figures = summarize(model, judged, judged.target, judged.weights, judged.exposure)
    if model.schema.exposure_feature is not None and judged.exposure is None:
        figures |= {name: None for name in figures if "baseline" in name}
    return figures
