"""The job that makes a version from another, with a new decision and no training."""

import msgspec
import polars as pl
from pydantic import BaseModel, ConfigDict
from sqlalchemy import select
from sqlalchemy.orm import Session

from tallywood import deciding
from tallywood.ensemble.decision import Decision
from tallywood.ensemble.model import Model, decision_rule
from tallywood.promotion.trial import try_loaded

from ..models import VersionRow
from ..services import registry
from ..services.backend import Backend
from ..services.promotion import Promote
from ..storage import EVIDENCE_FILE, MODEL_FILE, REPORT_FILE
from . import queue
from .queue import Job, Order, Outcome
from .score import VersionField
from .task import Task


class DecisionRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    decision: Decision
    version: VersionField = None
    promote: Promote = None


def submit(backend: Backend, name: str, request: DecisionRequest, idempotency_key: str | None) -> Job:
    def prepare(session: Session, job_id: str) -> Order:
        source = registry.find_ready(session, name, request.version)
        decision_rule(request.decision, source.details["classes"] or [])
        promote, warnings = request.promote, _lost_updates(session, source)
        if promote is None and source.needs_promotion and source.summary.get("promote") is False:
            promote = False
            warnings.append(f"Version {source.number} waits to be promoted, so this one does too.")
        summary = {key: value for key, value in source.summary.items() if key not in ("held_back", "metrics")}
        summary.update(decision=request.decision.as_given(), decided_from=source.number, promote=promote)
        summary["replaces"] = {"version": source.number, "decision": source.summary.get("decision")}
        version = registry.add_version(session, name, summary, job_id)
        version.reference_job = source.reference_job
        spec = {"decision": summary["decision"], "metrics": registry.summary_of(source).metrics}
        inputs = {"model": {"folder": source.folder, "details": source.details}}
        return Order("decide", spec, inputs, name, version.number, warnings)

    return queue.submit(backend, ["decide", name, request.model_dump()], idempotency_key, prepare)


def _lost_updates(session: Session, source: VersionRow) -> list[str]:
    later = select(VersionRow).where(VersionRow.model == source.model, VersionRow.number > source.number)
    updates = [each for each in session.scalars(later) if not (each.needs_promotion or "decided_from" in each.summary)]
    if source.summary["algorithm"] != "online_forest" or not updates:
        return []
    return [
        f"Later updates will build on this version, which lacks what was learnt after version {source.number}. "
        f"To keep that, set the decision on version {max(each.number for each in updates)}."
    ]


def handle(task: Task) -> Outcome:
    details, folder = task.inputs["model"]["details"], task.output
    task.artifacts.copy(task.inputs["model"]["folder"], folder)
    report = msgspec.json.decode((folder / REPORT_FILE).read_bytes()) | {"metrics": task.spec["metrics"]}
    kinds = details.get("predictions", [])
    kept = deciding.Kept(
        Model.load(folder / MODEL_FILE),
        report,
        details.get("training_warnings", details.get("warnings", []) if kinds else []),
        {kind: pl.read_parquet(folder / f"{kind}.parquet", glob=False) for kind in kinds},
        pl.read_parquet(folder / EVIDENCE_FILE, glob=False) if (folder / EVIDENCE_FILE).exists() else None,
    )
    model, report, warnings, predictions, _ = deciding.decide(kept, Decision(**task.spec["decision"]))

    model.save(folder / MODEL_FILE)
    try_loaded(Model.load(folder / MODEL_FILE))
    (folder / REPORT_FILE).write_bytes(msgspec.json.encode(report))
    for kind, frame in predictions.items():
        task.save_table(kind, frame.to_dict())
    metrics = {"metrics": report["metrics"]}
    return Outcome(metrics, warnings, summary=metrics, details=details | {"training_warnings": warnings})
